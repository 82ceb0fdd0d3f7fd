"""Reading a call's cases as the policy's earlier ones were read, with their ids, times and stakes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onesided.data.cases import Cases
from onesided.data.formats import ColumnFormats
from onesided.data.loan_terms import refuse_shares, refuse_years, units_expected
from onesided.data.maturities import maturities_in
from onesided.data.selection import ColumnSelection, Needs
from onesided.data.units import with_unit
from onesided.engine import arguments
from onesided.engine.state import State
from onesided.io.parsing.typed import Style
from onesided.options.groups import PolicyOptions
from onesided.options.times import in_days
from onesided.training.case_batch import CaseBatch
from onesided.training.payoff import Payoff, payoff_of, stakes_in
from onesided.training.version import ModelVersion
from onesided.utils.arrays import Floats, Objects


@dataclass(frozen=True, eq=False)
class CaseReader:
    """Reads cases for a policy in one state. It changes nothing.

    Attributes:
        settings, formulas: The options that the next model version will have, and the formulas of their stakes.
        history: Whether the cases are a history's, which set the formats and the spellings for later ones.
    """

    options: PolicyOptions
    columns: ColumnSelection
    settings: Mapping[str, Any]
    formulas: tuple[float | str | None, ...]
    state: State
    history: bool

    def cases(self, data: Any, *, deciding: bool = True, version: ModelVersion | None = None) -> Cases:
        """Type cases. Unless `deciding`, only the version's own columns are required."""
        needs = self.needs(version or self.state.version, deciding=deciding)
        return self.typed(data, needs)[0]

    def batch(
        self,
        data: Any,
        ids: Any,
        at: Any,
        *,
        prefix: str = "",
        allow_known: bool = False,
        allow_generated: bool = False,
    ) -> tuple[CaseBatch, Objects, float]:
        """Check a call's cases. Returns them, their ids as given or generated, and the policy's time after them."""
        state = self.state
        options = self.options
        cases, formats = self.typed(data, self.needs(state.version))
        if ids is None:
            ids = keys = [f"{arguments.GENERATED}{state.issued + i + 1}" for i in range(len(cases))]
        else:
            ids = arguments.as_list(ids, prefix + "ids", len(cases))
            taken = () if allow_known else state.store.row_of
            keys = arguments.new_keys(ids, taken, allow_generated=allow_generated)
        times, time = arguments.times(at, len(cases), state.time, prefix + "at")
        maturity = self.maturities(cases, formats)
        if options.term:
            refuse_years(cases, with_unit(options.term, formats.styles), state.store.sample)
        if options.interest:
            refuse_shares(cases, with_unit(options.interest, formats.styles))
        stakes = stakes_in(cases, self.payoff(state.version, formats), options, state.account.reserve_factor)
        batch = CaseBatch(cases, np.array(keys, dtype=object), *stakes, times, formats, maturity)
        return batch, np.array(ids, dtype=object), time

    def maturities(self, cases: Cases, formats: ColumnFormats, *, strict: bool = True) -> Floats | None:
        """Each case's own maturity, if the options give one. It is never beyond `good_after`."""
        options = self.options
        days = maturities_in(cases, options.maturity, options.term, formats.styles, strict=strict)
        return None if days is None else days.clip(max=in_days(options.good_after) or np.inf)

    def typed(self, data: Any, needs: Needs) -> tuple[Cases, ColumnFormats]:
        """Type cases, and return them with the columns' formats as they are after these cases.

        The units that a loan's terms are expected in serve only as a check, and are left out of those formats.
        """
        store = self.state.store
        known = store.formats.styles
        expected = self.units_expected()
        if not expected:
            return self.columns.read(data, store.schema, store.formats, needs, store.sample, history=self.history)
        formats = replace(store.formats, styles=known | expected)
        cases, formats = self.columns.read(data, store.schema, formats, needs, store.sample, history=self.history)
        others = {name: style for name, style in formats.styles.items() if name not in expected}
        return cases, replace(formats, styles=known | others)

    def needs(self, version: ModelVersion | None, *, deciding: bool = True) -> Needs:
        """Say which columns a case must have: the version's features and, for `deciding`, those of the stakes."""
        if version is None:
            return Needs(None, self.formulas if deciding else None)
        return Needs(version.features, version.payoff.formulas if deciding else None)

    def units_expected(self) -> dict[str, Style]:
        """Return the units, such as months, in which later cases must give the columns of a loan's terms."""
        store = self.state.store
        if not (self.options.term and store.schema):
            return {}
        return units_expected(self.settings, store.formats, store.schema.names)

    def features_of(self, cases: Cases) -> Cases:
        return cases.select(self.columns.features(cases.schema))

    def payoff(self, version: ModelVersion | None, formats: ColumnFormats | None = None) -> Payoff:
        """Return what cases gain and lose under a version or, with none yet, under the options.

        The stakes belong to the version, so that a change of them waits for its approval.
        """
        if version:
            return version.payoff
        return payoff_of(self.settings, (formats or self.state.store.formats).styles)
