"""The adverse action reasons for declines: what really declined each case, in the lender's own codes."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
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
from onesided.utils.arrays import Floats, expit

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
        shown = f"{self.value:.10g}" if isinstance(self.value, float) else texts_in(self.name, [self.value])[0]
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
    """Return each case's reasons by their codes, the real cause first. An accepted case has none."""
    found: list[dict[str, Reason]] = [{} for _ in range(len(cases))]
    if decisions.accept.all():
        return found
    codes = Codes.of_options(options)
    stakes = stake_columns(cases.names, payoff, options)
    pays = decisions.p_good >= expit(payoff.thresholds(cases, strict=False))
    required = [(part, part.holds(cases)) for part in conditions(options.incumbent)] if options.incumbent else []

    def causes(i: int) -> Iterator[tuple[str, Reason]]:
        settled_by = decisions.settled_by[i]
        if settled_by not in SETTLERS:
            rule = guards.rules.rejecting(settled_by)
            name = settled_by.removesuffix(UNDECIDED)
            yield (
                codes.of_rule(name, rule),
                Reason(settled_by, abridged(rule.text) if rule else "no longer in force", None),
            )
            return
        reason = CUT.get(settled_by)
        if reason:
            yield codes.of(reason.name), reason
            yield from _model_reasons(effects, i, codes) if effects else []
            return
        if settled_by == "refer_band":
            yield codes.of(IN_BAND.name), IN_BAND
        elif settled_by != "model":  # Only exploring could have accepted it, and it did not.
            failed = [(part, UNDECIDED * bool(np.isnan(holds[i]))) for part, holds in required if holds[i] != 1]
            for part, undecided in failed:
                yield codes.of_rule(abridged(part.text), part), Reason(INCUMBENT, abridged(part.text) + undecided, None)
            if pays[i] or settled_by in ("caution", "incumbent"):
                yield from [] if failed else [(codes.of(_UNPROVEN.name), _UNPROVEN)]
                return
        if effects:
            # If its score is no worse than usual, then its own gain and loss are the reason.
            own = [(codes.of(name), Reason(name, cell_of(cases, i, name), 0.0)) for name in stakes]
            yield from _model_reasons(effects, i, codes) or own or [(codes.of(LOW_SCORE.name), LOW_SCORE)]

    for i in np.flatnonzero(~decisions.accept).tolist():
        for code, reason in causes(i):
            if len(found[i]) < MAX_REASONS:
                found[i].setdefault(code, reason)
    return found


def stake_columns(names: Sequence[str], payoff: Payoff, options: PolicyOptions) -> list[str]:
    """The columns of the gain and the loss that may be given as reasons."""
    return [name for name in columns_of(names, *payoff.formulas) if fold(name) not in map(fold, options.protected)]


class Codes(NamedTuple):
    """The option `reason_codes`, by folded names. What it leaves out is its own code."""

    known: Mapping[str, str]

    @classmethod
    def of_options(cls, options: PolicyOptions) -> "Codes":
        return cls({fold(name): code for name, code in options.reason_codes.items()})

    def of(self, name: str) -> str:
        return self.known.get(fold(name), name) if self.known else name

    def of_rule(self, name: str, rule: Formula | None) -> str:
        names = map(fold, (name, *(rule.columns if rule else ())))
        return next((self.known[each] for each in names if each in self.known), name)


def _model_reasons(effects: Effects, row: int, codes: Codes) -> list[tuple[str, Reason]]:
    """Rank the codes by the sum of their columns' effects, and give each code's worst column."""
    totals = dict[str, float]()
    worst = dict[str, int]()
    values = effects.values[row].tolist()
    for j in effects.values[row].argsort(kind="stable").tolist():
        code = codes.of(effects.names[j])
        totals[code] = totals.get(code, 0) + values[j]
        worst.setdefault(code, j)
    ranked = sorted((code for code in totals if totals[code] < -MIN_EFFECT), key=totals.__getitem__)[:MAX_REASONS]
    cases = effects.features
    return [
        (code, Reason(effects.names[j], cell_of(cases, row, cases.names[j]), values[j]))
        for code, j in zip(ranked, map(worst.__getitem__, ranked), strict=True)
    ]


def cell_of(cases: Cases, row: int, name: str) -> Any:
    """Return a cell in the form in which the user gave it."""
    cell = cases.column(name)[row]
    if cell == "" or cell != cell:
        return None
    if cases.schema.kind[name] == "date":
        return datetime(1970, 1, 1) + timedelta(cell) if cell % 1 else date(1970, 1, 1) + timedelta(cell)
    return cell if isinstance(cell, str) else float(expit(cell) if name == PRIOR else cell)
