"""Events as a ledger keeps them: without what is large, and cheap to work out again."""

from collections.abc import Sequence
from dataclasses import replace

from onesided.policies.core.deciding import remembered
from onesided.policies.core.events import Decided, Event, Refitted, Settled
from onesided.policies.core.outlook import Outlook
from onesided.policies.core.planning import Planner
from onesided.policies.core.state import State


def lightened(events: Sequence[Event]) -> tuple[Event | None, ...]:
    """Whole fits are kept. A mere step of the model becomes None, and the rule's memory after decisions is dropped."""
    light = (replace(event, memory=None) if isinstance(event, Decided) else event for event in events)
    return tuple(None if isinstance(event, Refitted) and not event.fitted_on else event for event in light)


def replay(planner: Planner, state: State, stored: Sequence[Event | None]) -> tuple[Event, ...]:
    """Apply one call's `lightened` events, and return them whole. Nothing is decided or fitted anew."""
    settled = tuple(event for event in stored if isinstance(event, Settled))
    events = [planner.stepped(state, settled) if event is None else event for event in stored]
    decided = events.pop() if events and isinstance(events[-1], Decided) else None
    state.apply(*events)
    if isinstance(decided, Decided):
        features = planner.terms.columns.features(decided.arrivals.cases.schema)
        outlook = Outlook(state, features, planner.seed, (), decided.arrivals, state.weighing)
        with planner.threads(len(decided.decisions)):
            _, memory = remembered(
                planner.remember, outlook, state.model, state.memory, decided.decisions.accept, decided.skipped
            )
        events.append(replace(decided, memory=memory))
        state.apply(events[-1])
    return tuple(events)
