"""Events as a ledger keeps them: without the parts that are large, and cheap to work out again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from onesided.data.cases import Schema
from onesided.engine.engine import Start
from onesided.engine.events import Decided, Event, Promoted
from onesided.engine.planner import Planner
from onesided.engine.state import State
from onesided.models.protocols import Model
from onesided.training.censoring import CensoringWeights
from onesided.training.status import StatusChange
from onesided.training.version import ModelVersion


@dataclass(frozen=True, eq=False)
class RefittedInVersion1:
    """What version 1 of the format stored in place of `Promoted`. `fitted_on` is the labels, cases and columns."""

    model: Model
    memory: Any
    fitted_on: tuple[int, int, Schema]


def compacted(events: Sequence[Event]) -> tuple[Event | None, ...]:
    """Keep full fits, but replace a mere step of the model by None, and drop the rule's memory after decisions."""
    light = (replace(event, memory=None) if isinstance(event, Decided) else event for event in events)
    return tuple(None if isinstance(event, Promoted) and not event.refitted else event for event in light)


def replay(planner: Planner, stored: Sequence[Any]) -> list[Event]:
    """Apply one call's `compacted` events, and return them whole. Nothing is decided or fitted anew."""
    state, events = planner.state, list[Event]()
    for event in stored:
        if event is None:
            events += _repeated(planner, events)
        else:
            events.append(_upgraded(event, state, events))
    decided = events.pop() if events and isinstance(events[-1], Decided) else None
    state.apply(*events)
    if isinstance(decided, Decided):
        start = Start(planner.snapshot((), decided.batch), state.model, state.memory, state.account)
        with planner.threads(len(decided.batch)):
            _, memory = planner.engine.remember(start, decided.decisions.accept, decided.skipped)
        events.append(replace(decided, memory=memory))
        state.apply(events[-1])
    return events


def _repeated(planner: Planner, earlier: list[Event]) -> list[Promoted]:
    """Work out again the step that the model took after a call's `earlier` events."""
    version, trainer = planner.state.version, planner.trainer
    assert version is not None
    snapshot = planner.snapshot([change for change in earlier if isinstance(change, StatusChange)])
    with planner.threads():
        if isinstance(weights := earlier[-1], CensoringWeights):
            snapshot = replace(snapshot, weights=weights, reported_at=weights.reported_at)
            return planner.promote(trainer.catch_up(version, snapshot, weights.time))
        return planner.promote(trainer.step(version, snapshot))


def _upgraded(event: Any, state: State, earlier: list[Event]) -> Event:
    """Version 1 of the format named cases by their rows in the store, and did not number its models."""
    if isinstance(event, StatusChange) and event.ids.dtype != object:
        return replace(event, ids=state.store["key"][event.ids.astype(np.intp)])
    if isinstance(event, RefittedInVersion1):
        before = next((each.version for each in reversed(earlier) if isinstance(each, Promoted)), state.version)
        return Promoted(
            ModelVersion(before.number + 1 if before else 1, event.model, *event.fitted_on), event.memory, True
        )
    return cast(Event, event)
