"""The result of a comparison: as figures, as a frame, and as text."""

import html
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from statistics import fmean
from typing import Any, NamedTuple

import polars as pl

from onesided._base.arrays import Floats, Integers
from onesided._base.errors import unknown
from onesided.measures.audit import TurnedAway, good_turned_away
from onesided.measures.groups import group_figures
from onesided.measures.intervals import Difference, paired_difference
from onesided.measures.profit import by_year, summarise, variance_over_cases
from onesided.report import guards, text
from onesided.studies.comparison import EVERYONE, INCUMBENT, Books
from onesided.tables.cases import Cases

_MONEY = {"profit", "regret", "expected_regret", "explored_profit", "lent"}
_HEADINGS = {
    "profit": "Profit",
    "regret": "Regret",
    "expected_regret": "Expected\nregret",
    "lent": "Lent",
    "return": "Return",
    "accept_rate": "Accepted",
    "bad_rate": "Bad among\naccepted",
    "good_rejected": "Good turned\naway",
    "explored": "Explored\naccepts",
    "explored_profit": "Their\nprofit",
}


class Evidence(NamedTuple):
    """What the page needs besides the books: the first seed's table, as the model saw it, and its origin."""

    title: str
    rows: Integers
    features: Cases
    outcome: Floats
    provenance: tuple[str, ...]


def framed(page: str) -> str:
    """A page inside a notebook, whose styles then leave each other alone."""
    return f'<iframe sandbox srcdoc="{html.escape(page)}" style="width: 100%; height: 45rem; border: 0"></iframe>'


class Guarded(NamedTuple):
    """What the tables on the guards need. The series have an entry for each row of the user's table."""

    budget: float | None = None
    groups: Mapping[str, pl.Series] = {}
    audited: bool = False
    customers: pl.Series | None = None


