"""Which columns a policy keeps, and which of those its model sees."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

from onesided.data.cases import PRIOR, Cases, Schema
from onesided.data.codes import Codes
from onesided.data.constraints import Constraints
from onesided.data.formats import ColumnFormats
from onesided.data.formulas import parse
from onesided.data.intake import intake
from onesided.data.prior import with_prior
from onesided.data.sample import Sample
from onesided.data.units import split_unit
from onesided.io.parsing.labels import find, fold
from onesided.options.groups import ColumnOptions, PolicyOptions
from onesided.utils.errors import InputError, listed, notify

_UNCONSTRAINED = Constraints()


class Needs(NamedTuple):
    """What a call needs of its cases.

    Attributes:
        features: The columns of the version that scores them; None for those that the options name.
        stakes: The formulas of the payoff, if the cases are to be decided. The rules' columns are then needed too.
    """

    features: Schema | None
    stakes: tuple[float | str | None, ...] | None


class ColumnSelection:
    """Reads cases under one policy's options. It remembers nothing that could change a decision."""

    def __init__(self, options: PolicyOptions, columns: ColumnOptions | None = None) -> None:
        """Use the column options in `columns` if given, and otherwise those in `options`."""
        self._options = options
        columns = columns or options
        self._columns = columns
        self._noticed = set(map(fold, (*columns.drop, *columns.ignore)))
        self._features: tuple[Schema | None, Schema] = (None, Schema((), ()))
        self._optional: tuple[Schema | None, Needs | None, set[str]] = (None, None, set())

    def read(
        self,
        data: Any,
        schema: Schema | None,
        formats: ColumnFormats,
        needs: Needs | None = None,
        seen: Sample | None = None,
        *,
        history: bool = False,
    ) -> tuple[Cases, ColumnFormats]:
        """Convert `data` to cases. A column that is not among the `needs` may be missing, and then reads as empty."""
        given = schema.only(schema.kind.keys() - {PRIOR}) if schema and self._columns.prior else schema
        optional = self.optional(schema, needs) if schema and needs else ()
        customers = [self._options.audit_by] if self._options.audit_by else []
        cases, formats = intake(
            data,
            given,
            formats,
            choose=self.needed,
            on_extra=self._notice_extra,
            optional=optional,
            as_text=customers,
            codes=Codes(seen or Sample(), partial(self._is_amount, schema)),
            history=history,
        )
        return with_prior(cases, self._columns.prior) if self._columns.prior else cases, formats

    def optional(self, schema: Schema, needs: Needs) -> set[str]:
        """The columns of `schema` that a call with these needs can do without."""
        known = self._optional
        if known[0] is not schema or known[1] != needs:
            names = schema.kind.keys() - (needs.features or self.features(schema)).kind.keys()
            names -= {PRIOR, *self._prior_columns(schema.names)}
            names -= self.formula_columns(schema.names, needs.stakes) if needs.stakes else set()
            known = self._optional = schema, needs, names
        return known[2]

    def constraints(self, features: Schema) -> Constraints:
        """Match the options `monotone` and `special` to the model's columns, and refuse what cannot be kept."""
        options = self._options
        if not (features.names and (options.monotone or options.special)):
            return _UNCONSTRAINED

        def column(option: str, name: str) -> str:
            try:
                name = find(name, features.names, "column in the model named")
            except InputError as error:
                raise InputError(f"In {option}: {error}") from None
            if features.kind[name] == "text":
                raise InputError(f"{option} needs a column of numbers, but {name!r} holds text.")
            return name

        monotone = {column("monotone", name): 1 if way == "up" else -1 for name, way in options.monotone.items()}
        read_by_prior = set(map(fold, parse(options.prior, features.names).columns)) if options.prior else set()
        both = [name for name in monotone if fold(name) in read_by_prior]
        if both:
            raise InputError(f"The prior reads {listed(both)}, so the model alone cannot keep P(good) monotone in it.")
        return Constraints(monotone, {column("special", name): codes for name, codes in options.special.items()})

    def needed(self, names: Sequence[str]) -> set[str]:
        """Pick the columns in use from `names`, and refuse options that name a column which is not there."""
        for name in (*self._columns.features, *self._columns.drop):
            find(name, names)
        self.check_reason_codes(names)
        visible = self._visible(names)
        if not visible and not self._columns.prior:
            raise InputError("The cases have no column for the model to learn from.")
        return self.formula_columns(names).union(visible, (find(name, names) for name in self._columns.protected))

    def check_reason_codes(self, names: Sequence[str]) -> None:
        options = self._options
        known = {*map(fold, (*names, *options.must_reject, *options.must_refer, *options.drop, *options.ignore))}
        strange = [name for name in options.reason_codes if fold(name) not in known]
        if strange:
            notify(
                "unknown-reason-codes",
                f"reason_codes names {listed(strange)}, which is neither a column nor a rule.",
                names=strange,
            )

    def features(self, schema: Schema) -> Schema:
        """The columns that the model sees."""
        known = self._features
        if known[0] is not schema:
            visible = schema.only(self._visible(schema.names))
            known = self._features = schema, schema if visible == schema else visible
        return known[1]

    def formula_columns(self, names: Sequence[str], stakes: Sequence[float | str | None] | None = None) -> set[str]:
        """Pick from `names` the columns that amounts, rules, the prior and the audit read."""
        options = self._options
        rules = [*(options.must_reject | options.must_refer | options.must_accept).values()]
        rules += [options.incumbent] if options.incumbent else []
        stakes = stakes or (options.gain, options.loss, options.interest, options.fee, options.cost_per_loan)
        amounts = (*stakes, options.amount, options.trial_amount, options.exposure, options.term, options.maturity)
        columns = {*columns_of(names, *amounts), *self._prior_columns(names)}
        columns |= {name for rule in rules for name in parse(rule).columns_among(names)}
        return columns | {find(options.audit_by, names)} if options.audit_by else columns

    def protected_among(self, features: Schema) -> list[str]:
        protected = set(map(fold, self._columns.protected))
        return [name for name in features.names if fold(name) in protected] if protected else []

    def prior_name(self, features: Collection[str]) -> str:
        """Name the prior for display: as the user wrote it, or `PRIOR` if a feature has that name."""
        return PRIOR if self._columns.prior in features else str(self._columns.prior)

    def require(self, names: Sequence[str], schema: Schema | None, needs: Needs) -> None:
        """Raise an error if `names` lacks a column that the model or a formula needs."""
        if schema is None:
            self.needed(names)
        else:
            for name in schema.kind.keys() - {PRIOR} - self.optional(schema, needs):
                find(name, names)

    def ignore(self, names: Sequence[str]) -> None:
        """Suppress the notice that these columns would get for being unexpected."""
        self._noticed.update(map(fold, names))

    def _is_amount(self, schema: Schema | None, name: str) -> bool:
        """Whether the options reckon with a column's numbers, so that those are no codes."""
        options = self._options
        stakes = (options.gain, options.loss, options.interest, options.fee, options.cost_per_loan, options.amount)
        formulas = (*stakes, options.trial_amount, options.exposure, options.term, options.maturity, options.prior)
        reckoned = columns_of(schema.names, *formulas) if schema else []
        return fold(name) in map(fold, (*reckoned, *options.monotone, *options.special))

    def _visible(self, names: Sequence[str]) -> list[str]:
        """List the model's columns. `audit_by` and a prior's sole column are among them only if named as features."""
        columns = self._columns
        source = self._prior_columns(names)
        unasked = {*(source if len(source) == 1 else ()), *filter(None, [self._options.audit_by])}
        shown = set(map(fold, columns.features)) or set(map(fold, names)) - set(map(fold, unasked))
        shown -= set(map(fold, (*columns.drop, *columns.ignore, *columns.protected)))
        return [name for name in names if fold(name) in shown or name == PRIOR]

    def _prior_columns(self, names: Sequence[str]) -> set[str]:
        sources = set(columns_of(names, self._columns.prior)) if names else set()
        both = [name for name in sources if fold(name) in map(fold, self._columns.protected)]
        if both:
            raise InputError(f"The prior uses the protected column {listed(both)}, which must not reach the model.")
        return sources

    def _notice_extra(self, names: list[str]) -> None:
        if not self._columns.features and (new := [name for name in names if fold(name) not in self._noticed]):
            notify(
                "ignored-columns",
                f"Ignoring the column {listed(new)}, which the first cases did not have.",
                columns=new,
            )
            self.ignore(new)


def columns_of(names: Sequence[str], *amounts: float | str | None) -> list[str]:
    """Pick from `names` the columns that the formulas in `amounts` read."""
    texts = (split_unit(amount, names)[0] for amount in amounts if isinstance(amount, str))
    formulas = (parse(text, tuple(names)) for text in texts)
    return list(dict.fromkeys(name for formula in formulas for name in formula.columns_among(names)))
