"""A policy's options, applied to cases: which columns count, and what is at stake."""

from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from onesided._base.arrays import Flags, Floats, Integers
from onesided._base.compiled import compiled
from onesided._base.errors import InputError, listed, notify
from onesided.options.groups import Columns, PolicyOptions
from onesided.policies.core.prior import with_prior
from onesided.policies.guards.budget import Purse
from onesided.policies.guards.overruling import Overruling, customer_draws
from onesided.policies.guards.rules import Rules
from onesided.tables.cases import PRIOR, Cases, Schema
from onesided.tables.columns import texts_in
from onesided.tables.formulas import parse
from onesided.tables.habits import Habits
from onesided.tables.intake import intake
from onesided.tables.spelling.labels import find, fold

_LEAST_STAKE = 1e-300


@compiled
def _threshold(gain: Floats, loss: Floats) -> Floats:
    """Bounded, so that a gain or a loss of 0 still gives a finite logit."""
    ratio = np.log(loss + _LEAST_STAKE) - np.log(gain + _LEAST_STAKE)
    bounded: Floats = np.minimum(np.maximum(ratio, -100), 100)
    return bounded


def _days(span: timedelta | None) -> float:
    return span / timedelta(days=1) if span else 0.0


def _check_together(options: PolicyOptions, columns: Columns) -> None:
    if both := [name for name in columns.features if fold(name) in map(fold, (*columns.drop, *columns.protected))]:
        raise InputError(f"Column {listed(both)} is in features, and also in drop or protected.")
    if options.maturity and options.good_after and options.maturity > options.good_after:
        raise InputError("maturity must not be longer than good_after, at which a silent case counts as good.")
    if options.keep_incumbent and not options.incumbent:
        raise InputError("keep_incumbent needs incumbent, today's rule.")
    if options.budget_period and options.budget is None:
        raise InputError("budget_period needs a budget.")


