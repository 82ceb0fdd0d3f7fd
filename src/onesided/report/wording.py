"""How a page writes money, and what it calls the cases."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

from onesided.options.groups import PolicyOptions, ReportOptions
from onesided.report import text


@dataclass(frozen=True)
class Wording:
    """`scale` is the largest amount on the page, which sets the decimals of all."""

    scale: float
    currency: str | None = None
    fraud: bool = False

    @classmethod
    def of(cls, report: ReportOptions, policy: PolicyOptions, scale: float) -> "Wording":
        fraud = report.subject == "payments" if report.subject else bool(policy.good_after and not policy.term)
        return cls(scale, report.currency, fraud)

    @property
    def applications(self) -> str:
        return "payments" if self.fraud else "applications"

    @property
    def accepts(self) -> str:
        return "payments" if self.fraud else "loans"

    def money(self, value: float | None) -> str:
        """An amount for a table, without its unit."""
        return text.amount(value, self.scale)

    def round_money(self, value: float) -> str:
        """An amount to three digits or so, with its unit.

        >>> Wording(1e7, "$").round_money(-1_234_567), Wording(1e7, "EUR").round_money(45_678)
        ('-$1.23M', 'EUR 45,700')
        """
        size = float(f"{abs(value):.3g}")
        digits = f"{size / 1e6:,.6g}M" if size >= 1e6 else text.amount(size, self.scale)
        unit = self.currency or ""
        if unit[-1:].isalpha():
            unit += " "
        sign = "-" if value < 0 and digits.strip("0.") else ""
        return f"{sign}{unit}{digits}"


def span(row: Mapping[str, Any], key: str, form: Callable[[float], str]) -> str:
    """The ends of a figure's interval, or "" if they are the same."""
    low, high = (form(row[key + end]) for end in ("_low", "_high"))
    return "" if low == high else f"{low} to {high}"


def ranged(row: Mapping[str, Any], key: str, form: Callable[[float], str]) -> str:
    """A figure, with its interval in brackets if it has one."""
    if row[key] is None:
        return "-"
    ends = span(row, key, form)
    return f"{form(row[key])} ({ends})" if ends else form(row[key])


def month_name(month: str) -> str:
    """Spell out a month that is written as 2013-07."""
    return f"{date.fromisoformat(month + '-01'):%B %Y}"


def sentence_case(words: str) -> str:
    return words[:1].upper() + words[1:]
