"""The adverse action reasons for declines: what really declined each case, in the lender's own codes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from onesided.data.cases import PRIOR, Cases
from onesided.data.formulas import Formula, abridged, conditions
from onesided.data.selection import columns_of
from onesided.engine.decisions import ABOVE_MAX_BAD_RATE, BELOW_CUT_OFF, SETTLERS, Decisions
from onesided.engine.guards import Guards
from onesided.engine.hard_rules import UNDECIDED
from onesided.io.parsing.columns import texts_in
from onesided.io.parsing.labels import fold
from onesided.options.groups import PolicyOptions
from onesided.training.payoff import Payoff
from onesided.training.payoff.offers import requests_in
from onesided.utils.arrays import Flags, Floats, expit

INCUMBENT = "today's rule requires"
MAX_REASONS = 4
MIN_EFFECT = 0.01


class Reason(NamedTuple):
    """A column and the case's value in it, or a rule and its condition. `effect` is in logits; None for a rule."""

    name: str
    value: Any
    effect: float | None

    def __str__(self) -> str:
        if self.effect is None:
            return f"{self.name}: {self.value}"
        if isinstance(self.value, float):
            return f"{self.name} is {self.value:.10g}"
        (shown,) = texts_in(self.name, [self.value])
        return f"{self.name} is {shown or 'empty'}"


_UNPROVEN = Reason("experience", "too few outcomes of like cases speak for it", None)
LOW_SCORE = Reason("P(good)", "below the break-even, though no column stands out", None)
IN_BAND = Reason("P(good)", "in the range that an underwriter reviews", None)
CUT = {
    BELOW_CUT_OFF: Reason("P(good)", "below the cut-off", None),
    ABOVE_MAX_BAD_RATE: Reason("P(good)", "below the cut-off that keeps the bad rate within its limit", None),
}


class Effects(NamedTuple):
    """What each of a version's columns adds to each case's logit. `names` are as a reader should see them."""

    features: Cases
    names: Sequence[str]
    values: Floats


def reasons_for(
    decisions: Decisions,
    cases: Cases,
    effects: Effects | None,
    options: PolicyOptions,
    guards: Guards,
    payoff: Payoff,
) -> list[dict[str, Reason]]:
    """Return each case's reasons by their codes, the real cause first. A case that gets its request has none."""
    reasons: list[dict[str, Reason]] = [{} for _ in range(len(cases))]
    is_adverse = adverse(decisions, cases, options)
    if not is_adverse.any():
        return reasons
    codes = Codes.of_options(options)
    stake_names = stake_columns(cases.names, payoff, options)
    pays = decisions.p_good >= expit(payoff.thresholds(cases, strict=False))
    incumbent_conditions = conditions(options.incumbent) if options.incumbent else []
    requirements = [(condition, condition.holds(cases)) for condition in incumbent_conditions]
    holds = cache(lambda name: guards.rules.alike(name)[name].holds(cases) == 1)

    def causes(i: int) -> Iterator[tuple[str, Reason]]:
        """Yield the code and the reason of each cause of case i's decline, the most direct first."""
        settled_by = decisions.settled_by[i]
        if settled_by not in SETTLERS:  # It is the name of a hard rule.
            rule = guards.rules.rejecting(settled_by)
            code = codes.of_rule(settled_by.removesuffix(UNDECIDED), rule)
            text = abridged(rule.text) if rule else "no longer in force"
            yield code, Reason(settled_by, text, None)
            for name, other in guards.rules.alike(settled_by).items() if rule else ():
                if holds(name)[i]:
                    yield codes.of_rule(name, other), Reason(name, abridged(other.text), None)
            return
        if settled_by in CUT:
            yield codes.of(CUT[settled_by].name), CUT[settled_by]
            if effects:
                yield from _model_reasons(effects, cases, i, codes)
            return

        if settled_by == "refer_band":
            yield codes.of(IN_BAND.name), IN_BAND
        elif settled_by != "model" or decisions.accept[i]:  # Only exploring could have accepted it in full.
            failed = [(condition, results[i]) for condition, results in requirements if results[i] != 1]
            for condition, result in failed:
                text = abridged(condition.text)
                suffix = UNDECIDED if np.isnan(result) else ""
                yield codes.of_rule(text, condition), Reason(INCUMBENT, text + suffix, None)
            if pays[i] or settled_by in ("caution", "incumbent"):  # Its score is not to blame.
                if not failed:
                    yield codes.of(_UNPROVEN.name), _UNPROVEN
                return

        if effects:
            # If its score is no worse than usual, then its own gain and loss are the reason.
            by_stakes = [(codes.of(name), Reason(name, cell_of(cases, i, name), 0.0)) for name in stake_names]
            by_columns = _model_reasons(effects, cases, i, codes)
            yield from by_columns or by_stakes or [(codes.of(LOW_SCORE.name), LOW_SCORE)]

    for i in np.flatnonzero(is_adverse).tolist():
        for code, reason in causes(i):
            if len(reasons[i]) < MAX_REASONS:
                reasons[i].setdefault(code, reason)
    return reasons


