"""Which columns a policy keeps, and which of those its model sees."""

from collections.abc import Collection, Sequence
from typing import Any

from onesided.data.cases import PRIOR, Cases, Schema
from onesided.data.formats import ColumnFormats
from onesided.data.formulas import parse
from onesided.data.intake import intake
from onesided.data.maturities import maturity_formula
from onesided.data.prior import with_prior
from onesided.options.groups import ColumnOptions, PolicyOptions
from onesided.parsing.labels import find, fold
from onesided.utils.errors import InputError, listed, notify


class ColumnSelection:
    """Reads cases under one policy's options. It remembers nothing that could change a decision."""

    def __init__(self, options: PolicyOptions, columns: ColumnOptions | None = None) -> None:
        """Use the column options in `columns` if given, and otherwise those in `options`."""
        self._options, self._columns = options, (columns := columns or options)
        self._noticed = set(map(fold, (*columns.drop, *columns.ignore)))
        self._features: tuple[Schema | None, Schema] = (None, Schema((), ()))

    def read(
        self, data: Any, schema: Schema | None, formats: ColumnFormats, *, deciding: bool = True
    ) -> tuple[Cases, ColumnFormats]:
        """Convert `data` to cases with the model's columns. The formulas' columns are required only if `deciding`."""
        optional: set[str] = set()
        if schema and (self._columns.protected or not deciding):
            optional = schema.kind.keys() - self.features(schema).kind.keys() - self._prior_columns(schema.names)
            optional -= self.formula_columns(schema.names) if deciding else set()
        given = schema.only(schema.kind.keys() - {PRIOR}) if schema and self._columns.prior else schema
        customers = [self._options.audit_by] if self._options.audit_by else []
        cases, formats = intake(
            data, given, formats, choose=self.needed, on_extra=self._notice_extra, optional=optional, as_text=customers
        )
        return with_prior(cases, self._columns.prior) if self._columns.prior else cases, formats

    def needed(self, names: Sequence[str]) -> set[str]:
        """Pick the columns in use from `names`, and refuse options that name a column which is not there."""
        for name in (*self._columns.features, *self._columns.drop):
            find(name, names)
        if not (visible := self._visible(names)) and not self._columns.prior:
            raise InputError("The cases have no column for the model to learn from.")
        return self.formula_columns(names).union(visible, (find(name, names) for name in self._columns.protected))

    def features(self, schema: Schema) -> Schema:
        """The columns that the model sees."""
        known = self._features
        if known[0] is not schema:
            visible = schema.only(self._visible(schema.names))
            known = self._features = schema, schema if visible == schema else visible
        return known[1]

    def formula_columns(self, names: Sequence[str]) -> set[str]:
        """Pick from `names` the columns that amounts, rules, the prior and the audit read."""
        options = self._options
        rules = [*options.must_reject.values(), *options.must_accept.values(), *filter(None, [options.incumbent])]
        columns = {*columns_of(names, options.gain, options.loss, options.exposure), *self._prior_columns(names)}
        if maturity := maturity_formula(options.maturity, names):
            columns |= set(columns_of(names, maturity[0]))
        columns |= {name for rule in rules for name in parse(rule).columns_among(names)}
        return columns | {find(options.audit_by, names)} if options.audit_by else columns

    def prior_name(self, features: Collection[str]) -> str:
        """Name the prior for display: as the user wrote it, or `PRIOR` if a feature has that name."""
        return PRIOR if self._columns.prior in features else str(self._columns.prior)

    def require(self, names: Sequence[str], schema: Schema | None) -> None:
        """Raise an error if `names` lacks a column that the model or a formula needs."""
        if schema is None:
            self.needed(names)
        else:
            for name in self.features(schema).kind.keys() - {PRIOR} | self.formula_columns(schema.names):
                find(name, names)

    def ignore(self, names: Sequence[str]) -> None:
        """Suppress the notice that these columns would get for being unexpected."""
        self._noticed.update(map(fold, names))

    def _visible(self, names: Sequence[str]) -> list[str]:
        """List the model's columns. `audit_by` and a prior's sole column are among them only if named as features."""
        columns, source = self._columns, self._prior_columns(names)
        unasked = {*(source if len(source) == 1 else ()), *filter(None, [self._options.audit_by])}
        shown = set(map(fold, columns.features)) or set(map(fold, names)) - set(map(fold, unasked))
        shown -= set(map(fold, (*columns.drop, *columns.ignore, *columns.protected)))
        return [name for name in names if fold(name) in shown or name == PRIOR]

    def _prior_columns(self, names: Sequence[str]) -> set[str]:
        sources = set(columns_of(names, self._columns.prior)) if names else set()
        if both := [name for name in sources if fold(name) in map(fold, self._columns.protected)]:
            raise InputError(f"The prior uses the protected column {listed(both)}, which must not reach the model.")
        return sources

    def _notice_extra(self, names: list[str]) -> None:
        if not self._columns.features and (new := [name for name in names if fold(name) not in self._noticed]):
            notify(f"Ignoring the column {listed(new)}, which the first cases did not have.")
            self.ignore(new)


def columns_of(names: Sequence[str], *amounts: float | str | None) -> list[str]:
    """Pick from `names` the columns that the formulas in `amounts` read."""
    formulas = (parse(amount, tuple(names)) for amount in amounts if isinstance(amount, str))
    return list(dict.fromkeys(name for formula in formulas for name in formula.columns_among(names)))
