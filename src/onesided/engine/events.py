"""What can happen to a policy. Applying the same events gives the same state.

Besides the classes here, a `StatusChange` is an event, and so are a new `BudgetAccount` and new `CensoringWeights`.
"""

from dataclasses import dataclass
from typing import Any

from onesided.data.cases import Cases
from onesided.data.formats import ColumnFormats
from onesided.engine.budget import BudgetAccount
from onesided.engine.decisions import Decisions
from onesided.training.case_store import CaseBatch
from onesided.training.censoring import CensoringWeights
from onesided.training.status import StatusChange
from onesided.training.version import ModelVersion
from onesided.utils.arrays import Flags, Floats, Integers, Objects


@dataclass(frozen=True, eq=False)
class HistoryLoaded:
    """Cases that were accepted before the policy began, with the status and the weight of each."""

    batch: CaseBatch
    status: Integers
    known_at: Floats
    weight: Floats


@dataclass(frozen=True, eq=False)
class RejectionsLoaded:
    """Cases that were rejected before the policy began."""

    cases: Cases
    formats: ColumnFormats


@dataclass(frozen=True, eq=False)
class Decided:
    """Cases were decided. `memory` and `account` are as they stand afterwards.

    Attributes:
        skipped: The cases that the policy's rule was not shown.
    """

    batch: CaseBatch
    decisions: Decisions
    memory: Any
    account: BudgetAccount
    skipped: Flags | None = None


@dataclass(frozen=True, eq=False)
class Promoted:
    """A model version takes over, with the rule's memory for it. It is `refitted` if it comes from a full fit."""

    version: ModelVersion
    memory: Any
    refitted: bool


@dataclass(frozen=True, eq=False)
class TimePassed:
    """The policy's time has moved on."""

    until: float


@dataclass(frozen=True, eq=False)
class ReportsReceived:
    """Outcomes have been reported up to this time. So a case that was not among them had none by then."""

    until: float


@dataclass(frozen=True, eq=False)
class SignalsReceived:
    """Early signals have come on accepted cases."""

    ids: Objects
    at: Floats
    cells: Cases
    formats: ColumnFormats


Event = (
    HistoryLoaded
    | RejectionsLoaded
    | Decided
    | StatusChange
    | BudgetAccount
    | CensoringWeights
    | Promoted
    | TimePassed
    | ReportsReceived
    | SignalsReceived
)
