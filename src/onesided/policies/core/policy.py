"""The verbs that every policy has."""

import copy
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import field, replace
from inspect import isroutine
from typing import Any, ClassVar, Self

import numpy as np

from onesided._base import archive
from onesided._base.arrays import Flags, Floats, Objects
from onesided._base.errors import InputError, listed, notify, unknown
from onesided.models.local import Balls
from onesided.models.network import Network
from onesided.models.own import TorchModel, held
from onesided.models.protocols import Model
from onesided.models.scorecard import Scorecard
from onesided.options import text, whole
from onesided.options.groups import Columns, Guards, PolicyOptions
from onesided.options.settings import with_settings
from onesided.policies.core import saving
from onesided.policies.core.ageing import Weighing
from onesided.policies.core.decisions import Decisions
from onesided.policies.core.explaining import Explanations
from onesided.policies.core.hiding import hidden_by
from onesided.policies.core.learning import Learning
from onesided.policies.core.outlook import Outlook
from onesided.policies.core.planning import Planner
from onesided.policies.core.rule import Block, Proposal
from onesided.policies.core.state import State
from onesided.policies.core.terms import Terms
from onesided.tables.cases import Kind
from onesided.tables.spelling.typed import Style

_BUILT_IN_MODELS = (Balls, Network, Scorecard)
_DEFINED: dict[str, type["Policy"]] = {}


