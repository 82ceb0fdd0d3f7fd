"""The result of a comparison: its books, and the figures that follow from them."""

import html
from collections.abc import Iterable, Mapping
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
from onesided.studies.comparison import EVERYONE, Books
from onesided.studies.wording import as_text
from onesided.tables.cases import Cases

_WORST_OF_RUNS = ("worst_loss", "peak_exposure")


class Evidence(NamedTuple):
    """What the page needs besides the books: the first seed's table, as the model saw it, and its origin."""

    title: str
    rows: Integers
    features: Cases
    outcome: Floats
    provenance: tuple[str, ...]
    leaky: bool = False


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
        stakes: The range of break-evens, and the mean gain and loss as stated and as realised.
    """

    rows: int
    books: Books = field(repr=False)
    setting: str
    notices: tuple[str, ...] = ()
    limits: tuple[str, ...] = field(default=(), repr=False)
    _exact: bool = field(default=False, repr=False)
    """Whether the reference is the truth, as in a simulation."""
    stakes: dict[str, float | None] = field(default_factory=dict, repr=False)
    _guarded: Guarded = field(default_factory=Guarded, repr=False)
    _evidence: Evidence | None = field(default=None, repr=False)

    @cached_property
    def _runs(self) -> dict[str, list[dict[str, Any]]]:
        return {name: [summarise(book, exact=self._exact) for book in books] for name, books in self.books.items()}

    @property
    def seeds(self) -> int:
        """How many times each policy ran."""
        return len(self.books[EVERYONE])

    @cached_property
    def policies(self) -> dict[str, dict[str, float | None]]:
        """Each policy's figures: means over the seeds, but `worst_loss` and `peak_exposure` are those of the worst."""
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
        columns = self._guarded.groups
        if not columns:
            return {}
        return {name: {c: group_figures(books, columns[c]) for c in columns} for name, books in self.books.items()}

    @cached_property
    def audits(self) -> dict[str, TurnedAway]:
        """For each policy, what its audit says of the first run, once every audited case has ended."""
        customers, audits = self._guarded.customers, {}
        for name, (book, *_) in self.books.items():
            if self._guarded.audited and "settled_by" in book.columns:
                book = book if customers is None else book.with_columns(customer=customers.gather(book["row"]))
                audits[name] = good_turned_away(book, by=None if customers is None else "customer")
        return audits

    def difference(self, first: str, second: str) -> Difference:
        """How much more `first` earned than `second`, stream by stream: the mean and its 95% interval."""
        for name in {first, second} - self.books.keys():
            raise unknown("policy", name, self.books)
        # A simulation draws new cases for each seed, so there the seeds show all the luck.
        shared = 0 if self._exact else variance_over_cases(self.books[first], self.books[second])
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
        return as_text(self)


def _means(runs: list[dict[str, Any]]) -> dict[str, float | None]:
    return {key: (max if key in _WORST_OF_RUNS else _mean)(run[key] for run in runs) for key in runs[0]}


def _mean(values: Iterable[Any]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
