"""Learning outside the write lock, so that other processes go on deciding."""

from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from onesided.desk.calls import Plan, entry_of
from onesided.desk.replica import Replica
from onesided.desk.session import Session
from onesided.engine import versions
from onesided.engine.events import Event, Learned
from onesided.models.capabilities import is_restored_by_refitting
from onesided.training.censoring import CensoringWeights
from onesided.training.trainer import Update
from onesided.training.version import ModelVersion


def train(session: Session, *, allow_blank: bool = False) -> int:
    """Fit a new version, and return its number. The fit is repeated if an erasure or new settings overtake it."""
    while True:
        with session.lock:
            replica = session.current()
            update = versions.candidate(replica.planner, allow_blank=allow_blank)
            if update.version is None or _commit(session, replica, update, asked_for=True):
                return replica.planner.state.last_number


def train_from_points(session: Session, source: Any) -> int:
    """Make a version of an edited table of points, and return its number. An erasure meanwhile repeats that."""

    def plan(_: sa.Connection, replica: Replica) -> Plan:
        if replica is not trained_on:
            return Plan(None)
        event = versions.registered(replica.planner, version)
        return Plan(entry_of("train", [event], replica), [event], event.version.number)

    while True:
        with session.lock:
            trained_on = session.current()
            version = versions.candidate_from_points(trained_on.planner, source)
            number = session.write(plan)
        if number:
            return int(number)


def learn_what_is_due(session: Session) -> bool:
    """Do the learning that the desk's calls have left for later, and return whether there was any."""
    with session.lock:
        replica = session.current()
        update = versions.due(replica.planner)
        return update.version is not None and _commit(session, replica, update, asked_for=False)


def _commit(session: Session, replica: Replica, update: Update, *, asked_for: bool) -> bool:
    planner = replica.planner
    parent = replica.planner.state.learner
    thinnings = replica.thinnings
    if session.current() is not replica or replica.thinnings != thinnings:
        return False
    # The rule's memory should know of the cases that were accepted during the fit.
    then = update.snapshot
    snapshot = replace(planner.snapshot(), weights=then.weights, learned=then.learned, last_timing=then.last_timing)
    if update.version is None or planner.trainer.is_outdated(update.version, snapshot):
        return False
    events = planner.adopt(update._replace(snapshot=snapshot))
    model = update.version.model
    if is_restored_by_refitting(model) and model.learned:
        session.handed_over.clear()
        session.handed_over[model.learned.seed] = model
    return bool(session.write(_plan, (replica, thinnings), parent, events, update.version, asked_for))


def _plan(
    _: sa.Connection,
    replica: Replica,
    trained_on: tuple[Replica, int],
    parent: ModelVersion | None,
    events: list[Event],
    version: ModelVersion,
    asked_for: bool,
) -> Plan:
    """Number the new model as of now. Nothing is written if what it was derived from no longer holds."""
    planner = replica.planner
    *weights, learned = events
    assert isinstance(learned, Learned)
    overtaken = learned.kind == "level" and planner.state.learner is not parent
    has_other_rows = (replica, replica.thinnings) != trained_on
    if has_other_rows or overtaken or planner.trainer.is_outdated(version, planner.snapshot()):
        return Plan(None, answer=False)
    number = planner.state.weights.number + 1 if planner.state.weights else 1
    weights = [replace(each, number=number) if isinstance(each, CensoringWeights) else each for each in weights]
    events = [*weights, planner.assign_number(replace(learned, version=version, lasting=False), asked_for=asked_for)]
    return Plan(entry_of("train", events, replica), events, True)
