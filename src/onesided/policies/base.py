"""The base class, with the methods that every policy has."""

import copy
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import field, replace
from functools import partial
from inspect import isroutine
from typing import Any, ClassVar, Self

import polars as pl

from onesided.data.excluded_columns import excluded_columns
from onesided.data.pairing import require_same_order
from onesided.engine.decisions import Decisions
from onesided.engine.events import Change, Event
from onesided.engine.explanations import Explanations, explain
from onesided.engine.history import PastCases, state_from_history
from onesided.engine.notices import check_shadow
from onesided.engine.outcomes import Report
from onesided.engine.planner import Planner
from onesided.engine.promotion import plan_promotion
from onesided.engine.quick import QuickPath
from onesided.engine.reconfiguring import CHANGEABLE, added_to, plan_options
from onesided.engine.recording import plan_records
from onesided.engine.rule import Block, Proposal, Rule, SingleRule
from onesided.engine.signals import plan_signals
from onesided.engine.versions import (
    candidate,
    candidate_from_points,
    changes_frame,
    logged,
    look_up,
    points_table,
    registered,
    summary,
    versions_frame,
)
from onesided.engine.view import PolicyView
from onesided.export.answers import cases_with_answers
from onesided.export.pmml import document
from onesided.export.sql import query
from onesided.io.parsing.survey import Kind
from onesided.io.parsing.typed import Style
from onesided.models.capabilities import runs_on_a_device
from onesided.models.local import Balls
from onesided.models.named import with_model
from onesided.models.network import Network
from onesided.models.own import wrapped
from onesided.models.protocols import Model
from onesided.models.scorecard.base import BaseScorecard
from onesided.models.scorecard.boosted.model import BoostedScorecard, Scorecard
from onesided.models.scorecard.points import PointsScorecard
from onesided.options import text, whole
from onesided.options.declare import from_options, option_names, option_values
from onesided.options.groups import ColumnOptions, PolicyOptions
from onesided.options.settings import with_settings
from onesided.policies import saving
from onesided.policies.unexplored import explain_unexplored
from onesided.storage import archive
from onesided.training.case_store import CaseStore
from onesided.training.registry import Registry
from onesided.training.trainer import Update
from onesided.utils.arrays import Flags, Floats, Objects
from onesided.utils.errors import InputError, listed, notify, unknown

_BUILT_IN_MODELS = (Balls, BoostedScorecard, Network, PointsScorecard, Scorecard)
_DEFINED: dict[str, type["Policy"]] = {}


