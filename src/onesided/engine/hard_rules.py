"""Named rules that no model and no exploring can overrule."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from onesided.data.cases import Cases
from onesided.data.formulas import Formula, parse
from onesided.engine.decisions import SETTLERS
from onesided.utils.arrays import Flags, Objects
from onesided.utils.errors import InputError

UNDECIDED = " (an empty cell leaves it undecided)"


class RuleMatches(NamedTuple):
    """Per case: whether a rule rejects it, whether one accepts it, and that rule's name ("" if there is none)."""

    reject: Flags
    accept: Flags
    name: Objects


class HardRules:
    def __init__(self, must_reject: Mapping[str, str], must_accept: Mapping[str, str]) -> None:
        self._rejecting, self._accepting = _parsed(must_reject), _parsed(must_accept)
        for name in (must_reject.keys() & must_accept.keys()) | ({*must_reject, *must_accept} & set(SETTLERS)):
            raise InputError(f"The name {name!r} is taken, so a decision could not say what settled it. Pick another.")

    @property
    def formulas(self) -> list[Formula]:
        return [*self._rejecting.values(), *self._accepting.values()]

    def match(self, cases: Cases) -> RuleMatches:
        """Find the rule that settles each case. Rejection beats acceptance, true beats undecided, then first wins."""
        name = np.full(len(cases), "", dtype=object)
        results = {rule: formula.holds(cases) for rule, formula in self._rejecting.items()}
        for rule, holds in results.items():
            name[(name == "") & (holds == 1)] = rule
        for rule, holds in results.items():
            name[(name == "") & np.isnan(holds)] = rule + UNDECIDED
        reject = name != ""
        for rule, formula in self._accepting.items():
            name[(name == "") & (formula.holds(cases) == 1)] = rule
        return RuleMatches(reject, (name != "") & ~reject, name)

    def rejecting(self, settled_by: str) -> Formula | None:
        """The rejection rule that a decision names, if any."""
        return self._rejecting.get(settled_by.removesuffix(UNDECIDED))


def _parsed(rules: Mapping[str, str]) -> dict[str, Formula]:
    formulas = {name: parse(rule) for name, rule in rules.items()}
    for formula in formulas.values():
        if not formula.columns:
            raise InputError(f"The rule {formula.text!r} names no column.")
    return formulas
