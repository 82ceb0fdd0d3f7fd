"""One backtest for each combination of a few options."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import polars as pl

from onesided._base.errors import InputError
from onesided.options.groups import Outcome, Reading, Runs
from onesided.report import text
from onesided.studies import wording
from onesided.studies.results import BacktestResult, framed

_FIXED = {"policy", "date", "outcome_date", *Outcome._names(), *Reading._names(), *Runs._names()}


def combinations_of(vary: Any) -> list[dict[str, Any]]:
    """`vary` maps options to their values, or is texts such as "budget=0,1000". With none, there is one, empty.

    >>> combinations_of(["budget=0,none", "delay=90d"])
    [{'budget': 0, 'delay': '90d'}, {'budget': None, 'delay': '90d'}]
    """
    if not isinstance(vary, Mapping):
        pairs = [str(one).partition("=") for one in ([vary] if isinstance(vary, str) else vary or [])]
        vary = {name.strip(): [_value(v) for v in values.split(",")] if values else [] for name, _, values in pairs}
        if len(vary) < len(pairs):
            raise InputError("An option is varied twice. Give all its values at once, as in budget=0,1000.")
    lists = {str(name).replace("-", "_"): values for name, values in vary.items()}
    for name, values in lists.items():
        if name in _FIXED:
            raise InputError(f"{name} cannot be varied. Run a backtest for each of its values.")
        if isinstance(values, str) or not isinstance(values, Iterable) or not (values := list(values)):
            raise InputError(f"To vary {name}, list its values, as in budget=0,1000,5000.")
        if len(set(map(repr, values))) < len(values):
            raise InputError(f"A value of {name} is listed twice. Commas part values, so write 1000 and not 1,000.")
        lists[name] = values
    return [dict(zip(lists, values, strict=True)) for values in product(*lists.values())]


def _value(spelled: str) -> Any:
    word = spelled.strip()
    if re.fullmatch(r"0\d\d", word):
        raise InputError(f"{word!r} is no value to vary. Commas part values, so write 1000 and not 1,000.")
    for read in (int, float):
        try:
            return read(word)
        except ValueError:
            continue
    return {"none": None, "true": True, "false": False}.get(word.lower(), word)


@dataclass(frozen=True, eq=False)
class Sweep:
    """What `backtest` returns with `vary`: each combination of options, and its `BacktestResult`."""

    options: Sequence[Mapping[str, Any]]
    results: Sequence[BacktestResult]

    def to_frame(self) -> pl.DataFrame:
        """A row for each combination and policy."""
        rows = [
            {**change, "policy": name, **figures}
            for change, result in zip(self._plain, self.results, strict=True)
            for name, figures in result.policies.items()
        ]
        return pl.DataFrame(rows, infer_schema_length=None, strict=False)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        pairs = zip(self._plain, self.results, strict=True)
        return {"rows": self.results[0].rows, "sweep": [{"options": change, **r.to_dict()} for change, r in pairs]}

    def to_html(self) -> str:
        """The page that `--report` writes."""
        from onesided.studies.pages.sweep import page

        return page(self)

    def plot(self) -> Any:
        """A matplotlib figure of the first policy's profit against its worst loss from exploring."""
        from onesided.studies.pages.sweep import figure

        return figure(self)

    def _repr_html_(self) -> str:
        return framed(self.to_html())

    def __str__(self) -> str:
        setting = text.paragraph(
            f"The first combination: {self.results[0].setting} Means over seeds: {self.results[0].seeds}."
        )
        warnings = [text.bullets("Warnings", self._notices)] if self._notices else []
        limits = text.bullets("How to read this", wording.limits(self.results[0])[1:])
        return "\n\n".join([setting, str(self._table()), text.paragraph(self._verdict()), *warnings, limits])

    @property
    def _best(self) -> int:
        """By the first policy's profit."""
        profits = [next(iter(result.policies.values()))["profit"] or 0 for result in self.results]
        return profits.index(max(profits))

    def _verdict(self) -> str:
        change, figures = self.options[self._best], next(iter(self.results[self._best].policies.values()))
        slack = ", a budget that never refused a case" * (figures.get("refused_for_budget") == 0)
        return f"The best of {len(self.results)} combinations is {in_words(change)}{slack}."

    @property
    def _plain(self) -> list[dict[str, Any]]:
        return [
            {k: v if isinstance(v, int | float | None) else str(v) for k, v in each.items()} for each in self.options
        ]

    @property
    def _notices(self) -> list[str]:
        return list(dict.fromkeys(notice for result in self.results for notice in result.notices))

    def _table(self) -> text.Table:
        counts = {"explored": "Explored\naccepts"}
        if any(result._guarded.budget is not None for result in self.results):
            counts["refused_for_budget"] = "Refused\nfor budget"
        rows = [
            [
                *map(shown, change.values()),
                name,
                *(wording.money(result, figures.get(key)) for key in ("profit", "worst_loss")),
                *(text.amount(figures.get(key)) for key in counts),
                text.share(figures["accept_rate"]),
            ]
            for change, result in zip(self.options, self.results, strict=True)
            for name, figures in result.policies.items()
            if "worst_loss" in figures or result is self.results[0] or figures != self.results[0].policies.get(name)
        ]
        header = [*self.options[0], "Policy", "Profit", "Worst loss\nfrom exploring", *counts.values(), "Accepted"]
        return text.Table(header, rows, left=(len(self.options[0]),))


def in_words(change: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {shown(value)}" for name, value in change.items())


def shown(value: Any) -> str:
    return f"{value:,.10g}" if type(value) in (int, float) else "none" if value is None else str(value)
