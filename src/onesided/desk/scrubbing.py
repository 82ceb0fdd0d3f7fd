"""Removing erased cases, and the values that only they held, from events, model versions and saved states."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from onesided.data.cases import Cases, Schema
from onesided.data.formats import ColumnFormats
from onesided.data.sample import Sample
from onesided.data.values import Values
from onesided.engine.events import Decided, SignalsReceived, SignalsReversed
from onesided.models.own.wrapper import TrainingData
from onesided.policies.saving import SavedState
from onesided.storage.rewriting import rewritten
from onesided.training.case_store import Recalled
from onesided.training.signal_log import SignalLog
from onesided.utils.arrays import Flags, Integers


@dataclass(frozen=True, eq=False)
class Scrubber:
    """Finds the cases by their ids or their rows in the store and, where there are none, by their cells.

    Attributes:
        gone: The values that no other case holds. A part of a model that keeps values has a method `without_values`.
    """

    ids: set[str]
    rows: Integers
    cases: Cases
    gone: Values = field(default_factory=lambda: Values({}))
    _contents: dict[Schema, set[tuple[Any, ...]]] = field(default_factory=dict)

    def scrubbed(self, stored: Any) -> Any:
        """Return the stored value without them. It is the same object if it held nothing of them."""
        return rewritten(stored, self._part)

    def _part(self, part: Any) -> Any:
        match part:
            case Decided(batch=batch) if (theirs := among(batch.keys, self.ids)).any():
                return replace(part, batch=replace(batch, cases=_blanked(batch.cases, theirs)))
            case SignalsReceived() | SignalsReversed() if part.cells and (theirs := among(part.ids, self.ids)).any():
                return replace(part, cells=_blanked(part.cells, theirs))
            case Recalled(_, cases, facts) if (theirs := among(facts["key"], self.ids)).any():
                return replace(part, cases=_blanked(cases, theirs))
            case TrainingData():
                return self._training_data(part)
            case SavedState():
                return self._state(part)
        return part.without_values(self.gone) if self.gone and hasattr(part, "without_values") else part

    def _training_data(self, data: TrainingData) -> TrainingData:
        doomed = self._holds(data.rows.cases)
        rows = replace(data.rows, cases=_blanked(data.rows.cases, doomed)) if doomed.all() else data.rows[~doomed]
        sample, rejected = (cases[~self._holds(cases)] for cases in (data.sample, data.rejected))
        return replace(data, rows=rows, sample=sample, rejected=rejected)

    def _state(self, saved: SavedState) -> SavedState:
        cases, facts = saved.accepted
        theirs = np.isin(np.arange(len(cases)), self.rows)
        cases = _blanked(cases, theirs)
        if "requested" in facts:
            facts = {**facts, "requested": np.where(theirs, np.nan, facts["requested"])}
        sample = self.sample(saved.sample)
        rejected = self.sample(saved.rejected)
        signals = saved.signals.without(self.rows)
        kept = [cases, *(part for each in (sample, rejected) for part, _ in each.parts)]
        return replace(
            saved,
            accepted=(cases, facts),
            sample=sample,
            rejected=rejected,
            formats=_spelt_in(saved.formats, kept),
            signals=SignalLog(signals.parts, _spelt_in(signals.formats, [part[2] for part in signals.parts])),
            check=None,
        )

    def sample(self, sample: Sample) -> Sample:
        parts = tuple((_blanked(cases, self._holds(cases)), draws) for cases, draws in sample.parts)
        return replace(sample, parts=parts).without_blanks()

    def _holds(self, cases: Cases) -> Flags:
        if cases.schema not in self._contents:
            self._contents[cases.schema] = set(self.cases.select(cases.schema).contents())
        return among(cases.contents(), self._contents[cases.schema])


def among(keys: Collection[Any], wanted: Collection[Any]) -> Flags:
    return np.array([key in wanted for key in keys], dtype=bool)


def _blanked(cases: Cases, rows: Flags) -> Cases:
    return Cases(cases.schema, np.where(rows[:, None], np.nan, cases.numbers), np.where(rows[:, None], "", cases.texts))


def _spelt_in(formats: ColumnFormats, kept: list[Cases]) -> ColumnFormats:
    """Keep only the spellings that some remaining case has."""
    spellings = {}
    for name, known in formats.spellings.items():
        used = {cell for cases in kept if name in cases.schema.textual for cell in cases.column(name).tolist()}
        spellings[name] = {folded: spelling for folded, spelling in known.items() if spelling in used}
    return ColumnFormats(formats.styles, spellings)
