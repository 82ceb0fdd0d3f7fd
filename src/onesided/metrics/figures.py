"""The result of a comparison: its books, and the figures that follow from them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from onesided.data.cases import Cases
from onesided.metrics.audit import TurnedAway, good_turned_away
from onesided.metrics.book import Book
from onesided.metrics.groups import group_figures
from onesided.metrics.intervals import Difference, paired_difference
from onesided.metrics.pack import Tables, frames, group_rows, pack
from onesided.metrics.profit import by_year, summarise, variance_over_cases
from onesided.metrics.stability import Baseline
from onesided.options.groups import PolicyOptions, ReportOptions
from onesided.policies.building import EVERYONE
from onesided.utils.arrays import Floats, Integers
from onesided.utils.errors import unknown

Books = dict[str, list[pl.DataFrame]]
"""For each policy's name, a book per seed."""

_WORST_OF_RUNS = ("worst_loss", "peak_exposure")


class Origin(NamedTuple):
    """Where a backtest's figures come from, and what its page needs besides them.

    Attributes:
        options, wording: The options that all policies share, and those of the report.
        effects: The main effects of the first run's last model.
        history: All applicants of the first run's history.
        doubt: Why no verdict can rest on the table, if that is so.
    """

    title: str
    provenance: tuple[str, ...]
    options: PolicyOptions
    wording: ReportOptions
    effects: dict[str, float]
    history: Cases
    doubt: str = ""


class Guarded(NamedTuple):
    """Inputs to the report's budget, group and audit tables. Each series has an entry per row of the user's table."""

    budget: float | None = None
    groups: Mapping[str, pl.Series] = {}
    audited: bool = False
    customers: pl.Series | None = None


@dataclass(frozen=True, eq=False)
class Figures:
    """The books of a backtest, and the figures that follow from them. `BacktestResult` describes the fields."""

    rows: int
    books: Books = field(repr=False)
    setting: str
    notices: tuple[str, ...] = ()
    limits: tuple[str, ...] = field(default=(), repr=False)
    exact: bool = field(default=False, repr=False)
    """Whether the reference is the truth, as in a simulation."""
    stakes: dict[str, float | None] = field(default_factory=dict, repr=False)
    guarded: Guarded = field(default_factory=Guarded, repr=False)
    first_run: Book | None = field(default=None, repr=False)
    """The first policy's book under the first seed, which the committee's pack is about."""
    origin: Origin | None = field(default=None, repr=False)
    whole: Book | None = field(default=None, repr=False)
    """The table's own book, whose cases stand at the `whole_rows` of the user's table."""
    whole_rows: Integers | None = field(default=None, repr=False)

    @cached_property
    def _runs(self) -> dict[str, list[dict[str, Any]]]:
        return {name: [summarise(book, exact=self.exact) for book in books] for name, books in self.books.items()}

    @property
    def seeds(self) -> int:
        """How many times each policy ran."""
        return len(self.books[EVERYONE])

    @cached_property
    def policies(self) -> dict[str, dict[str, float | None]]:
        """Each policy's figures: means over the seeds, except that `worst_loss` and `peak_exposure` are maxima."""
        return {name: _means(runs) for name, runs in self._runs.items()}

    @cached_property
    def years(self) -> dict[int, dict[str, dict[str, float | None]]]:
        """Each policy's figures by vintage (year of decision). It is empty unless the replay was by date."""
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
        """For each policy, the random audit's estimate for the first run, once every audited case has ended."""
        customers = self.guarded.customers
        audits = {}
        for name, (book, *_) in self.books.items():
            if self.guarded.audited and "settled_by" in book.columns:
                book = book if customers is None else book.with_columns(customer=customers.gather(book["row"]))
                audits[name] = good_turned_away(book, by=None if customers is None else "customer")
        return audits

    def difference(self, first: str, second: str) -> Difference:
        """How much more `first` earned than `second`, stream by stream: the mean and its 95% interval."""
        for name in {first, second} - self.books.keys():
            raise unknown("policy", name, self.books)
        # A simulation draws new cases for each seed, so the spread over seeds already includes sampling noise.
        shared = 0 if self.exact else variance_over_cases(self.books[first], self.books[second])
        shared += self._variance_of_forecast(first, second)
        ours, theirs = ([run["profit"] for run in self._runs[name]] for name in (first, second))
        return paired_difference(ours, theirs, shared)

    def _variance_of_forecast(self, first: str, second: str) -> float:
        """What the open cases add to the variance of a difference, since nobody knows yet how they will end."""
        if self.whole is None or self.whole_rows is None or not self.whole.open.any():
            return 0.0
        lent_more = np.zeros(len(self.whole))
        for sign, name in ((1, first), (-1, second)):
            for book in self.books[name]:
                lent_more[self.whole_rows.searchsorted(book["row"])] += sign * book["accept"].to_numpy() / self.seeds
        return self.whole.forecast.profit_deviation(lent_more * self.whole.weight) ** 2

    def tables(self) -> Tables:
        """Every table of the report, as polars frames by name. docs/report.md describes them."""
        return dict(self._tables)

    @cached_property
    def _tables(self) -> Tables:
        first = next(iter(self.books))
        years = self.years.items()
        rows = {
            "differences": self.to_dict()["differences"],
            "years": [{"year": year, "policy": name, **each} for year, by in years for name, each in by.items()],
            "groups": list(group_rows(self.groups.get(first, {}))),
        }
        tables = {"policies": self.to_frame()}
        if self.first_run and self.origin:
            tables |= pack(self.first_run, [Baseline(self.origin.history)])
            rows["importance"] = [{"column": name, "log_odds": size} for name, size in self.origin.effects.items()]
        return tables | frames(rows)

    def to_frame(self) -> pl.DataFrame:
        """A polars frame with a row per policy."""
        return pl.DataFrame(
            [{"policy": name, **figures} for name, figures in self.policies.items()], infer_schema_length=None
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the data that `--json` prints."""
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


def running_profit(result: Figures, name: str, accept: pl.Expr | None = None) -> Floats:
    """Return the cumulative profit after each case, a row per seed. `accept` replaces the policy's decisions."""
    earned = (pl.col("profit") * (pl.col("accept") if accept is None else accept)).fill_null(0).cum_sum()
    return np.array([book.select(earned).to_series().to_numpy() for book in result.books[name]])


def time_axis(result: Figures) -> Any:
    """Each case's date or, without dates, its number."""
    book = result.books[EVERYONE][0]
    return book["date"].to_numpy() if "date" in book.columns else np.arange(1, len(book) + 1)


def _means(runs: list[dict[str, Any]]) -> dict[str, float | None]:
    return {key: (max if key in _WORST_OF_RUNS else _mean)(run[key] for run in runs) for key in runs[0]}


def _mean(values: Iterable[Any]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