class Policy(PolicyOptions, ABC):
    """Decides on cases, and learns from the outcomes of those that it accepted.

    A subclass adds its options as fields, and its rule as `propose`. Options are keyword-only.
    Bad input raises `InputError` and changes nothing. A policy is not safe to share between threads.

    Args:
        gain: What a good case earns: a number, a column's name, or arithmetic on columns.
        loss: What a bad case costs, likewise. Accepting pays where P(good) >= loss / (gain + loss).
        features: The columns that the model sees; by default, all of the first cases' columns.
        drop: Columns that the model does not see.
        maturity: How long a case can take to turn out bad. If it is given, open cases count by their age.
        good_after: The age at which a case with no report is presumed good. It is also the default maturity.
        incumbent: Today's rule, such as "score >= 620". An accept beyond it is marked `explored`.
        prior: Your own model's P(good), as a column or arithmetic on columns. See docs/existing-model.md.
        budget: The most that explored cases may lose. docs/guards.md has this and the other guards: `budget_period`,
            `exposure`, `explore_floor`, `must_reject`, `must_accept`, `protected`, `audit_rate` and `audit_by`.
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
    _planner: Planner = field(init=False, repr=False)

    def __init_subclass__(cls) -> None:
        for name in vars(cls).get("__annotations__", ()):
            if isroutine(getattr(Policy, name, None)):
                raise TypeError(f"{cls.__name__} cannot have an option {name!r}: that is a method of every policy.")
        super().__init_subclass__()
        _DEFINED[cls._stored_name()] = cls

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model is None:
            if not callable(type(self).default_model):
                raise InputError("default_model must be a model's class, or a function that returns a model.")
            object.__setattr__(self, "model", type(self).default_model())
        object.__setattr__(self, "_held", held(self.model, self.device) if self._has_own_model else self.model)
        self._check_device()
        terms = Terms(self)
        planner = Planner(
            terms, self.seed, self._unfitted(), self._has_own_model, self._recall, self.propose, self._remember
        )
        object.__setattr__(self, "_planner", planner)
        self._state.weighing = Weighing() if terms.maturity else None

    @classmethod
    def name(cls) -> str:
        """The name in results and on the command line: the class's, in kebab case."""
        return re.sub("(?<=[a-z0-9])(?=[A-Z])", "-", cls.__name__).lower()

    @classmethod
    def from_settings(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """The policy of a settings file. It ignores the columns that a backtest would hide. Keywords override."""
        settings = with_settings(path, options)
        named = settings.get("policy", cls.name())
        if cls.name() not in (names := [named] if isinstance(named, str) else named):
            notify(f"{path} is for the policy {listed(names)}, and not for {cls.name()!r}.")
        own = {name: value for name, value in settings.items() if name in cls._names() or name in options}
        own["ignore"] = [*Columns._among(settings).ignore, *sorted(hidden_by(settings))]
        return cls(**own)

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
        known_at: Any = None,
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
            known_at: When their outcomes became known.
            pending: Past accepted cases that are still open.
            pending_ids: Their ids, under which their outcomes will come. Required with `pending`.
            pending_at: When they were accepted.
        """
        still_open = ([] if pending is None else pending, pending_ids, pending_at)
        rejected = [] if rejected is None else rejected
        state = self._planner.fit(self._state.issued, (cases, ids, at), good, known_at, still_open, rejected)
        if self.budget is not None and (self._state.purse.held or self._state.purse.lost):
            notify(
                "fit starts afresh, so the budget is whole again: earlier explored cases no longer count against it."
            )
        object.__setattr__(self, "_state", state)
        return self

    def decide(self, cases: Any, *, ids: Any = None, at: Any = None, shadow: bool = False) -> Decisions:
        """Accept or reject each case. Accepted cases stay pending until `observe` or `withdraw`.

        Args:
            cases: A polars or pandas frame, a 2-D array, a list of dicts, one dict, or a file's path.
            ids: A string or an integer per case. By default they are generated.
            at: When the decisions are made: one time, or one per case.
            shadow: Only say what the policy would do. Nothing is reserved, becomes pending, or changes.
        """
        events, decisions = self._planner.decide(self._state, cases, ids, at, shadow)
        if not shadow:
            self._review(decisions)
            self._state.apply(*events)
        return decisions

    def record(self, cases: Any, accept: Any, *, ids: Any = None, at: Any = None, p_accept: Any = None) -> Objects:
        """Take in decisions that were made elsewhere, and return their ids. They spend no budget.

        Accepts become pending, and teach the model once their outcomes come. With the id of a case that the policy
        decided, this is an override: a rejection can then take an outcome, and an accept is withdrawn.

        Args:
            accept: What was decided, as booleans or 0 and 1.
            p_accept: The chance that each case had of being accepted, if known.
        """
        events, shown = self._planner.record(self._state, cases, accept, ids, at, p_accept)
        self._state.apply(*events)
        return shown

    def configure(self, **guards: Any) -> None:
        """Change `incumbent`, `budget`, the rules or another of the guards. All that has been learned stays.

        A lowered budget may be overdrawn by what is pending. `budget=0` pauses exploring.
        """
        self._adopt(self._configured(guards))

    def explain(self, cases: Any, decisions: Decisions | None = None) -> Explanations:
        """Each column's part in each case's score, and the reasons for rejections. Changes nothing.

        Args:
            decisions: What `decide` returned for these cases. By default, what it would return now.
        """
        return self._planner.explain(self._state, cases, decisions)

    @property
    def budget_left(self) -> float | None:
        """What further explored cases may reserve, as of the policy's time; None if there is no budget."""
        return None if self.budget is None else self._state.purse.left(self.budget)

    def observe(self, ids: Any, good: Any, *, profit: Any = None, correct: bool = False, at: Any = None) -> None:
        """Learn the outcomes of accepted cases: late, in any order, and a few at a time.

        Args:
            ids: The cases' ids.
            good: Their outcomes, as booleans or 0 and 1. One that is known already is ignored.
            profit: What each really earned.
            correct: Replace outcomes that conflict with these, instead of refusing.
            at: When the outcomes became known: one time, or one per case.
        """
        self._state.apply(*self._planner.observe(self._state, ids, good, profit, correct, at))

    def withdraw(self, ids: Any, *, at: Any = None) -> None:
        """Close accepted cases that were never taken up. No outcome will come, and nothing is learned."""
        self._state.apply(*self._planner.withdraw(self._state, ids, at))

    def predict_proba(self, cases: Any) -> Floats:
        """The model's P(bad) and P(good) for each case, in shape (n, 2). Changes nothing."""
        return self._planner.probabilities(self._state, cases)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the policy, with its options and all that it has learned, for `onesided.load`."""
        archive.write(path, self._saved(), **saving.FORMAT)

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

    def _saved(self) -> dict[str, Any]:
        return saving.saved(self._stored_name(), self._values(), self._state, own=self._has_own_model)

    def _configured(self, guards: Mapping[str, Any]) -> Self:
        """A policy like this one, but with no state and with these guards, checked against the cases so far."""
        for name in guards.keys() - Guards._names():
            raise unknown("guard", name, Guards._names())
        changed = self._among(self._values() | dict(guards))
        changed._planner.check_succession(self._state, self._planner.terms)
        return changed

    def _adopt(self, other: Self) -> None:
        if other.budget_period != self.budget_period:  # What has been lost stays lost in the first new period.
            purse = replace(self._state.purse.at(self._state.time, self._planner.terms.budget_period), since=np.nan)
            self._state.apply(purse.at(self._state.time, other._planner.terms.budget_period))
        for name in Guards._names():
            object.__setattr__(self, name, getattr(other, name))
        object.__setattr__(self, "_planner", replace(self._planner, terms=other._planner.terms))

    def _history(self) -> tuple[dict[str, Kind], dict[str, Style]]:
        """For `read_table(like=...)`."""
        return self._state.schema.kind if self._state.schema else {}, self._state.habits.styles

    def _review(self, decisions: Decisions) -> None:
        """A rule's chance to give a notice on a call's decisions, before they take effect."""

    def _unfitted(self) -> Model:
        """The model as the policy holds it."""
        return self._held

    def _check_device(self) -> None:
        if self.device not in (None, "cpu") and not isinstance(self._held, TorchModel):
            raise InputError(f"device={self.device!r} needs a PyTorch module as the model; others run on the CPU.")

    def _remember(self, block: Block, accept: Flags) -> Any:
        """The rule's memory once cases that it did not decide have been accepted."""
        remember = self.propose(block).remember
        return remember(accept) if remember else block.memory

    def _recall(self, learning: Learning, outlook: Outlook) -> Any:
        """The rule's memory once the model, or what is pending, has changed."""
        return outlook.state.memory


def load(path: str | os.PathLike[str], *, model: Any = None) -> Policy:
    """Open a saved policy. It goes on exactly as it would have, on the same versions and platform.

    Args:
        model: If the policy had your own model, that model, unfitted: the file holds its data but no code.
    """
    return restored(archive.read(path, **saving.FORMAT), path, model)


def restored(saved: dict[str, Any], path: object, model: Any = None) -> Policy:
    """`path` names the source in messages."""
    name, options, state = saving.parts_of(saved, path, model)
    if name not in _DEFINED:
        raise InputError(f"{path} holds a policy of the class {name}. Import that class before loading it.")
    policy = _DEFINED[name](**options)
    object.__setattr__(policy, "_state", state)
    return policy
