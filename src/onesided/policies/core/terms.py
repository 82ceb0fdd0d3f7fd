"""A policy's options, applied to cases: which columns count, and what is at stake."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from onesided._base.arrays import Flags, Floats, Integers
from onesided._base.compiled import compiled
from onesided._base.errors import InputError, listed, notify
from onesided.options.groups import Columns, PolicyOptions
from onesided.tables.cases import Cases, Schema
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


class Terms:
    """Reads cases under one policy's options. It remembers nothing that could change a decision."""

    def __init__(self, options: PolicyOptions, columns: Columns | None = None) -> None:
        """`columns` stand in for those of the options."""
        columns = columns or options
        self.good_after = options.good_after / timedelta(days=1) if options.good_after else 0.0
        self.maturity = options.maturity / timedelta(days=1) if options.maturity else self.good_after
        """Both in days, and 0 if not set."""
        if self.maturity > self.good_after > 0:
            raise InputError("maturity must not be longer than good_after, at which a silent case counts as good.")
        self._told: set[str] = set()
        self._amounts = {"gain": options.gain, "loss": options.loss}
        self._columns = columns
        self._incumbent = parse(options.incumbent) if options.incumbent else None
        self._noticed = set(map(fold, columns.drop))
        self._features: tuple[Schema | None, Schema] = (None, Schema((), ()))
        if both := set(columns.features) & set(columns.drop):
            raise InputError(f"Column {listed(sorted(both))} is in both features and drop.")

    def read(self, data: Any, schema: Schema | None, habits: Habits, *, deciding: bool = True) -> tuple[Cases, Habits]:
        """Type cases, keeping the columns that the model and the formulas need; the latter only if `deciding`."""
        optional = () if deciding or not schema else schema.kind.keys() - self.features(schema).kind.keys()
        return intake(data, schema, habits, choose=self.needed, on_extra=self._notice_extra, optional=optional)

    def needed(self, names: Sequence[str]) -> set[str]:
        """Those of `names` that are in use. Refuses options that name a column which is not there."""
        for name in (*self._columns.features, *self._columns.drop):
            find(name, names)
        if not (visible := self._visible(names)):
            raise InputError("The cases have no column for the model to learn from.")
        return self.formula_columns(names).union(visible)

    def formula_columns(self, names: Sequence[str]) -> set[str]:
        """Those of `names` that amounts and rules read."""
        formulas = [parse(amount, tuple(names)) for amount in self._amounts.values() if isinstance(amount, str)]
        formulas += [self._incumbent] if self._incumbent else []
        return {name for formula in formulas for name in formula.columns_among(names)}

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
        gain, loss = (self._amount(name, cases, rows) for name in self._amounts)
        return gain, loss, _threshold(gain, loss)

    def incumbent_accepts(self, cases: Cases) -> Flags | None:
        """What today's rule accepts, if there is one. A case that it leaves undecided is not accepted."""
        return self._incumbent.holds(cases) == 1 if self._incumbent else None

    def notify_once(self, topic: str, message: str) -> None:
        if topic not in self._told:
            notify(message)
            self._told.add(topic)

    def _visible(self, names: Sequence[str]) -> list[str]:
        shown = set(map(fold, self._columns.features or names)) - set(map(fold, self._columns.drop))
        return [name for name in names if fold(name) in shown]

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
