"""The verbs that every policy has."""

import copy
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import field
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit

from onesided._base.arrays import Floats, Objects
from onesided._base.errors import InputError
from onesided._base.threads import one_thread
from onesided.models.local import Balls
from onesided.models.network import Network
from onesided.models.own import TorchModel, held
from onesided.models.protocols import Model
from onesided.models.scorecard import Scorecard
from onesided.options import text, whole
from onesided.options.groups import Columns, Guards, Money
from onesided.policies.core import arguments, saving
from onesided.policies.core.deciding import estimate, plan_decisions
from onesided.policies.core.decisions import Decisions
from onesided.policies.core.events import Arrivals, Declined, Event, Inherited, Refitted, Settled
from onesided.policies.core.learning import Learning, learn, stale
from onesided.policies.core.outlook import Outlook
from onesided.policies.core.portfolio import Status
from onesided.policies.core.rule import Block, Proposal
from onesided.policies.core.settling import plan_outcomes, plan_withdrawals
from onesided.policies.core.state import State
from onesided.policies.core.terms import Terms
from onesided.tables.cases import Kind
from onesided.tables.spelling.typed import Style

_BUILT_IN_MODELS = (Balls, Network, Scorecard)
_DEFINED: dict[str, type["Policy"]] = {}


class Policy(Guards, Columns, Money, ABC):
    """Decides on cases, and learns from the outcomes of those that it accepted.

    A subclass adds its options as fields, and its rule as `propose`. Options are keyword-only and fixed.
    Bad input raises `InputError` and changes nothing. A policy is not safe to share between threads.

    Args:
        gain: What a good case earns: a number, a column's name, or arithmetic on columns.
        loss: What a bad case costs, likewise. Accepting pays where P(good) >= loss / (gain + loss).
        features: The columns that the model sees; by default, all of the first cases' columns.
        drop: Columns that the model does not see.
        incumbent: Today's rule, such as "score >= 620". An accept beyond it is marked `explored`.
        model: The model of P(good), unfitted: one of ours, a scikit-learn classifier, a PyTorch module, or a `Model`.
        device: Where a PyTorch module runs, such as "cuda". By default, on the CPU.
        seed: Fixes every random draw, so that a run can be repeated.
    """

    default_model: ClassVar[Callable[[], Model]] = Scorecard

    model: Any = None
    device: str | None = text("Where a PyTorch module runs.", "DEVICE")
    seed: int = whole(0, "The seed of all random draws.")
    _state: State = field(default_factory=State, init=False, repr=False)
    _held: Model = field(init=False, repr=False)
    _terms: Terms = field(init=False, repr=False)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _DEFINED[cls._stored_name()] = cls

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model is None:
            object.__setattr__(self, "model", type(self).default_model())
        object.__setattr__(self, "_held", held(self.model, self.device) if self._has_own_model else self.model)
        self._check_device()
        object.__setattr__(self, "_terms", Terms(self, self, self))

    @classmethod
    def name(cls) -> str:
        """The name in results and on the command line: the class's, in kebab case."""
        return re.sub("(?<=[a-z0-9])(?=[A-Z])", "-", cls.__name__).lower()

    @abstractmethod
    def propose(self, block: Block) -> Proposal:
        """The policy's rule. It must change nothing."""

    def fit(
        self,
        cases: Any,
        good: Any,
        *,
        rejected: Any = None,
        ids: Any = None,
        at: Any = None,
        pending: Any = None,
        pending_ids: Any = None,
        pending_at: Any = None,
    ) -> Self:
        """Start afresh from a history.

        Args:
            cases: Past accepted cases whose outcome is known.
            good: Their outcomes, as booleans or 0 and 1.
            rejected: Past rejected cases.
            ids: The ids of `cases`; needed only to correct their outcomes later.
            at: When `cases` were accepted: one time, or one each.
            pending: Past accepted cases that are still open.
            pending_ids: Their ids, under which their outcomes will come. Required with `pending`.
            pending_at: When they were accepted.
        """
        state = State(issued=self._state.issued)
        known, time = self._arrivals(state, cases, ids, at)
        status = arguments.outcomes(good, len(known.cases)).astype(np.int8)
        if len(status):
            state.apply(Inherited(known, status))
        waiting, later = self._arrivals(state, [] if pending is None else pending, pending_ids, pending_at, "pending_")
        if len(waiting.cases):
            if pending_ids is None:
                raise InputError("pending needs pending_ids, or the outcomes of those cases could never be reported.")
            state.apply(Inherited(waiting, np.full(len(waiting.cases), Status.PENDING, np.int8)))
        declined = self._terms.read([] if rejected is None else rejected, state.schema, state.habits, deciding=False)
        if len(declined[0]):
            state.apply(Declined(*declined))
        state.apply(*state.until(float(np.fmax(time, later))))
        if len(state.portfolio):  # Rejections alone show no break-even, so with only those the first call fits.
            state.apply(*self._plan_learning(self._outlook(state)))
        object.__setattr__(self, "_state", state)
        return self

    def decide(self, cases: Any, *, ids: Any = None, at: Any = None) -> Decisions:
        """Accept or reject each case. Accepted cases stay pending until `observe` or `withdraw`.

        Args:
            cases: A polars or pandas frame, a 2-D array, a list of dicts, one dict, or a file's path.
            ids: A string or an integer per case. By default they are generated.
            at: When the decisions are made: one time, or one per case.
        """
        events, decisions = self._plan_decide(cases, ids, at)
        self._state.apply(*events)
        return decisions

    def observe(self, ids: Any, good: Any, *, profit: Any = None, correct: bool = False, at: Any = None) -> None:
        """Learn the outcomes of accepted cases: late, in any order, and a few at a time.

        Args:
            ids: The cases' ids.
            good: Their outcomes, as booleans or 0 and 1. One that is known already is ignored.
            profit: What each really earned.
            correct: Replace outcomes that conflict with these, instead of refusing.
            at: When the outcomes became known: one time, or one per case.
        """
        state = self._state
        rows = state.portfolio.find(arguments.keys_of(arguments.as_list(ids, "ids")))
        outcomes, profits = arguments.outcomes(good, len(rows)), arguments.profits(profit, len(rows))
        times, time = arguments.times(at, len(rows), state.time)
        settled = plan_outcomes(state.portfolio, rows, outcomes, profits, times, correct=correct)
        state.apply(*self._plan_settling(settled, time))

    def withdraw(self, ids: Any, *, at: Any = None) -> None:
        """Close accepted cases that were never taken up. No outcome will come, and nothing is learned."""
        state = self._state
        rows = state.portfolio.find(arguments.keys_of(arguments.as_list(ids, "ids")))
        times, time = arguments.times(at, len(rows), state.time)
        state.apply(*self._plan_settling(plan_withdrawals(state.portfolio, rows, times), time))

    def predict_proba(self, cases: Any) -> Floats:
        """The model's P(bad) and P(good) for each case, in shape (n, 2). Changes nothing."""
        state = self._state
        typed, _ = self._terms.read(cases, state.schema, state.habits, deciding=not state.thresholds[1])
        outlook = Outlook(state, self._terms.features(typed.schema), self.seed)
        if state.thresholds[1] or not len(typed):
            typical = outlook.typical_threshold
        else:
            total, count = state.thresholds_with(self._terms.stakes(typed)[2])
            typical = total / count
        with self._threads(len(typed)):
            logit = estimate(state.model, typed.select(outlook.features), typical)
        return np.column_stack([expit(-logit), expit(logit)])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the policy, with its options and all that it has learned, for `onesided.load`."""
        saving.write(path, self._stored_name(), self._values(), self._state, own=self._has_own_model)

    def __copy__(self) -> Self:
        """A copy that shared its state would change with the original."""
        return copy.deepcopy(self)

    @classmethod
    def _stored_name(cls) -> str:
        """With the package but not the module, so that moving a class does not orphan its files."""
        return f"{cls.__module__.partition('.')[0]}.{cls.__name__}"

    @property
    def _has_own_model(self) -> bool:
        return type(self.model) not in _BUILT_IN_MODELS

    def _history(self) -> tuple[dict[str, Kind], dict[str, Style]]:
        """For `read_table(like=...)`."""
        return self._state.schema.kind if self._state.schema else {}, self._state.habits.styles

    def _outlook(self, state: State, *settled: Settled) -> Outlook:
        assert state.schema is not None
        return Outlook(state, self._terms.features(state.schema), self.seed, settled)

    def _arrivals(self, state: State, data: Any, ids: Any, at: Any, prefix: str = "") -> tuple[Arrivals, float]:
        """The cases with their keys, stakes and times, and the policy's time after them."""
        cases, habits = self._terms.read(data, state.schema, state.habits)
        keys: Objects = np.full(len(cases), "", dtype=object)
        if ids is not None:
            keys[:] = arguments.new_keys(
                arguments.as_list(ids, prefix + "ids", len(cases)),
                state.portfolio.row_of,
                inherited=state is not self._state,
            )
        times, time = arguments.times(at, len(cases), state.time, prefix + "at")
        return Arrivals(cases, keys, *self._terms.stakes(cases), times, habits), time

    def _plan_decide(self, data: Any, ids: Any, at: Any) -> tuple[list[Event], Decisions]:
        state = self._state
        given = None if ids is None else arguments.as_list(ids, "ids")
        arrivals, time = self._arrivals(state, data, given, at)
        cases = arrivals.cases
        if given is None:
            arrivals.keys[:] = [f"{arguments.GENERATED}{state.issued + i + 1}" for i in range(len(cases))]
        outlook = Outlook(state, self._terms.features(cases.schema), self.seed, arrivals=arrivals)
        shown = np.array(arrivals.keys if given is None else given, dtype=object)
        incumbent = self._terms.incumbent_accepts(cases) if len(cases) else None
        renewal = self._plan_learning(outlook) if len(cases) and stale(state.model or self._unfitted(), outlook) else []
        latest = renewal[0] if renewal else state
        with self._threads(len(cases)):
            decided = plan_decisions(self.propose, outlook, latest.model, latest.memory, shown, incumbent)
        return [*renewal, *([decided] if len(cases) else []), *state.until(time)], decided.decisions

    def _plan_settling(self, settled: Sequence[Settled], time: float) -> list[Event]:
        learning = self._plan_learning(self._outlook(self._state, *settled)) if settled else []
        return [*settled, *learning, *self._state.until(time)]

    def _plan_learning(self, outlook: Outlook) -> list[Refitted]:
        with self._threads():
            learning = learn(outlook.state.model or self._unfitted(), outlook)
            if learning is None:
                return []
            fitted_on = (outlook.labels, outlook.seen, outlook.features) if learning.fitted else None
            return [Refitted(learning.model, self._recall(learning, outlook), fitted_on)]

    def _threads(self, rows: int | None = None) -> AbstractContextManager[None]:
        """A user's own model keeps its threads, and a single row is too small to get any."""
        return nullcontext() if rows == 1 or self._has_own_model else one_thread()

    def _unfitted(self) -> Model:
        """The model as the policy holds it."""
        return self._held

    def _check_device(self) -> None:
        if self.device not in (None, "cpu") and not isinstance(self._held, TorchModel):
            raise InputError(f"device={self.device!r} needs a PyTorch module as the model; others run on the CPU.")

    def _recall(self, learning: Learning, outlook: Outlook) -> Any:
        """The rule's memory once the model, or what is pending, has changed."""
        return outlook.state.memory


def load(path: str | os.PathLike[str], *, model: Any = None) -> Policy:
    """Open a saved policy. It goes on exactly as it would have, on the same versions and platform.

    Args:
        model: If the policy had your own model, that model, unfitted: the file holds its data but no code.
    """
    name, options, state = saving.read(path, model)
    if name not in _DEFINED:
        raise InputError(f"{path} holds a policy of the class {name}. Import that class before loading it.")
    policy = _DEFINED[name](**options)
    object.__setattr__(policy, "_state", state)
    return policy