def adverse(decisions: Decisions, cases: Cases, options: PolicyOptions) -> Flags:
    """Mark the cases that are not accepted, or are offered less than they ask for."""
    if options.trial_amount is None or not decisions.explored.any():
        return ~decisions.accept
    return ~decisions.accept | (decisions.amount < requests_in(cases, options))


def stake_columns(names: Sequence[str], payoff: Payoff, options: PolicyOptions) -> list[str]:
    """The columns that the gain and the loss depend on, less the protected ones, which may not be reasons."""
    return [name for name in columns_of(names, *payoff.formulas) if fold(name) not in map(fold, options.protected)]


class Codes(NamedTuple):
    """Looks up the option `reason_codes` by names that `fold` has normalised. A name without a code stands as it is."""

    known: Mapping[str, str]

    @classmethod
    def of_options(cls, options: PolicyOptions) -> "Codes":
        return cls({fold(name): code for name, code in options.reason_codes.items()})

    def of(self, name: str) -> str:
        return self.known.get(fold(name), name) if self.known else name

    def of_stated(self, reason: str) -> str:
        """The code for a reason that a person gave: by a name that has one, or by its first word, such as "R07"."""
        by_first_word = {fold(re.split(r"[\s:]", code)[0]): code for code in self.known.values()}
        is_unique = len(by_first_word) == len(set(self.known.values()))
        return (by_first_word if is_unique else {}).get(fold(reason), self.of(reason))

    def of_rule(self, name: str, rule: Formula | None) -> str:
        """The code of the rule's name or, failing that, of the first of its columns that has one."""
        columns = rule.columns if rule else ()
        for key in map(fold, (name, *columns)):
            if key in self.known:
                return self.known[key]
        return name


def _model_reasons(effects: Effects, cases: Cases, row: int, codes: Codes) -> list[tuple[str, Reason]]:
    """Rank the codes by the sum of their columns' effects, and give each code's worst column."""
    totals: dict[str, float] = {}
    worst_column: dict[str, int] = {}
    values = effects.values[row].tolist()
    for column in effects.values[row].argsort(kind="stable").tolist():
        code = codes.of(effects.names[column])
        totals[code] = totals.get(code, 0) + values[column]
        worst_column.setdefault(code, column)
    lowering = [code for code, total in totals.items() if total < -MIN_EFFECT]
    lowering.sort(key=totals.__getitem__)

    reasons = []
    for code in lowering[:MAX_REASONS]:
        column = worst_column[code]
        name = effects.features.names[column]
        cell = cell_of(effects.features, row, name)
        if cell is None and name in cases.names:  # A version that knows only numeric codes there takes a word for none.
            cell = cell_of(cases, row, name)
        reasons.append((code, Reason(effects.names[column], cell, values[column])))
    return reasons


def cell_of(cases: Cases, row: int, name: str) -> Any:
    """Return a cell in the form in which the user gave it."""
    cell = cases.column(name)[row]
    if cell == "" or cell != cell:
        return None
    if cases.schema.kind[name] == "date":
        has_time_of_day = cell % 1 != 0
        epoch = datetime(1970, 1, 1) if has_time_of_day else date(1970, 1, 1)
        return epoch + timedelta(days=cell)
    if isinstance(cell, str):
        return cell
    return float(expit(cell) if name == PRIOR else cell)  # A prior is held as a logit.
