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
    """What the hard rules say of each case.

    Attributes:
        reject: A rule of rejection or of referral keeps the case from being accepted.
        accept: A rule of acceptance holds, and no other rule overrides it.
        name: The name of the rule that settles the case, or "" if there is none.
        refer: Those among `reject` that go to an underwriter.
    """

    reject: Flags
    accept: Flags
    name: Objects
    refer: Flags


class HardRules:
    def __init__(self, options: GuardOptions) -> None:
        kinds = (options.must_reject, options.must_refer, options.must_accept)
        self._rejecting = _parsed(options.must_reject)
        self._referring = _parsed(options.must_refer)
        self._accepting = _parsed(options.must_accept)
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

        Rejection beats referral, which beats acceptance. A rule of rejection or referral also applies where an empty
        cell leaves it undecided. Within a kind, a rule that holds beats an undecided one, and then the first wins.
        A referral that is not `referable` is declined as "incumbent" instead, unless a rule of acceptance holds.
        """
        name = np.full(len(cases), "", dtype=object)
        _name_first_match(name, self._rejecting, cases)
        rejected = name != ""
        _name_first_match(name, self._referring, cases)
        barred = name != ""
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

    def alike(self, settled_by: str) -> Mapping[str, Formula]:
        """The rules of rejection if a decision names one of them, and else those of referral."""
        return self._rejecting if settled_by.removesuffix(UNDECIDED) in self._rejecting else self._referring


def _name_first_match(name: Objects, formulas: Mapping[str, Formula], cases: Cases) -> None:
    """Fill the blanks in `name` with the first rule that holds or, failing that, the first that is undecided."""
    results = {rule: formula.holds(cases) for rule, formula in formulas.items()}
    for rule, holds in results.items():
        name[(name == "") & (holds == 1)] = rule
    for rule, holds in results.items():
        name[(name == "") & np.isnan(holds)] = rule + UNDECIDED


def _parsed(rules: Mapping[str, str]) -> dict[str, Formula]:
    formulas = {name: parse(rule) for name, rule in rules.items()}
    for formula in formulas.values():
        if not formula.columns:
            raise InputError(f"The rule {formula.text!r} names no column.")
    return formulas
