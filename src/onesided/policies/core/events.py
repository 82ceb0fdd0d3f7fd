"""What can happen to a policy. Applying the same events gives the same state."""

from dataclasses import dataclass
from typing import Any

from onesided._base.archive import storable
from onesided._base.arrays import Flags, Floats, Integers, Objects
from onesided.models.protocols import Model
from onesided.policies.core.ageing import Weighing
from onesided.policies.core.decisions import Decisions
from onesided.policies.guards.budget import Purse
from onesided.tables.cases import Cases, Schema
from onesided.tables.habits import Habits


@storable
@dataclass(frozen=True, eq=False)
class Arrivals:
    """Checked cases, with what is at stake in each."""

    cases: Cases
    keys: Objects
    gain: Floats
    loss: Floats
    threshold: Floats
    """The logit of the break-even."""
    exposure: Floats
    at: Floats
    habits: Habits

    def only(self, rows: Flags) -> "Arrivals":
        stakes = (self.gain[rows], self.loss[rows], self.threshold[rows], self.exposure[rows])
        return Arrivals(self.cases[rows], self.keys[rows], *stakes, self.at[rows], self.habits)


@dataclass(frozen=True, eq=False)
class Inherited:
    """Cases that were accepted before the policy began, and the status of each."""

    arrivals: Arrivals
    status: Integers
    known_at: Floats


@dataclass(frozen=True, eq=False)
class Rejected:
    """Cases that were rejected before the policy began."""

    cases: Cases
    habits: Habits


@storable
@dataclass(frozen=True, eq=False)
class Decided:
    arrivals: Arrivals
    decisions: Decisions
    memory: Any
    purse: Purse
    skipped: Flags | None = None
    """The cases that the rule was not shown."""


@dataclass(frozen=True, eq=False)
class Settled:
    """Rows of the portfolio get a new status. The subclasses say why."""

    rows: Integers
    status: Integers
    profit: Floats
    at: Floats


@storable
class Observed(Settled):
    """Pending cases have their outcomes."""


@storable
class Corrected(Settled):
    """Outcomes that were already known are revised."""


@storable
class Presumed(Settled):
    """Pending cases have been silent for so long that they count as good."""


@storable
class Reopened(Settled):
    """Withdrawn cases were accepted after all, by someone else."""


@storable
class Withdrawn(Settled):
    """Pending cases were never taken up."""


@storable
@dataclass(frozen=True, eq=False)
class Refitted:
    """The model has learned, and the rule's memory is in step with it."""

    model: Model
    memory: Any
    fitted_on: tuple[int, int, Schema] | None
    """The labels, cases seen and columns of a whole fit; None for a step."""


@storable
@dataclass(frozen=True, eq=False)
class Waited:
    """The policy's time has moved on."""

    until: float


Event = Inherited | Rejected | Decided | Settled | Purse | Weighing | Refitted | Waited
