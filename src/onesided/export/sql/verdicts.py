"""The decision in SQL: what `Engine.decide` and the guards make of a case when there is no budget to explore with."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from onesided.engine.hard_rules import UNDECIDED
from onesided.export.description import Description, Rule
from onesided.export.scores import Points
from onesided.export.sql.formulas import Formulas
from onesided.export.sql.scores import Score
from onesided.export.sql.stakes import break_even
from onesided.export.sql.writing import all_of, any_of, number

Tests = list[tuple[Rule, str]]
"""Some rules, each with the SQL that refers to its result."""


class Verdict(NamedTuple):
    """A way to settle a case. It applies `when` its condition holds, unless an earlier one does."""

    when: str
    settled_by: str | None
    accept: bool | None
    referred: bool = False


class RuleTests(NamedTuple):
    must_reject: Tests
    must_refer: Tests
    must_accept: Tests
    incumbent: Tests

    @classmethod
    def of(cls, description: Description, formulas: Formulas) -> "RuleTests":
        def tested(rules: list[Rule]) -> Tests:
            return [(rule, formulas.steps.let(rule.name, formulas.condition(rule.condition))) for rule in rules]

        kinds = (description.must_reject, description.must_refer, description.must_accept, description.incumbent)
        return cls(*map(tested, kinds))


@dataclass(frozen=True, eq=False)
class Verdicts:
    """The ways to settle a case, in order of precedence.

    Attributes:
        rules_cause: Why the rules or the stakes cannot be worked out, or NULL.
        score_cause: Likewise for the score.
    """

    description: Description
    tests: RuleTests
    score: Score
    p_good: str
    gain: str
    loss: str
    rules_cause: str
    score_cause: str

    def __iter__(self) -> Iterator[Verdict]:
        yield Verdict(f"{self.rules_cause} IS NOT NULL", None, None)
        yield from _barred_by(self.tests.must_reject, referred=False)
        yield Verdict(f"{self.score_cause} IS NOT NULL", None, None)
        yield from self._referrals()
        for rule, holds in self.tests.must_accept:
            yield Verdict(holds, rule.name, True)
        yield from self._by_score()

    @property
    def _today(self) -> str:
        """Whether today's rule accepts the case; true if there is no such rule."""
        return f"COALESCE({all_of([holds for _, holds in self.tests.incumbent])}, FALSE)"

    def _referrals(self) -> Iterator[Verdict]:
        tests = self.tests
        if tests.must_refer and tests.incumbent:  # No budget can be kept here, so today's declines are not referred.
            needed = any_of([holds for _, holds in tests.must_refer])
            allowed = any_of([self._today, *(holds for _, holds in tests.must_accept)])
            yield Verdict(f"COALESCE({needed}, TRUE) AND NOT COALESCE({allowed}, FALSE)", "incumbent", False)
        yield from _barred_by(tests.must_refer, referred=True)

    def _by_score(self) -> Iterator[Verdict]:
        description = self.description
        pays = self._pays()
        reached = {settler: self._reaches(logit) for settler, logit in description.cut_offs.items()}
        if description.keep_incumbent:
            kept = all_of([self._today, *reached.values()])
            yield Verdict(f"{kept} AND {pays}", "model", True)
            yield Verdict(kept, "incumbent", True)
        if description.refer_band:
            yield Verdict(f"{self._is_within(*description.refer_band)} AND {self._today}", "refer_band", False, True)
        for settler, is_reached in reached.items():
            yield Verdict(f"NOT {is_reached}", settler, False)
        if description.incumbent:  # An accept beyond today's rule would be explored, and no budget can be kept here.
            yield Verdict(f"{pays} AND NOT {self._today}", "incumbent", False)
        yield Verdict(pays, "model", True)
        yield Verdict(f"NOT {pays}", "model", False)

    def _pays(self) -> str:
        if self.description.break_even is not None:
            return self._reaches(self.description.break_even)
        return f"({self.score.logit} >= {break_even(self.gain, self.loss)})"

    def _is_within(self, low: float, high: float) -> str:
        """Whether P(good) is in a band. Points are compared as whole numbers, so that no rounding moves its ends."""
        score = self.description.score
        if isinstance(score, Points):
            lowest, highest = score.scores_with(low, high)
            return f"{self.score.points} BETWEEN {lowest} AND {highest}"
        return f"{self.p_good} BETWEEN {number(low)} AND {number(high)}"

    def _reaches(self, logit: float) -> str:
        score = self.description.score
        if isinstance(score, Points):
            return f"({self.score.points} >= {score.cut_off(logit)})"
        return f"({self.score.logit} >= {number(logit)})"


def _barred_by(tests: Tests, *, referred: bool) -> Iterator[Verdict]:
    """A rule that holds comes before one that an empty cell leaves undecided."""
    for rule, holds in tests:
        yield Verdict(holds, rule.name, False, referred)
    for rule, holds in tests:
        yield Verdict(f"{holds} IS NULL", rule.name + UNDECIDED, False, referred)
