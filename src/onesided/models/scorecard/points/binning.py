"""The option `bins` of a points scorecard, matched to the cases' columns."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from onesided.data.cases import Schema
from onesided.data.constraints import Constraints
from onesided.io.parsing.columns import days_in
from onesided.io.parsing.labels import category, fold
from onesided.models.scorecard.encoding import code_name, code_text
from onesided.utils.errors import InputError

Groups = tuple[tuple[str, ...], ...]


class Binning(NamedTuple):
    """By column: where its ranges start, or its groups of values.

    Attributes:
        ordered: For each column that was only given an order, how many values it lists. Each is a group of its own.
    """

    cuts: dict[str, tuple[float, ...]]
    groups: dict[str, Groups]
    ordered: dict[str, int]

    @classmethod
    def of(cls, bins: Mapping[str, Any], schema: Schema) -> "Binning":
        """Leave out the columns that the model does not see, or that have been empty so far."""
        binning = cls({}, {}, {})
        by_folded = {fold(name): given for name, given in bins.items()}
        for name, kind in schema.kind.items():
            given = by_folded.get(fold(name))
            if given is None:
                continue
            is_numbers = all(isinstance(each, float) for each in given)
            is_groups = all(isinstance(each, tuple) for each in given)
            if is_numbers and name in schema.coded:  # A word has since come among its numbers.
                continue
            if kind == "text":
                if is_numbers and given:
                    raise InputError(f"In bins: {name!r} holds text, so list its groups, as in [['a', 'b'], ['c']].")
                groups = given if is_groups else tuple((value,) for value in given)
                _refuse_repeats(name, groups)
                binning.groups[name] = tuple(sorted(groups, key=lambda group: group == ("",)))
                if not is_groups:
                    binning.ordered[name] = len(given)
            elif is_numbers and (kind != "date" or not given):
                binning.cuts[name] = given
            elif kind == "date" and not is_groups:
                binning.cuts[name] = tuple(sorted(set(days_in(f"bins of {name}", list(given)).tolist())))
            elif kind != "empty":
                raise InputError(
                    f"In bins: {name!r} holds {kind}s, so list where its bins start. To group codes, read it as text."
                )
        return binning

    @property
    def by_hand(self) -> set[str]:
        """The columns whose bins are not merged."""
        return {*self.cuts, *self.groups} - {*self.ordered}

    def added_to(self, constraints: Constraints) -> Constraints:
        """Also give each special code a bin of its own, however rare it is."""
        special = constraints.special.items()
        codes = {code_name(name): tuple((code_text(code),) for code in codes) for name, codes in special}
        return replace(constraints, cuts=self.cuts, groups=self.groups | codes)


def _refuse_repeats(name: str, groups: Groups) -> None:
    seen = set[str]()
    for value in (value for group in groups for value in group):
        if category(value) in seen:
            raise InputError(f"In bins: {name!r} lists {value!r} twice.")
        seen.add(category(value))
