"""Events as a ledger keeps them: without the parts that are large, and cheap to work out again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, cast

from onesided.data.cases import Cases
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
from onesided.training.registry import Record, SmallUpdate, with_code, without_code
from onesided.training.snapshot import TrainingSnapshot
from onesided.training.status import StatusChange
from onesided.training.version import Lineage, ModelVersion
from onesided.utils.arrays import Floats


@dataclass(frozen=True, eq=False)
class Stepped:
    """Stands in the ledger for a model's small step on one call's outcomes, which a replay repeats.

    Attributes:
        weights: A scorecard's weights after the step, so that it scores the same in every replay.
    """

    weights: Floats | None = None


@dataclass(frozen=True, eq=False)
class LevelMoved:
    """Stands in the ledger for a scheduled update between full fits, on a book whose open cases count by their age.

    Attributes:
        present: All that the update changed in the model, which is the book's level of risk and its segments' shifts.
        goods, lineage: As in the new `ModelVersion`.
        memory: The rule's memory if it is a new one, and otherwise None.
        amended: If the memory is the one before with a few fields replaced, those fields by name.
    """

    present: Any
    goods: float
    lineage: Lineage
    memory: Any
    amended: dict[str, Any]


def compacted(events: Sequence[Event], state: State) -> tuple[Any, ...]:
    """Reduce the events that are about to be applied to `state` to what the ledger must keep."""
    has_reports = any(isinstance(event, StatusChange) for event in events)
    return tuple(_compacted(event, state, has_reports=has_reports) for event in events)


def _compacted(event: Event, state: State, *, has_reports: bool) -> Any:
    match event:
        case Decided(batch=batch):  # The spellings follow from the cases.
            batch = replace(batch, formats=ColumnFormats(batch.formats.styles))
            return replace(event, batch=batch, memory=None)
        case SignalsReceived(formats=formats):
            return replace(event, formats=ColumnFormats(formats.styles))
        case Learned(version, memory, "level"):
            present = cast(DatedModel, version.model).present
            return LevelMoved(present, version.goods, version.lineage, *_difference(state.memory, memory))
        case Learned(version, _, "step") if has_reports:  # Without its reports, a replay could not repeat the step.
            if has_scorecard(version.model) and version is not state.learner:
                return Stepped(version.model.weights)
            return Stepped()
        case Promoted(version) if has_scorecard(version.model):
            return Promoted(replace(version, model=version.model.for_scoring()))
        case Learned(version) | Promoted(version):
            return replace(event, version=without_code(version))
    return event


def _difference(before: Any, after: Any) -> tuple[Any, dict[str, Any]]:
    """Return a new memory and no fields, or no memory and the fields in which it differs from the one before."""
    if not (is_dataclass(after) and type(after) is type(before)):
        return None if after is before else after, {}
    values = {each.name: getattr(after, each.name) for each in fields(after)}
    return None, {name: value for name, value in values.items() if value is not getattr(before, name)}


def replay(planner: Planner, stored: Sequence[Any], recorded: Callable[[], list[Record]]) -> list[Event]:
    """Apply one call's `compacted` events, and return them whole. Nothing is decided anew.

    `recorded` fetches the model versions that the call made. Their numbers, scores and cut-offs are facts, so they are
    taken from there. Only what guides later learning and exploring is worked out again, by today's code.
    """
    state = planner.state
    fitted = {event.version.number for event in stored if isinstance(event, Learned)}
    events = list[Event]()
    for event in stored:
        if isinstance(event, Stepped | LevelMoved):
            record = next((record for record in recorded() if record.number not in fitted), None)
            events.append(_small_update(planner, event, record, events))
        else:
            events.append(_expanded(planner, event))
    decided = events.pop() if events and isinstance(events[-1], Decided) else None
    state.apply(*events)
    if isinstance(decided, Decided):
        start = Start(planner.snapshot((), decided.batch), state.version, state.learner, state.memory, state.account)
        with planner.threads(len(decided.batch)):
            memory = planner.engine.remember(start, decided.decisions.accept, decided.skipped)
        events.append(replace(decided, memory=memory))
        state.apply(events[-1])
    return events


def _expanded(planner: Planner, event: Event) -> Event:
    """Put back the spellings and the user's code, which the ledger leaves out."""
    store = planner.store
    match event:
        case Decided(batch=batch):
            formats = _respelled(batch.formats, batch.cases, store.formats)
            return replace(event, batch=replace(batch, formats=formats))
        case SignalsReceived(cells=cells, formats=formats):
            return replace(event, formats=_respelled(formats, cells, store.signals.formats))
        case Learned(version) if ready := planner.handed_over.pop(getattr(version.model, "seed", -1), None):
            return replace(event, version=replace(version, model=ready))
        case Learned(version) | Promoted(version):
            return replace(event, version=with_code(version, planner.trainer.unfitted))
    return event


