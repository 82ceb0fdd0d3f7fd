"""Named rules that no model and no exploring can overrule."""

from collections import Counter
from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

import numpy as np

from onesided.data.cases import Cases
from onesided.data.formulas import Formula, parse
from onesided.engine.decisions import SETTLERS
from onesided.options.groups import GuardOptions
from onesided.utils.arrays import Flags, Objects
from onesided.utils.errors import InputError

UNDECIDED = " (an empty cell leaves it undecided)"


class RuleMatches(NamedTuple):
    """Per case: whether a rule keeps it from being accepted, or accepts it, and that rule's name ("" if there is none).

    `refer` marks those among `reject` that go to an underwriter.
    """

    reject: Flags
    accept: Flags
    name: Objects
    refer: Flags


class HardRules:
    def __init__(self, options: GuardOptions) -> None:
        kinds = (options.must_reject, options.must_refer, options.must_accept)
        self._rejecting, self._referring, self._accepting = map(_parsed, kinds)
        for name, count in Counter(chain(SETTLERS, *kinds)).items():
            if count > 1:
                raise InputError(
                    f"The name {name!r} is taken, so a decision could not say what settled it. Pick another."
                )

    @property
    def formulas(self) -> list[Formula]:
        return [*self._rejecting.values(), *self._referring.values(), *self._accepting.values()]

    def match(self, cases: Cases, referable: Flags | bool = True) -> RuleMatches:
        """Find the rule that settles each case.

        Rejection beats referral, which beats acceptance. Within a kind, true beats undecided, and then the first wins.
        Today's rule declines a case that needs an underwriter, unless it is `referable` or a rule accepts it.
        """
        name = np.full(len(cases), "", dtype=object)
        settled = []
        for formulas in (self._rejecting, self._referring):
            results = {rule: formula.holds(cases) for rule, formula in formulas.items()}
            for rule, holds in results.items():
                name[(name == "") & (holds == 1)] = rule
            for rule, holds in results.items():
                name[(name == "") & np.isnan(holds)] = rule + UNDECIDED
            settled.append(name != "")
        rejected, barred = settled
        accepted = np.zeros(len(cases), dtype=bool)
        for rule, formula in self._accepting.items():
            accepted |= formula.holds(cases) == 1
            name[(name == "") & accepted] = rule
        referred = barred & ~rejected & (referable | accepted)
        name[barred & ~rejected & ~referred] = "incumbent"
        return RuleMatches(barred, accepted & ~barred, name, referred)

    def rejecting(self, settled_by: str) -> Formula | None:
        """The rule of rejection or referral that a decision names, if any."""
        return (self._rejecting | self._referring).get(settled_by.removesuffix(UNDECIDED))


def _parsed(rules: Mapping[str, str]) -> dict[str, Formula]:
    formulas = {name: parse(rule) for name, rule in rules.items()}
    for formula in formulas.values():
        if not formula.columns:
            raise InputError(f"The rule {formula.text!r} names no column.")
    return formulas
