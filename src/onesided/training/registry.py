"""The model registry: every version, in the least form from which it can score again."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, cast

from onesided.models.capabilities import has_scorecard, needs_code
from onesided.models.protocols import Model
from onesided.models.scorecard.base import BaseScorecard
from onesided.training.version import Lineage, ModelVersion
from onesided.utils.arrays import Floats

MAX_SMALL_UPDATES, MAX_WHOLE_MODELS = 5000, 5
"""Of the versions that took over by themselves, a policy keeps this many small updates of a scorecard, and this many
models of any other kind. It keeps every full fit of a scorecard, and a desk keeps everything."""


@dataclass(frozen=True, eq=False)
class SmallUpdate:
    """A version of a scorecard that differs from the version `fit` only in its weights, and so in its cut-off."""

    number: int
    fit: int
    goods: float
    lineage: Lineage
    weights: Floats
    cut_off: float


Record = ModelVersion | SmallUpdate


def record_of(version: ModelVersion) -> Record:
    """Reduce a version to what the registry keeps."""
    model = version.model
    if not has_scorecard(model):
        return without_code(version)
    if version.fit == version.number:
        return replace(version, model=model.for_scoring())
    return SmallUpdate(version.number, version.fit, version.goods, version.lineage, model.weights, version.cut_off)


def version_of(number: int, fetch: Callable[[int], Record], unfitted: Model) -> ModelVersion:
    """Make a version ready to score again. `fetch` returns the record with a number."""
    record = fetch(number)
    if isinstance(record, ModelVersion):
        return with_code(record, unfitted)
    fit = cast(ModelVersion, fetch(record.fit))
    model = cast(BaseScorecard, fit.model).with_weights(record.weights)
    return replace(fit, number=number, model=model, goods=record.goods, lineage=record.lineage, cut_off=record.cut_off)


def without_code(version: ModelVersion) -> ModelVersion:
    """Replace a user's own model by the data that restores it. Any other version stays as it is."""
    model = version.model
    return replace(version, model=cast(Any, model.learned)) if needs_code(model) else version


def with_code(version: ModelVersion, unfitted: Model) -> ModelVersion:
    """Undo `without_code`."""
    if not needs_code(unfitted):
        return version
    return replace(version, model=unfitted.restored(cast(Any, version.model)))


class Registry:
    """A policy's records by number. `passing` holds, oldest first, the numbers of those that may be dropped."""

    def __init__(self, records: Iterable[Record] = (), passing: Iterable[int] = ()) -> None:
        self.records = {record.number: record for record in records}
        self.passing = dict.fromkeys(passing)

    def add(self, version: ModelVersion, *, lasting: bool) -> None:
        record = record_of(version)
        self.records[version.number] = record
        small = isinstance(record, SmallUpdate)
        if not lasting and (small or not has_scorecard(version.model)):
            self.passing[version.number] = None
            if len(self.passing) > (MAX_SMALL_UPDATES if small else MAX_WHOLE_MODELS):
                oldest = next(iter(self.passing))
                del self.passing[oldest], self.records[oldest]


class NoRegistry(Registry):
    """Keeps nothing, for the policy of a desk, whose ledger has the versions."""

    def add(self, version: ModelVersion, *, lasting: bool) -> None:
        return