def _small_update(
    planner: Planner, stored: Stepped | LevelMoved, record: Record | None, earlier: list[Event]
) -> Learned:
    """Rebuild an update between full fits, which came after the call's `earlier` events.

    It has a `record` if it became the active version. It has none if it changed nothing, or if the active version
    waits for approval, so that the update only guides the exploring.
    """
    state = planner.state
    learner = state.learner
    assert learner is not None
    if isinstance(stored, LevelMoved):
        model = cast(DatedModel, learner.model).at(stored.present)
        version = _as_recorded(replace(learner, model=model, goods=stored.goods, lineage=stored.lineage), record)
        memory = state.memory if stored.memory is None else stored.memory
        memory = replace(memory, **stored.amended) if stored.amended else memory
        return Learned(version, memory, "level", takes_over=record is not None)

    with planner.threads():
        update = planner.trainer.step(learner, snapshot_after(planner, earlier))
        version = update.version or learner
        if stored.weights is not None:
            version = replace(version, model=cast(BaseScorecard, version.model).with_weights(stored.weights))
        if record is None and not planner.options.approval:
            version = learner
        elif record is not None or version is not learner:
            version = _as_recorded(version, record)
        memory = planner.engine.rule.recall(state.memory, update._replace(version=version))
    return Learned(version, memory, "step", takes_over=record is not None or version is state.version)


def _as_recorded(version: ModelVersion, record: Record | None) -> ModelVersion:
    """Make a rebuilt version score as its record does, under the same number. With no record it has no number."""
    if record is None:
        return replace(version, number=0, fit=0)
    if isinstance(record, SmallUpdate):
        model: Model = cast(BaseScorecard, version.model).with_weights(record.weights)
    elif has_scorecard(record.model):  # A scorecard's record can score, but lacks what it needs to go on learning.
        model = cast(BaseScorecard, version.model).with_weights(record.model.weights)
    else:
        model = record.model
    facts = {name: getattr(record, name) for name in ("number", "fit", "goods", "lineage", "cut_off")}
    return replace(version, model=model, **facts)


def snapshot_after(planner: Planner, earlier: Sequence[Any]) -> TrainingSnapshot:
    """Return the store as it will be once a call's `earlier` events have been applied."""
    weights = next((event for event in earlier if isinstance(event, CensoringWeights)), planner.state.weights)
    until = next((event.until for event in earlier if isinstance(event, ReportsReceived)), planner.store.reported_at)
    listed = next((event for event in earlier if isinstance(event, Listed)), None)
    changes = [event for event in earlier if isinstance(event, StatusChange)]
    return replace(planner.snapshot(changes, coverage=Coverage(until, listed)), weights=weights)


def _respelled(stored: ColumnFormats, cases: Cases, known: ColumnFormats) -> ColumnFormats:
    """Add the spellings of these cases' categories to the `known` ones, as reading the cases did."""
    formats = ColumnFormats(stored.styles, known.spellings)
    for name in cases.schema.textual:
        formats = formats.with_spellings(name, cases.column(name).tolist())
    return formats