class Terms:
    """Reads cases under one policy's options. It remembers nothing that could change a decision."""

    def __init__(self, options: PolicyOptions, columns: Columns | None = None) -> None:
        """`columns` stand in for those of the options."""
        self.options, self._columns = options, (columns := columns or options)
        self.good_after, self.budget_period = _days(options.good_after), _days(options.budget_period)
        self.maturity = _days(options.maturity) or self.good_after
        """Times are in days, and 0 if not set."""
        self.rules = Rules(options.must_reject, options.must_accept)
        self._amounts = {"gain": options.gain, "loss": options.loss, "exposure": options.exposure}
        self._incumbent = parse(options.incumbent) if options.incumbent else None
        self._guarded = (
            bool(self.rules.formulas or options.budget is not None or options.explore_floor or options.audit_rate)
            or options.keep_incumbent
        )
        self._told: set[str] = set()
        self._noticed = set(map(fold, (*columns.drop, *columns.ignore)))
        self._features: tuple[Schema | None, Schema] = (None, Schema((), ()))
        _check_together(options, columns)

    def read(self, data: Any, schema: Schema | None, habits: Habits, *, deciding: bool = True) -> tuple[Cases, Habits]:
        """Type cases, keeping the columns that the model and the formulas need; the latter only if `deciding`."""
        optional: set[str] = set()
        if schema and (self._columns.protected or not deciding):
            optional = schema.kind.keys() - self.features(schema).kind.keys() - self._prior_columns(schema.names)
            optional -= self.formula_columns(schema.names) if deciding else set()
        given = schema.only(schema.kind.keys() - {PRIOR}) if schema and self._columns.prior else schema
        customers = [self.options.audit_by] if self.options.audit_by else []
        cases, habits = intake(
            data, given, habits, choose=self.needed, on_extra=self._notice_extra, optional=optional, as_text=customers
        )
        return with_prior(cases, self._columns.prior) if self._columns.prior else cases, habits

    def needed(self, names: Sequence[str]) -> set[str]:
        """Those of `names` that are in use. Refuses options that name a column which is not there."""
        for name in (*self._columns.features, *self._columns.drop):
            find(name, names)
        if not (visible := self._visible(names)) and not self._columns.prior:
            raise InputError("The cases have no column for the model to learn from.")
        return self.formula_columns(names).union(visible, (find(name, names) for name in self._columns.protected))

    def formula_columns(self, names: Sequence[str]) -> set[str]:
        """Those of `names` that amounts, rules, the prior and the audit read."""
        formulas = [parse(amount, tuple(names)) for amount in self._amounts.values() if isinstance(amount, str)]
        formulas += [*self.rules.formulas, *([self._incumbent] if self._incumbent else [])]
        columns = {name for formula in formulas for name in formula.columns_among(names)} | self._prior_columns(names)
        return columns | {find(self.options.audit_by, names)} if self.options.audit_by else columns

    def overruling(self, cases: Cases, incumbent: Flags | None, exposure: Floats, seed: int) -> Overruling | None:
        """The guards for these cases; None if there are none."""
        if not self._guarded:
            return None
        by = self.options.audit_by
        draws = customer_draws(texts_in(by, cases.column(by).tolist()), seed) if by else None
        return Overruling(self.options, self.rules.ruling(cases), incumbent, exposure, draws)

    def left(self, purse: Purse) -> float:
        return np.inf if self.options.budget is None else purse.left(self.options.budget)

    def exposures(self, cases: Cases, loss: Floats, rows: Integers | None = None) -> Floats:
        return loss if self.options.exposure is None else self._amount("exposure", cases, rows)

    def prior_name(self, features: Collection[str]) -> str:
        """The prior as the user wrote it, unless a column of the model has that name."""
        return PRIOR if self._columns.prior in features else str(self._columns.prior)

    def stake_columns(self, names: Sequence[str]) -> list[str]:
        """Those of `names` on which a case's break-even depends."""
        formulas = (parse(m, tuple(names)) for m in (self.options.gain, self.options.loss) if isinstance(m, str))
        return list(dict.fromkeys(name for formula in formulas for name in formula.columns_among(names)))

    def require(self, names: Sequence[str], schema: Schema | None) -> None:
        """Refuse cases with these columns, if their cells could not matter."""
        if schema is None:
            self.needed(names)
        else:
            for name in self.features(schema).kind.keys() - {PRIOR} | self.formula_columns(schema.names):
                find(name, names)

    def ignore(self, names: Sequence[str]) -> None:
        """Give no notice if these columns come, and are not needed."""
        self._noticed.update(map(fold, names))

    def features(self, schema: Schema) -> Schema:
        """The columns that the model sees."""
        known = self._features
        if known[0] is not schema:
            visible = schema.only(self._visible(schema.names))
            known = self._features = schema, schema if visible == schema else visible
        return known[1]

    def stakes(self, cases: Cases, rows: Integers | None = None) -> tuple[Floats, Floats, Floats]:
        """Each case's gain, its loss, and the logit of its break-even, which is ln(loss / gain).

        `rows` are the cases' places in their table, for messages, if they are not all of it.
        """
        gain, loss = (self._amount(name, cases, rows) for name in ("gain", "loss"))
        return gain, loss, _threshold(gain, loss)

    def incumbent_accepts(self, cases: Cases) -> Flags | None:
        """What today's rule accepts, if there is one. A case that it leaves undecided is not accepted."""
        return self._incumbent.holds(cases) == 1 if self._incumbent else None

    def notify_once(self, topic: str, message: str) -> None:
        if topic not in self._told:
            notify(message)
            self._told.add(topic)

    def _visible(self, names: Sequence[str]) -> list[str]:
        """A customer's number, and the one column that holds a prior, are shown only if named as features."""
        columns, source = self._columns, self._prior_columns(names)
        unasked = {*(source if len(source) == 1 else ()), *filter(None, [self.options.audit_by])}
        shown = set(map(fold, columns.features)) or set(map(fold, names)) - set(map(fold, unasked))
        shown -= set(map(fold, (*columns.drop, *columns.ignore, *columns.protected)))
        return [name for name in names if fold(name) in shown or name == PRIOR]

    def _prior_columns(self, names: Sequence[str]) -> set[str]:
        prior = self._columns.prior
        sources = set(parse(prior, tuple(names)).columns_among(names)) if prior and names else set()
        if both := [name for name in sources if fold(name) in map(fold, self._columns.protected)]:
            raise InputError(f"The prior uses the protected column {listed(both)}, which must not reach the model.")
        return sources

    def _amount(self, name: str, cases: Cases, rows: Integers | None) -> Floats:
        amount = self._amounts[name]
        if not isinstance(amount, str):
            return np.full(len(cases), amount, dtype=float)
        amounts = parse(amount, cases.names).amounts(cases) if len(cases) else np.empty(0)
        if (wrong := ~(np.isfinite(amounts) & (amounts >= 0))).any():
            found, row = amounts[wrong][0], wrong.argmax() if rows is None else rows[wrong][0]
            raise InputError(
                f"{name} must be an amount of 0 or more, but {amount!r} is "
                f"{'empty' if np.isnan(found) else format(found, 'g')} in row {row + 1}."
            )
        return amounts

    def _notice_extra(self, names: list[str]) -> None:
        if not self._columns.features and (new := [name for name in names if fold(name) not in self._noticed]):
            notify(f"Ignoring the column {listed(new)}, which the first cases did not have.")
            self._noticed.update(map(fold, new))
