"""The `demo` command: the policies on a simulated book whose old rule shuts out a good segment."""

from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from onesided.data.intake import to_cases
from onesided.history.hindsight import with_book
from onesided.history.table import Labelled
from onesided.metrics.figures import Origin
from onesided.metrics.profit import segment_figures
from onesided.options.declare import from_options
from onesided.options.groups import PolicyOptions, ReplayOptions, ReportOptions, RunOptions
from onesided.policies.building import EVERYONE, build_policies
from onesided.report import text
from onesided.studies.books import book_of_run
from onesided.studies.comparison import Comparison, compare
from onesided.studies.demo_book import ARRIVING, PAST, PILOT, applicants
from onesided.studies.results import BacktestResult
from onesided.studies.stream import Stream
from onesided.utils.versions import versions

GAIN, LOSS, DELAY = 1000, 4000, 200
_STORY = (
    f"SIMULATED DATA. A lender earns {GAIN:,} on a good loan and loses {LOSS:,} on a bad one. It once lent to "
    f"{PILOT} self-employed applicants in a slump, about half of them defaulted, and its rule (the incumbent) has "
    "turned them all away since. The slump is long over: they are 30% of applicants and as good as the rest, but "
    f"no record shows it. Each policy starts from the records of {PAST:,} past applicants and decides on "
    f"{ARRIVING:,} new ones. It learns an outcome only if it lends, and only {DELAY} applicants later."
)
_TRUTH = (
    "The reference is the true probability of repayment, which only a simulation knows. Expected regret is "
    "regret without the luck of single loans."
)
_CAVEAT = "This book was built to have a blind spot. Where there is none, exploring has a cost and finds nothing."


@dataclass(frozen=True, eq=False)
class DemoResult:
    result: BacktestResult
    segment: dict[str, dict[str, float]]
    """Each policy's figures on the self-employed applicants, as means over the seeds."""

    def to_dict(self) -> dict[str, Any]:
        return {"simulated": True, **self.result.to_dict(), "segment": self.segment}

    def __str__(self) -> str:
        seeds = self.result.seeds
        header = ["Policy", "Found them\nin runs", "Worthy ones accepted\nin the last quarter"]
        rows = [
            [
                name,
                f"{figures['found'] * seeds:.0f} of {seeds}",
                text.share(figures["served"]),
                text.amount(figures["cost"]),
                text.amount(figures["profit"]),
            ]
            for name, figures in self.segment.items()
        ]
        found = text.table([*header, "Cost of the\nsearch", "Profit from\nthem"], rows)
        meaning = text.paragraph(
            "A policy found them if it ended up accepting most of those worth lending to. The cost of the search is "
            "the expected loss on the unprofitable loans, to anyone, that it made against its own model's advice."
        )
        story, _, rest = str(self.result).partition("\n\n")
        return "\n\n".join([story, "Who found the self-employed?", found, meaning, "The whole book", rest])


def demo(*, policy: Any = None, progress: bool = False, **options: Any) -> DemoResult:
    """Run the policies on a new simulated book for each seed."""
    runs = from_options(RunOptions, options)
    shared = {"gain": GAIN, "loss": LOSS, "incumbent": "employment != 'self-employed' and score >= 620"}
    stream = Stream.in_order(np.arange(PAST + ARRIVING), PAST, ReplayOptions(delay=DELAY))
    tables = {seed: _simulate(np.random.default_rng(seed)) for seed in range(runs.seed, runs.seed + runs.seeds)}
    streams = {seed: (table, stream) for seed, table in tables.items()}
    ((books, notices, effects),) = compare([Comparison(build_policies(policy, shared), streams)], runs, progress)
    members = [table.cases.column("employment") == "self-employed" for table in tables.values()]
    segment = {}
    for name in (name for name in books if name != EVERYONE):
        each = [segment_figures(book, member) for book, member in zip(books[name], members, strict=True)]
        segment[name] = {key: fmean(figures[key] for figures in each) for key in each[0]}
    first = tables[runs.seed]
    source_lines = (f"Command: onesided demo --seed={runs.seed} --seeds={runs.seeds}", versions())
    terms = from_options(PolicyOptions, shared)
    result = BacktestResult(
        PAST + ARRIVING,
        books,
        _STORY,
        tuple(map(str, notices)),
        (_TRUTH, _CAVEAT),
        exact=True,
        first_run=book_of_run(
            next(iter(books.values()))[0], with_book(first, first.cases, terms, {}, timed=False), stream, terms
        ),
        origin=Origin("A simulated loan book", source_lines, terms, ReportOptions(), effects, first.cases[stream.past]),
    )
    return DemoResult(result, segment)


def _simulate(rng: np.random.Generator) -> Labelled:
    people = applicants(rng)
    count = len(people.cases)
    stakes = (np.full(count, float(GAIN)), np.full(count, float(LOSS)))
    cases = to_cases(people.cases)
    return Labelled(np.arange(count), cases, 1.0 * people.good, *stakes, people.p_good, incumbent=people.funded)