@dataclass(frozen=True, eq=False)
class BacktestResult:
    """What `backtest` returns. Print it for the table.

    Attributes:
        rows: How many rows had an outcome.
        books: For each policy, a frame per seed with a row per case, in the order of arrival.
        setting: The table, the stakes and the replay, in words.
        notices: What was found amiss in the table or in the runs.
        limits: What the figures cannot tell.
        exact: Whether the reference is the truth, as in a simulation.
        stakes: The range of break-evens, and the mean gain and loss as stated and as realised.
    """

    rows: int
    books: Books = field(repr=False)
    setting: str
    notices: tuple[str, ...] = ()
    limits: tuple[str, ...] = field(default=(), repr=False)
    exact: bool = False
    stakes: dict[str, float | None] = field(default_factory=dict, repr=False)
    guarded: Guarded = field(default_factory=Guarded, repr=False)
    evidence: Evidence | None = field(default=None, repr=False)

    @cached_property
    def _runs(self) -> dict[str, list[dict[str, Any]]]:
        return {name: [summarise(book, exact=self.exact) for book in books] for name, books in self.books.items()}

    @property
    def seeds(self) -> int:
        """How many times each policy ran."""
        return len(self.books[EVERYONE])

    @cached_property
    def policies(self) -> dict[str, dict[str, float | None]]:
        """Each policy's figures, as means over the seeds."""
        return {name: _means(runs) for name, runs in self._runs.items()}

    @cached_property
    def years(self) -> dict[int, dict[str, dict[str, float | None]]]:
        """In a replay by date, the same for each year of decision."""
        if "date" not in self.books[EVERYONE][0].columns:
            return {}
        runs = {name: [by_year(book) for book in books] for name, books in self.books.items()}
        return {year: {name: _means([run[year] for run in runs[name]]) for name in runs} for year in runs[EVERYONE][0]}

    @cached_property
    def groups(self) -> dict[str, dict[str, dict[str, dict[str, Any]]]]:
        """For each policy and each protected column, the figures of each group."""
        columns = self.guarded.groups
        if not columns:
            return {}
        return {name: {c: group_figures(books, columns[c]) for c in columns} for name, books in self.books.items()}

    @cached_property
    def audits(self) -> dict[str, TurnedAway]:
        """For each policy, what its audit says of the first run, once every audited case has ended."""
        customers, audits = self.guarded.customers, {}
        for name, (book, *_) in self.books.items():
            if self.guarded.audited and "settled_by" in book.columns:
                book = book if customers is None else book.with_columns(customer=customers.gather(book["row"]))
                audits[name] = good_turned_away(book, by=None if customers is None else "customer")
        return audits

    def difference(self, first: str, second: str) -> Difference:
        """How much more `first` earned than `second`, stream by stream: the mean and its 95% interval."""
        for name in {first, second} - self.books.keys():
            raise unknown("policy", name, self.books)
        # A simulation draws new cases for each seed, so there the seeds show all the luck.
        shared = 0 if self.exact else variance_over_cases(self.books[first], self.books[second])
        ours, theirs = ([run["profit"] for run in self._runs[name]] for name in (first, second))
        return paired_difference(ours, theirs, shared)

    def to_frame(self) -> pl.DataFrame:
        """A polars frame with a row per policy."""
        return pl.DataFrame(
            [{"policy": name, **figures} for name, figures in self.policies.items()], infer_schema_length=None
        )

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        differences = [
            {"policy": first, "against": second, **gap._asdict(), "within_noise": gap.within_noise}
            for first, second in combinations(self.books, 2)
            for gap in [self.difference(first, second)]
        ]
        return {
            "rows": self.rows,
            "seeds": self.seeds,
            "policies": self.policies,
            "differences": differences,
            "years": {str(year): figures for year, figures in self.years.items()},
            "stakes": self.stakes,
            "groups": self.groups,
            "audits": {name: audit._asdict() for name, audit in self.audits.items()},
            "setting": self.setting,
            "notices": list(self.notices),
            "limits": list(self.limits),
        }

    def to_html(self) -> str:
        """The page that `--report` writes."""
        from onesided.studies.pages.backtest import page

        return page(self)

    def plot(self) -> Any:
        """A matplotlib figure of each policy's regret over time."""
        from onesided.studies.pages.backtest import regret_figure

        return regret_figure(self)

    def _repr_html_(self) -> str:
        return framed(self.to_html())

    def __str__(self) -> str:
        means = f"Means over {self.seeds} seeds." if self.seeds > 1 else "One seed."
        parts: list[Any] = [
            text.paragraph(f"{self.setting} {means}"),
            self._table(),
            text.bullets(*self._differences()),
        ]
        if self.years:
            parts += ["By year of decision", self._years()]
        if self.guarded.budget is not None:
            parts += guards.budget_table(self.guarded.budget, self.policies)
        if self.groups:
            parts += guards.group_tables(self.groups[first := next(iter(self.groups))], first)
        if self.audits:
            parts.append(text.bullets("The audit of the first run, once all its outcomes are in", self._audits()))
        if self.notices:
            parts.append(text.bullets("Warnings", self.notices))
        return "\n\n".join(map(str, [*parts, text.bullets("How to read this", self._limits())]))

    def _audits(self) -> list[str]:
        return [f"{name}: {audit}" for name, audit in self.audits.items()]

    def _limits(self) -> list[str]:
        return [_READING, *self.limits]

    def _money(self, value: float | None) -> str:
        return text.amount(value, max(abs(f[key] or 0) for f in self.policies.values() for key in ("profit", "regret")))

    def _cell(self, key: str, value: float | None) -> str:
        if key in _MONEY:
            return self._money(value)
        return text.share(value) if key.endswith(("rate", "return")) else text.amount(value)

    def _years(self) -> text.Table:
        keys = [key for key in ("profit", "return", "accept_rate") if key in self.policies[EVERYONE]]
        rows = [
            [
                str(year),
                name,
                *(self._cell(key, figures[key]) for key in keys),
                text.share(None if figures["mean_p_good"] is None else 1 - figures["mean_p_good"]),
                text.share(figures["bad_among_all"]),
            ]
            for year, policies in self.years.items()
            for name, figures in policies.items()
        ]
        header = [
            "Year",
            "Policy",
            *(_HEADINGS[key] for key in keys),
            "Bad among all,\npredicted",
            "Bad among\nall, truly",
        ]
        return text.Table(header, rows, left=(0, 1))

    def _table(self) -> text.Table:
        keys = [key for key in _HEADINGS if key in self.policies[EVERYONE]]
        rows = [[name, *(self._cell(key, figures[key]) for key in keys)] for name, figures in self.policies.items()]
        return text.Table(["Policy", *(_HEADINGS[key] for key in keys)], rows)

    def _differences(self) -> tuple[str, list[str]]:
        """The first policy against every other row, and each other policy against today's rule."""
        first, *others = self.books
        pairs = [(first, other) for other in others]
        if INCUMBENT in others:
            pairs += [(other, INCUMBENT) for other in others[: others.index(INCUMBENT)]]
        lines = []
        for ours, theirs in pairs:
            gap = self.difference(ours, theirs)
            line = f"{ours} earned {self._money(abs(gap.mean))} {'less' if gap.mean < 0 else 'more'} than {theirs}"
            if gap.low is not None and gap.high is not None:
                low, high = (gap.low, gap.high) if gap.mean >= 0 else (-gap.high, -gap.low)
                line += f" ({self._money(low)} to {self._money(high)})"
            lines.append(line + (": within the noise." if gap.within_noise else "."))
        if self.seeds == 1:
            return "Differences (one seed gives no interval, so any may be noise: raise --seeds)", lines
        return "Differences on the same streams (95% intervals, for the luck of both order and cases)", lines


_READING = (
    "Regret is the reference's profit minus the policy's. An accept is explored if today's rule would not have "
    "made it; with no such rule, if the policy's own model did not yet support it."
)


def _means(runs: list[dict[str, Any]]) -> dict[str, float | None]:
    return {key: _mean([run[key] for run in runs]) for key in runs[0]}


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