class Policy(PolicyOptions, ABC):
    """Decides on cases, and learns from the outcomes of those that it accepted.

    A subclass adds its options as fields, and its rule as `propose`. Options are keyword-only.
    Bad input raises `InputError` and changes nothing. A policy is not safe to share between threads.

    Args:
        gain: What a good case earns: a number, a column's name, or arithmetic on columns.
        loss: What a bad case costs, likewise. Accepting pays where P(good) >= loss / (gain + loss).
        amount: The sum that is lent or paid out. A budget reserves this much.
        interest, term: An instalment loan's yearly rate as a share, and its months. With `amount`, they take the place
            of `gain` and `loss`. docs/money.md has these, `cost_of_funds`, `fee`, `cost_per_loan` and `recovery`.
        cut_off, max_bad_rate: The least P(good) to accept, and the most bad outcomes to expect among accepts.
        features: The columns that the model sees; by default, all of the first cases' columns.
        drop: Columns that the model does not see.
        maturity: The longest that a case can take to turn out bad, if you know it: a time such as "36m", or a formula
            such as "term months". Open cases that have dates count by their age with or without it.
        good_after: The age at which a case with no report is presumed good. It is also the default maturity.
        incumbent: Today's rule, such as "score >= 620". An accept beyond it is marked `explored`.
        prior: Your own model's P(good), as a column or arithmetic on columns. See docs/policies.md.
        budget: The most that explored cases may lose. docs/guards.md has this and the other guards: `budget_period`,
            `budget_pace`, `exposure`, `explore_floor`, `must_reject`, `must_accept`, `must_refer`, `refer_band`,
            `late_reports`, `protected`, `audit_rate` and `audit_by`.
        approval: Keep the active model version until a person promotes another. docs/approval.md has this,
            `monotone`, `special` and `reason_codes`.
        model: The model of P(good), unfitted: one of ours, a scikit-learn classifier, a PyTorch module, or a `Model`.
        device: Where a PyTorch module runs, such as "cuda". By default, on the CPU.
        seed: Fixes every random draw, so that a run can be repeated.
    """

    default_model: ClassVar[Callable[[], Model]] = BoostedScorecard

    model: Any = None
    device: str | None = text("Where a PyTorch module runs.", "DEVICE")
    seed: int = whole(0, "The seed of all random draws.")
    _planner: Planner = field(init=False, repr=False)
    _quick_path: QuickPath = field(init=False, repr=False)

    def __init_subclass__(cls) -> None:
        for name in vars(cls).get("__annotations__", ()):
            if isroutine(getattr(Policy, name, None)):
                raise TypeError(f"{cls.__name__} cannot have an option {name!r}: that is a method of every policy.")
        super().__init_subclass__()
        _DEFINED[_stored_name(cls)] = cls

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model is None:
            if not callable(type(self).default_model):
                raise InputError("default_model must be a model's class, or a function that returns a model.")
            object.__setattr__(self, "model", type(self).default_model())
        own = type(self.model) not in _BUILT_IN_MODELS
        model = self._prepared(wrapped(self.model, self.device) if own else self.model)
        rule = Rule(self.propose, self._remember, self._recall, self._review, self._single)
        object.__setattr__(self, "_planner", Planner(self, rule, model, self.seed, own_model=own))
        object.__setattr__(self, "_quick_path", QuickPath(self._planner))

    @classmethod
    def name(cls) -> str:
        """The name in results and on the command line: the class's, in kebab case."""
        return re.sub("(?<=[a-z0-9])(?=[A-Z])", "-", cls.__name__).lower()

    @classmethod
    def from_settings(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """Build a policy from a settings file, ignoring the columns that a backtest would hide. Keywords override."""
        settings = with_settings(path, options)
        named = settings.get("policy", cls.name())
        if cls.name() not in (names := [named] if isinstance(named, str) else named):
            notify(
                "other-policy", f"{path} is for the policy {listed(names)}, and not for {cls.name()!r}.", policies=names
            )
        settings = with_model(settings)
        own = {name: value for name, value in settings.items() if name in option_names(cls) or name in options}
        own["ignore"] = [*from_options(ColumnOptions, settings).ignore, *sorted(excluded_columns(settings))]
        return cls(**own)

    @abstractmethod
    def propose(self, block: Block) -> Proposal:
        """Apply the policy's rule to a block of cases. This must change nothing."""

    def fit(
        self,
        cases: Any,
        good: Any,
        *,
        profit: Any = None,
        rejected: Any = None,
        ids: Any = None,
        at: Any = None,
        known_at: Any = None,
        pending: Any = None,
        pending_ids: Any = None,
        pending_at: Any = None,
        weights: Any = None,
        pending_weights: Any = None,
        signals: Any = None,
        signal_ids: Any = None,
        signal_at: Any = None,
    ) -> Self:
        """Start afresh from a history.

        Args:
            cases: Past accepted cases whose outcome is known.
            good: Their outcomes, as booleans or 0 and 1.
            profit: What each really earned, with None where that is unknown. A loan's is its cash less its amount.
            rejected: Past rejected cases.
            ids: The ids of `cases`; needed only to correct their outcomes later.
            at: When `cases` were accepted: one time, or one each.
            known_at: When their outcomes became known, with None where that is unknown.
            pending: Past accepted cases that are still open.
            pending_ids: Their ids, under which their outcomes will come. Required with `pending`.
            pending_at: When they were accepted.
            weights, pending_weights: If the history is a sample, how many cases each row stands for.
            signals: Past early signals on those cases, as for `signal`, with their `signal_ids` and `signal_at`.
        """
        require_same_order(cases=cases, good=good, profit=profit, ids=ids, at=at, known_at=known_at, weights=weights)
        require_same_order(
            pending=pending, pending_ids=pending_ids, pending_at=pending_at, pending_weights=pending_weights
        )
        require_same_order(signals=signals, signal_ids=signal_ids, signal_at=signal_at)
        still_open = PastCases([] if pending is None else pending, pending_ids, pending_at, pending_weights)
        finished = PastCases(cases, ids, at, weights)
        rejected = [] if rejected is None else rejected
        state = state_from_history(
            self._planner, finished, good, known_at, profit, still_open, rejected, (signal_ids, signals, signal_at)
        )
        if self.budget is not None and (self._planner.state.account.held or self._planner.state.account.lost):
            notify(
                "budget-reset",
                "fit starts afresh, so the budget is whole again: earlier explored cases no longer count against it.",
            )
        self._planner.state = state
        return self

    def decide(self, cases: Any, *, ids: Any = None, at: Any = None, shadow: bool = False) -> Decisions:
        """Accept or reject each case. Accepted cases stay pending until `observe` or `withdraw`.

        Args:
            cases: A polars or pandas frame, a 2-D array, a list of dicts, one dict, or a file's path.
            ids: A string or an integer per case. By default they are generated.
            at: When the decisions are made: one time, or one per case.
            shadow: Only say what the policy would do. Nothing is reserved, becomes pending, or changes.
        """
        if type(cases) is dict and not shadow:
            return self._quick_path.decide(cases, ids, at)
        require_same_order(cases=cases, ids=ids, at=at)
        events, decisions = self._planner.decide(cases, ids, at, shadow=shadow)
        if shadow:
            check_shadow(self, self._planner.state.account, self._planner.notices)
        else:
            self._planner.state.apply(*events)
        return decisions

    def record(
        self,
        cases: Any,
        accept: Any,
        *,
        ids: Any = None,
        at: Any = None,
        p_accept: Any = None,
        amount: Any = None,
        by: Any = None,
        reason: Any = None,
    ) -> Objects:
        """Take in decisions that were made elsewhere, and return their ids. They spend no budget.

        Accepts become pending, and teach the model once their outcomes come. With the id of a case that the policy
        decided, this is an override: a rejection can then take an outcome, and an accept is withdrawn or resized.

        Args:
            accept: What was decided, as booleans or 0 and 1.
            p_accept: The chance that each case had of being accepted, if known.
            amount: What each is lent, for a counter-offer. With None it is lent its request, or keeps its offer.
            by, reason: Who decided, and why. Only a `Desk` keeps these.
        """
        require_same_order(cases=cases, accept=accept, ids=ids, at=at, p_accept=p_accept, amount=amount)
        recorded = plan_records(self._planner, cases, accept, ids, at, p_accept, amount)
        if by is not None or reason is not None:
            notify("no-ledger", "A policy has no ledger, so it does not keep by and reason. A Desk keeps them.")
        self._planner.state.apply(*recorded.events)
        return recorded.ids

    def configure(self, *, by: str | None = None, note: str | None = None, **guards: Any) -> None:
        """Change options such as `incumbent`, `budget` and the rules. All that has been learned stays.

        Rules are added to those in force, and replace only one of the same name. `{"name": None}` removes one, and
        `None` all of that kind. So it is with `monotone`, `special` and `reason_codes`. `protected` grows too.

        A lowered budget may be overdrawn by what is pending. `budget=0` pauses exploring. A change of the columns,
        the stakes, the maturity or the constraints trains a new version, which under approval waits as a candidate.

        Args:
            by, note: Who makes the change, and why. `changes` lists them.
        """
        planner = self._planner
        events, retrain = planned_options(self, logged(planner.state.time, by, note, **added_to(self, guards)))
        set_options(self, events)
        planner.state.apply(*events)
        if retrain:
            planner.state.apply(*planner.adopt(candidate(planner, allow_blank=True), asked_for=True))

    def train(self, *, points: Any = None) -> int:
        """Fit a new version on all that is known, and return its number. Under approval it waits to be promoted.

        Args:
            points: An edited `points_table`, or its file, to make the version from. Points that it leaves empty are
                fitted.
        """
        planner = self._planner
        if points is None:
            planner.state.apply(*planner.adopt(candidate(planner), asked_for=True))
        else:
            planner.state.apply(registered(planner, candidate_from_points(planner, points)))
        return planner.state.last_number

    def promote(self, version: int, *, by: str | None = None, note: str | None = None, force: bool = False) -> None:
        """Make a version the active one. It may be an earlier one, so this is also the way back.

        Args:
            by, note: Who approves it, and why.
            force: Promote it even if it is far off the outcomes. That needs a note.
        """
        planner = self._planner
        chosen = look_up(self._planner, version)
        change = logged(planner.state.time, by, note, version=chosen.number)
        planner.state.apply(*plan_promotion(planner, chosen, change, force=force))

    def versions(self) -> pl.DataFrame:
        """A row per model version: whether it is `active`, when and on what it was trained, and who promoted it."""
        state = self._planner.state
        return versions_frame(map(summary, state.registry.records.values()), state.version, state.changes)

    def changes(self) -> pl.DataFrame:
        """The change log: a row for each option that `configure` set and each promotion, with when, who and why."""
        return changes_frame(self._planner.state.changes)

    def points_table(self, version: int | None = None) -> pl.DataFrame:
        """The bins of a `PointsScorecard` with their points and figures, in the active version or in another."""
        return points_table(self._planner.state.version if version is None else look_up(self._planner, version))

    def to_sql(self, dialect: str, table: str | Sequence[str] = "applications", *, version: int | None = None) -> str:
        """One SELECT that adds `p_good` and the decision to a table of cases. It never explores. See docs/sql.md.

        Args:
            dialect: "sqlite", "postgresql" or "duckdb".
            table: Its name, perhaps after its schema and a dot; or a list of those parts.
            version: By default, the active one.
        """
        chosen = self._planner.state.version if version is None else look_up(self._planner, version)
        return query.to_sql(view_of(self), chosen, dialect, table)

    def to_pmml(self, *, version: int | None = None) -> str:
        """A `PointsScorecard` as a PMML 4.4 document, with reason codes. A notice names the rules that it leaves out.

        Args:
            version: By default, the active one.
        """
        chosen = self._planner.state.version if version is None else look_up(self._planner, version)
        return document.to_pmml(view_of(self), chosen)

    def to_test_cases(self, export: str = "sql", *, version: int | None = None) -> pl.DataFrame:
        """Made-up cases with the answers that an export must give, in columns whose names start with `answer_`.

        Args:
            export: "sql" or "pmml".
            version: By default, the active one.
        """
        chosen = self._planner.state.version if version is None else look_up(self._planner, version)
        return cases_with_answers(view_of(self), chosen, export, partial(explain_unexplored, self._planner, chosen))

    def explain(self, cases: Any, decisions: Decisions | None = None) -> Explanations:
        """Return each column's part in each case's score, and the reasons for rejections. Changes nothing.

        Args:
            decisions: What `decide` returned for these cases; each is explained by the version that made it. By
                default, what it would return now.
        """
        return explain(self._planner, cases, decisions, partial(look_up, self._planner))

    @property
    def budget_left(self) -> float | None:
        """What further explored cases may reserve, as of the policy's time; None if there is no budget."""
        return None if self.budget is None else self._planner.state.account.left(self.budget)

    def observe(
        self,
        ids: Any,
        good: Any,
        *,
        profit: Any = None,
        correct: bool = False,
        at: Any = None,
        as_of: Any = None,
        pending_ids: Any = None,
        withdraw_missing: bool = False,
    ) -> None:
        """Learn the outcomes of accepted cases: late, in any order, and a few at a time.

        A report also says that the other cases were still open at its latest time. They age only up to then.

        Args:
            ids: The cases' ids.
            good: Their outcomes, as booleans or 0 and 1. One that is known already is ignored.
            profit: What each really earned.
            correct: Replace outcomes that conflict with these, instead of refusing.
            at: When the outcomes became known: one time, or one per case, with None where that is unknown.
            as_of: When the report was drawn, if that is later than its outcomes.
            pending_ids: If the report is the whole book, the cases that it lists as open. Any others stop ageing.
            withdraw_missing: Withdraw the open cases that `pending_ids` leaves out, as never taken up.
        """
        require_same_order(ids=ids, good=good, profit=profit, at=at)
        report = Report(ids, good, profit, correct, at, as_of, pending_ids, withdraw_missing)
        state = self._planner.state
        state.apply(*self._planner.observe(report.read(state.time)))

    def signal(self, ids: Any, signals: Any, *, at: Any = None) -> None:
        """Take early signals on open cases, such as a missed payment. They sharpen what those cases teach the model.

        A signal is never an outcome, never enters the decision on its own case, and frees no budget.

        Args:
            ids: The cases' ids.
            signals: A row per id, in any form that `decide` takes, with any columns.
            at: When the signals were known: one time, or one per row.
        """
        require_same_order(ids=ids, signals=signals, at=at)
        planner = self._planner
        planner.state.apply(*plan_signals(planner, ids, signals, at))
        if planner.state.weights:
            planner.state.apply(*planner.learn([], planner.state.time))

    def withdraw(self, ids: Any, *, at: Any = None) -> None:
        """Close accepted cases that were never taken up. No outcome will come, and nothing is learned."""
        require_same_order(ids=ids, at=at)
        self._planner.state.apply(*self._planner.withdraw(ids, at))

    def predict_proba(self, cases: Any, *, version: int | None = None, horizon: Any = None) -> Floats:
        """P(bad) and P(good) for each case, in shape (n, 2), by the active version or by another. Changes nothing.

        Args:
            horizon: A time such as "24m". The first column is then the chance of having turned bad by that age.
        """
        chosen = None if version is None else look_up(self._planner, version)
        return self._planner.probabilities(cases, chosen, horizon)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the policy, with its options and all that it has learned, for `onesided.load`."""
        archive.write(path, packed(self), **saving.FORMAT)

    def __copy__(self) -> Self:
        """Make a deep copy, since a copy that shared its state would change with the original."""
        return copy.deepcopy(self)

    def __onesided_columns__(self) -> tuple[dict[str, Kind], dict[str, Style]]:
        """The kind and the style of each column so far, for `read_table(like=...)`."""
        store = self._planner.store
        return store.schema.kind if store.schema else {}, store.formats.styles | self._planner.reader.units_expected()

    # The built-in policies override the hooks below. `Rule` describes the last four.

    def _prepared(self, model: Model) -> Model:
        """Check the unfitted model, and return it in the form in which the rule needs it."""
        if self.device not in (None, "cpu") and not runs_on_a_device(model):
            raise InputError(f"device={self.device!r} needs a PyTorch module as the model; others run on the CPU.")
        return model

    def _recall(self, memory: Any, update: Update) -> Any:
        return memory

    def _review(self, decisions: Decisions, store: CaseStore) -> None:
        return

    def _single(self, memory: Any, model: BaseScorecard) -> SingleRule | None:
        return None

    def _remember(self, block: Block, accept: Flags) -> Any:
        remember = self.propose(block).remember
        return remember(accept) if remember else block.memory


def load(path: str | os.PathLike[str], *, model: Any = None) -> Policy:
    """Open a saved policy. It goes on exactly as it would have, on the same versions and platform.

    Args:
        model: If the policy had your own model, that model, unfitted: the file holds its data but no code.
    """
    return restored(archive.read(path, **saving.FORMAT), path, model)


def restored(value: Any, path: object, model: Any = None, *, registry: Registry | None = None) -> Policy:
    """Rebuild a policy from its `packed` value, by default with its own registry. Messages call the source `path`."""
    name, options, saved = saving.unpacked(value, path, model)
    if name not in _DEFINED:
        raise InputError(f"{path} holds a policy of the class {name}. Import that class before loading it.")
    policy = _DEFINED[name](**options)
    planner = planner_of(policy)
    planner.state = saving.state_of(saved, planner.trainer.unfitted, registry or Registry(*saved.registry), path)
    return policy


def packed(policy: Policy, *, registry: Registry | None = None) -> dict[str, Any]:
    """Turn a policy into a value that the archive can store, by default with the model versions of its own registry."""
    planner = planner_of(policy)
    state = planner.state
    name = _stored_name(type(policy))
    return saving.packed(name, option_values(policy), state, registry or state.registry, own_model=planner.own_model)


def view_of(policy: Policy) -> PolicyView:
    """Return a read-only view of a policy. This is not a method, so that it takes no name from users' subclasses."""
    return PolicyView(planner_of(policy))


def planner_of(policy: Policy) -> Planner:
    """Return a policy's planner, for code that plans its events. All other code takes `view_of`."""
    return policy._planner  # noqa: SLF001


def planned_options(policy: Policy, change: Change) -> tuple[list[Event], bool]:
    """Check a change of options. Returns its events, and whether it calls for a new version. Changes nothing."""
    for name in change.values.keys() - set(CHANGEABLE):
        if name in option_names(policy):
            raise InputError(f"{name} cannot be changed. That needs a new policy.")
        raise unknown("guard", name, CHANGEABLE)
    new = replace(policy, **change.values)
    change = replace(change, values={name: getattr(new, name) for name in change.values})
    events, retrain = plan_options(planner_of(policy), planner_of(new), change.values)
    return [change, *events], retrain


def set_options(policy: Policy, events: Iterable[Any]) -> None:
    """Put into force the options that these events set. Applying the events is left to the caller."""
    for event in events:
        if isinstance(event, Change) and "version" not in event.values:
            for name, value in event.values.items():
                object.__setattr__(policy, name, value)
            planner_of(policy).take_options(policy)


def _stored_name(cls: type) -> str:
    """Return "package.Class". The module is left out, so that moving a class does not orphan its saved files."""
    return f"{cls.__module__.partition('.')[0]}.{cls.__name__}"
