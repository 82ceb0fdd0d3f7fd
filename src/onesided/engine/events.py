"""What can happen to a policy. Applying the same events gives the same state.

Besides the classes here, a `StatusChange` is an event, and so are `Listed`, `Recalled`, a new `BudgetAccount` and
new `CensoringWeights`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from onesided.data.cases import Cases, Schema
from onesided.data.formats import ColumnFormats
from onesided.engine.budget import BudgetAccount
from onesided.engine.decisions import Decisions
from onesided.io.parsing.typed import Style
from onesided.training.case_batch import CaseBatch
from onesided.training.case_store import Recalled
from onesided.training.censoring import CensoringWeights
from onesided.training.coverage import Listed
from onesided.training.payoff.offers import Offers
from onesided.training.status import StatusChange
from onesided.training.version import ModelVersion
from onesided.utils.arrays import Flags, Floats, Integers, Objects


@dataclass(frozen=True, eq=False)
class HistoryLoaded:
    """Cases that were accepted before the policy began, with the status, the profit and the weight of each."""

    batch: CaseBatch
    status: Integers
    known_at: Floats
    profit: Floats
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
        calls: How many calls of one case each this stands for, if the quick path gathered them. It is never stored.
    """

    batch: CaseBatch
    decisions: Decisions
    memory: Any
    account: BudgetAccount
    skipped: Flags | None = None
    calls: int = 1


@dataclass(frozen=True, eq=False)
class Learned:
    """The policy has a newer model, and the rule's memory for it. Under approval it guides only the exploring.

    Attributes:
        kind: As in the trainer's `Update`.
        takes_over: Whether it also becomes the active version.
        lasting: Whether the registry must keep it for good, as it does the first version and those asked for.
    """

    version: ModelVersion
    memory: Any
    kind: str
    takes_over: bool
    lasting: bool = False


@dataclass(frozen=True, eq=False)
class Registered:
    """A candidate comes from a person's table of points. Nothing is trained from it, and it guides no exploring."""

    version: ModelVersion


@dataclass(frozen=True, eq=False)
class Promoted:
    """A person makes a version the active one."""

    version: ModelVersion


@dataclass(frozen=True, eq=False)
class Change:
    """A line in the change log: who set which options, or promoted which "version", when and why."""

    at: float
    by: str | None
    note: str | None
    values: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Reconfigured:
    """What the store must know after a change of columns, stakes or maturity.

    Attributes:
        schema: All columns, with the new ones.
        thresholds: The store's `thresholds` under the new stakes.
        maturities: Each accepted case's own, if a formula or its term now gives one.
        ageing: Whether a maturity is stated from now on.
    """

    schema: Schema | None
    thresholds: tuple[float, int]
    maturities: Floats | None
    ageing: bool


@dataclass(frozen=True, eq=False)
class ReservesReleased:
    """Cases that are presumed good have been silent for so long that no late report is expected."""

    ids: Objects


@dataclass(frozen=True, eq=False)
class ReservesRestored:
    """The reports or the option by which these reserves were released no longer hold."""

    ids: Objects


@dataclass(frozen=True, eq=False)
class Resized:
    """Accepted cases get other amounts. `before` is what they had, for a reversal."""

    ids: Objects
    offers: Offers
    before: Offers


@dataclass(frozen=True, eq=False)
class NoLongerExplored:
    """These cases cease to count as explored, so their outcomes are not booked against the budget."""

    ids: Objects


@dataclass(frozen=True, eq=False)
class SampleWeighted:
    """The latest accepted cases are rows of a sample, and stand for this many cases each. It is never stored."""

    weights: Floats


@dataclass(frozen=True, eq=False)
class Thinned:
    """A large desk keeps only a sample in its store. Each row gets one of these weights, and with 0 it leaves."""

    weights: Floats


@dataclass(frozen=True, eq=False)
class StylesNoted:
    """The history's file wrote the numbers and dates of its columns in these styles. It is never stored."""

    styles: dict[str, Style]


@dataclass(frozen=True, eq=False)
class AgesSetAside:
    """The ages of open cases have turned out to tell nothing, so from now on only outcomes teach."""


@dataclass(frozen=True, eq=False)
class SignalsReversed:
    """Signals that were sent by mistake are taken back: those with these cells or, with none, any of these times."""

    ids: Objects
    at: Floats
    cells: Cases | None


@dataclass(frozen=True, eq=False)
class Unseen:
    """Decisions are reversed, so their cases leave the sample of all cases seen, and the mean break-even.

    Attributes:
        draws: The random keys by which the sample holds them.
        threshold: The logit of each one's break-even.
    """

    draws: Floats
    threshold: Floats


@dataclass(frozen=True, eq=False)
class Money:
    """What the reports have from the cells of accepted cases, and must keep when those are erased.

    Attributes:
        lent, share: Each one's amount, and the part of its request which that is.
        revaluation: Its reported profit at present value, less that profit.
    """

    ids: Objects
    lent: Floats
    share: Floats
    revaluation: Floats


@dataclass(frozen=True, eq=False)
class Erased:
    """The cells of these cases are gone. Not all of them need have been accepted.

    Attributes:
        unnamed: The store's rows of further cases, from a history that came without ids.
    """

    ids: Objects
    unnamed: Integers
    money: Money | None = None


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
    | Learned
    | Registered
    | Promoted
    | Change
    | Reconfigured
    | ReservesReleased
    | ReservesRestored
    | Resized
    | NoLongerExplored
    | SampleWeighted
    | Thinned
    | Recalled
    | StylesNoted
    | AgesSetAside
    | Listed
    | SignalsReversed
    | Unseen
    | Erased
    | TimePassed
    | ReportsReceived
    | SignalsReceived
)
