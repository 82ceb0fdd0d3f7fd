"""Events as a ledger keeps them: without the parts that are large, and cheap to work out again."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, cast

import numpy as np

from onesided.data.cases import Cases, Schema
from onesided.data.formats import ColumnFormats
from onesided.engine.engine import Start
from onesided.engine.events import Decided, Event, Learned, Promoted, ReportsReceived, SignalsReceived
from onesided.engine.planner import Planner
from onesided.engine.state import State
from onesided.models.capabilities import has_scorecard
from onesided.models.dated import DatedModel
from onesided.models.protocols import Model
from onesided.models.scorecard.base import BaseScorecard
from onesided.training.censoring import CensoringWeights
from onesided.training.coverage import Coverage, Listed
from onesided.training.registry import with_code, without_code
from onesided.training.snapshot import TrainingSnapshot
from onesided.training.status import StatusChange
from onesided.training.trainer import lineage_of
from onesided.training.version import Lineage, ModelVersion
from onesided.utils.arrays import Floats


@dataclass(frozen=True, eq=False)
class Stepped:
    """Stands for a step on one call's reports. A scorecard's `weights` are kept, so that its scores never vary."""

    weights: Floats | None = None


@dataclass(frozen=True, eq=False)
class LevelMoved:
    """Stands for an update between full fits, where open cases age.

    Attributes:
        present: The model's.
        memory: The rule's memory if it is a new one, and otherwise None.
        amended: If the memory is the one before with a few fields replaced, those fields by name.
    """

    present: Any
    goods: float
    lineage: Lineage
    memory: Any
    amended: dict[str, Any]


@dataclass(frozen=True, eq=False)
class RefittedInVersion1:
    """What version 1 of the format stored for a full fit. `fitted_on` is the labels, cases and columns."""

    model: Model
    memory: Any
    fitted_on: tuple[int, int, Schema]


def compacted(events: Sequence[Event], state: State) -> tuple[Any, ...]:
    """Reduce the events that are about to be applied to `state` to what the ledger must keep."""
    stepped = any(isinstance(event, StatusChange) for event in events)

    def compact(event: Event) -> Any:
        match event:
            case Decided(batch=batch):  # The spellings follow from the cases.
                return replace(event, batch=replace(batch, formats=ColumnFormats(batch.formats.styles)), memory=None)
            case SignalsReceived(formats=formats):
                return replace(event, formats=ColumnFormats(formats.styles))
            case Learned(version, memory, "level"):
                present = cast(DatedModel, version.model).present
                return LevelMoved(present, version.goods, version.lineage, *_difference(state.memory, memory))
            case Learned(version, _, "step") if stepped:
                changed = has_scorecard(version.model) and version is not state.learner
                return Stepped(cast(BaseScorecard, version.model).weights if changed else None)
            case Learned(version) | Promoted(version):
                scoring = isinstance(event, Promoted) and has_scorecard(version.model)
                model = cast(BaseScorecard, version.model).for_scoring() if scoring else version.model
                return replace(event, version=without_code(replace(version, model=model)))
        return event

    return tuple(map(compact, events))


def _difference(before: Any, after: Any) -> tuple[Any, dict[str, Any]]:
    """Return a new memory and no fields, or no memory and the fields in which it differs from the one before."""
    if not (is_dataclass(after) and type(after) is type(before)):
        return None if after is before else after, {}
    values = {each.name: getattr(after, each.name) for each in fields(after)}
    return None, {name: value for name, value in values.items() if value is not getattr(before, name)}


def replay(planner: Planner, stored: Sequence[Any]) -> list[Event]:
    """Apply one call's `compacted` events, and return them whole. Nothing is decided anew."""
    state = planner.state
    events = list[Event]()
    for event in stored:
        events.append(_expanded(planner, Stepped() if event is None else event, events))
    decided = events.pop() if events and isinstance(events[-1], Decided) else None
    state.apply(*events)
    if isinstance(decided, Decided):
        start = Start(planner.snapshot((), decided.batch), state.version, state.learner, state.memory, state.account)
        with planner.threads(len(decided.batch)):
            _, memory = planner.engine.remember(start, decided.decisions.accept, decided.skipped)
        events.append(replace(decided, memory=memory))
        state.apply(events[-1])
    return events


def _expanded(planner: Planner, event: Any, earlier: list[Event]) -> Event:
    """Turn a stored event back into the one that was planned after the call's `earlier` events."""
    state = planner.state
    learner = planner.state.learner
    match event:
        case Decided(batch=batch):
            return replace(
                event, batch=replace(batch, formats=_respelled(batch.formats, batch.cases, state.store.formats))
            )
        case SignalsReceived(cells=cells, formats=formats):
            return replace(event, formats=_respelled(formats, cells, state.store.signals.formats))
        case StatusChange(ids=ids) if ids.dtype != object:  # Version 1 named cases by their rows in the store.
            return replace(event, ids=state.store["key"][ids.astype(np.intp)])
        case Learned(version) if ready := planner.handed_over.pop(getattr(version.model, "seed", -1), None):
            return replace(event, version=replace(version, model=ready))
        case Learned(version) | Promoted(version):
            return replace(event, version=with_code(version, planner.trainer.unfitted))
        case LevelMoved(present, goods, lineage, memory, amended) if learner:
            model = cast(DatedModel, learner.model).at(present)
            memory = state.memory if memory is None else memory
            version = replace(learner, number=0, model=model, goods=goods, lineage=lineage)
            return planner.assign_number(
                Learned(version, replace(memory, **amended) if amended else memory, "level", False)
            )
        case Stepped(weights) if learner:
            with planner.threads():
                update = planner.trainer.step(learner, _snapshot_after(planner, earlier))
                if weights is not None and update.version:
                    pinned = cast(BaseScorecard, update.version.model).with_weights(weights)
                    update = update._replace(version=replace(update.version, model=pinned))
                return planner.adopt(update)[-1]
        case RefittedInVersion1(model, memory, fitted_on):
            snapshot = _snapshot_after(planner, earlier)
            settings = planner.trainer.settings
            lineage = lineage_of(snapshot, float(np.fmax(state.time, snapshot.coverage.until)))
            version = ModelVersion(0, model, *fitted_on, goods=snapshot.goods, settings=settings, lineage=lineage)
            after = max((each.version.number for each in earlier if isinstance(each, Learned)), default=0)
            return planner.assign_number(Learned(version, memory, "fit", False), after=after)
    return cast(Event, event)


def _snapshot_after(planner: Planner, earlier: list[Event]) -> TrainingSnapshot:
    weights = next((each for each in earlier if isinstance(each, CensoringWeights)), planner.state.weights)
    until = next((each.until for each in earlier if isinstance(each, ReportsReceived)), planner.store.reported_at)
    listed = next((each for each in earlier if isinstance(each, Listed)), None)
    changes = [each for each in earlier if isinstance(each, StatusChange)]
    return replace(planner.snapshot(changes, coverage=Coverage(until, listed)), weights=weights)


def _respelled(stored: ColumnFormats, cases: Cases, known: ColumnFormats) -> ColumnFormats:
    formats = ColumnFormats(stored.styles, known.spellings)
    for name in cases.schema.textual:
        formats = formats.with_spellings(name, cases.column(name).tolist())
    return formats
