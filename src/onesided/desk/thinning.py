"""Thinning a large desk's store to a sample, so that its memory does not grow with its ledger."""

import numpy as np
import sqlalchemy as sa

from onesided.desk.calls import Plan, entry_of
from onesided.desk.ledger import entries
from onesided.desk.replica import Replica
from onesided.engine.events import Thinned
from onesided.training import thinning


def may_be_due(replica: Replica) -> bool:
    """A quick test. Instalment loans are never thinned, since each is valued by its own terms."""
    options = replica.planner.options
    is_full = len(replica.planner.store) >= thinning.MOST + replica.staying
    return is_full and not replica.recalling and bool(options.good_after) and options.interest is None


def thin(connection: sa.Connection, replica: Replica) -> Plan:
    store = replica.planner.store
    if not may_be_due(replica) or entries.head(connection).unfinished:  # A case is called back by its rows.
        return Plan(None)
    if replica.decided_before is None:
        replica.decided_before = entries.events_of(connection, 1)["state"].decided
    leaving = thinning.may_leave(store, replica.decided_before, replica.view.presumed_until)
    replica.staying = int(np.count_nonzero(~leaving))
    if not may_be_due(replica):
        return Plan(None)
    rng = np.random.default_rng([replica.planner.seed, replica.entry])
    events = [Thinned(thinning.thinned_weights(store, leaving, rng))]
    return Plan(entry_of("thin", events, replica, counts={"thinnings": 1}), events)
