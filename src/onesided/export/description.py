"""The scoring description: one version and the policy's rules as data, from which each export is written."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from onesided.data.cases import PRIOR, Cases, Schema
from onesided.data.formats import ColumnFormats
from onesided.data.formulas import Formula, abridged, conditions, parse
from onesided.data.formulas.nodes import AmongCategories, Cell, Node, Number, Text, TextComparison
from onesided.data.units import DAYS_IN, split_unit
from onesided.engine import reasons
from onesided.engine.decisions import ABOVE_MAX_BAD_RATE, BELOW_CUT_OFF
from onesided.engine.view import PolicyView
from onesided.export.scores import Logit, Points
from onesided.export.vocabulary import Vocabulary
from onesided.io.parsing.survey import Kind
from onesided.models.capabilities import has_points, has_scorecard
from onesided.options.groups import PolicyOptions
from onesided.training.payoff import Loans, Payoff
from onesided.training.payoff.repayment import Repayment
from onesided.training.version import ModelVersion
from onesided.utils.errors import InputError, listed

_KINDS_TO_TRY: tuple[Kind, ...] = ("number", "date", "text")


class Rule(NamedTuple):
    """A typed condition, with its text as a decline shows it, and the reason code of such a decline."""

    name: str
    text: str
    condition: Node
    code: str


class StatedStakes(NamedTuple):
    """Each case's gain and loss."""

    gain: Node
    loss: Node


class LoanStakes(NamedTuple):
    """An instalment loan's terms, from which its gain and loss follow as in `Loans`."""

    amount: Node
    fee: Node
    cost_per_loan: Node
    interest: Node
    in_percent: bool
    term: Node
    days_in_unit: float
    cost_of_funds: float
    repayment: Repayment


class Reasons(NamedTuple):
    """The reason codes that do not belong to a rule.

    Attributes:
        columns: For each code of a points scorecard, the columns that share it.
        limit: A code is a reason if its columns' points add up to less than this.
        p_good: The code for being below a cut-off, or in the band of referrals.
        otherwise: The codes of a decline by the model in which no column stands out.
    """

    columns: dict[str, list[str]]
    limit: float
    p_good: str
    otherwise: list[str]


@dataclass(frozen=True, eq=False)
class Description:
    """All that deciding a case takes, when nothing is explored.

    Attributes:
        schema: The policy's columns. One that has had no filled cell is "empty" here, and each formula takes it for
            the kind that the formula needs.
        known_names: Those columns, and the ones that the policy drops or ignores.
        prior: The P(good) from which the score starts, if there is one.
        break_even: The logit from which accepting pays, if that is the same for all cases.
        incumbent: The conditions of today's rule, all of which must hold. It is empty if there is no such rule.
        cut_offs: The logits that a case must reach, by what `settled_by` calls each.
        vocabularies: For each column that is read as text, the categories that matter.
    """

    version: int
    schema: Schema
    known_names: tuple[str, ...]
    formats: ColumnFormats
    score: Points | Logit
    prior: Node | None
    stakes: StatedStakes | LoanStakes
    break_even: float | None
    must_reject: list[Rule]
    must_refer: list[Rule]
    must_accept: list[Rule]
    incumbent: list[Rule]
    keep_incumbent: bool
    refer_band: tuple[float, ...] | None
    cut_offs: dict[str, float]
    reasons: Reasons
    vocabularies: dict[str, Vocabulary]

    @property
    def lowest_logit(self) -> float | None:
        """The highest of the cut-offs and the break-even; None if the break-even differs from case to case."""
        return None if self.break_even is None else max([self.break_even, *self.cut_offs.values()])

    @cached_property
    def kinds_in_formulas(self) -> dict[str, Kind]:
        """The columns that formulas read. One that has had no filled cell has the kind that a formula takes it for."""
        return {node.column: node.kind for node in self.nodes() if isinstance(node, Cell)}

    def nodes(self) -> Iterator[Node]:
        """Yield every node of every formula."""
        rules = [*self.must_reject, *self.must_refer, *self.must_accept, *self.incumbent]
        for tree in (self.prior, *self.stakes, *(rule.condition for rule in rules)):
            if isinstance(tree, Node):
                yield from tree.walk()


def describe(view: PolicyView, version: ModelVersion | None) -> Description:
    """Describe a version under the policy's present rules."""
    schema = view.store.schema
    if not (version and schema and has_scorecard(version.model)):
        raise InputError("Only a fitted scorecard, such as the default model or the points scorecard, can be exported.")
    coded = [name for name in schema.coded if name in version.features.numeric]
    if coded:
        raise InputError(
            f"Version {version.number} reads {listed(coded)} as numbers, and knows nothing of the words that have come "
            "there since. Export a later version."
        )
    protected = view.columns.protected_among(version.features)
    if protected:
        raise InputError(f"Version {version.number} reads {listed(protected)}, which has since become protected.")
    options = view.options
    model = version.model
    codes = reasons.Codes.of_options(options)
    score = Points.of(model, version.features) if has_points(model) else Logit.of(model.scorecard, version.features)
    has_prior = options.prior and PRIOR in version.features.names
    cut_offs = {BELOW_CUT_OFF: view.appetite.cut_off, ABOVE_MAX_BAD_RATE: version.cut_off}

    def rule(name: str, formula: Formula) -> Rule:
        condition = _typed(formula, formula.as_condition, schema)
        return Rule(name, abridged(formula.text), condition, codes.of_rule(name, formula))

    def rules(texts: Mapping[str, str]) -> list[Rule]:
        return [rule(name, parse(text)) for name, text in texts.items()]

    todays = conditions(options.incumbent) if options.incumbent else ()
    description = Description(
        version=version.number,
        schema=schema,
        known_names=(*schema.names, *options.drop, *options.ignore),
        formats=view.store.formats,
        score=score,
        prior=_amount(options.prior, schema) if has_prior else None,
        stakes=_stakes(version.payoff, schema),
        break_even=_break_even(version.payoff, schema),
        must_reject=rules(options.must_reject),
        must_refer=rules(options.must_refer),
        must_accept=rules(options.must_accept),
        incumbent=[rule(abridged(part.text), part) for part in todays],
        keep_incumbent=options.keep_incumbent,
        refer_band=options.refer_band or None,
        cut_offs={settler: logit for settler, logit in cut_offs.items() if logit > -np.inf},
        reasons=_reasons(score, version.payoff, schema, options),
        vocabularies={},
    )
    return replace(description, vocabularies=_vocabularies(description))


def _typed(formula: Formula, tree_in: Callable[[Schema], Node], schema: Schema) -> Node:
    """Type a formula. A column that has had no filled cell is taken for the first kind that the formula allows."""
    for name in formula.columns_among(schema.names):
        for kind in _KINDS_TO_TRY if schema.kind[name] == "empty" else ():
            assumed = replace(schema, kinds=tuple((schema.kind | {name: kind}).values()))
            with suppress(InputError):
                tree_in(assumed)
                schema = assumed
                break
        if schema.kind[name] == "empty":
            raise InputError(
                f"Column {name!r} has had no filled cell, and {abridged(formula.text)!r} reads it as a number and also "
                "as text or a date. Rewrite the formula so that it reads the column in one way."
            )
    return tree_in(schema)


def _amount(option: float | str | None, schema: Schema) -> Node:
    if not isinstance(option, str):
        return Number(float(option or 0))
    formula = parse(option, schema.names)
    return _typed(formula, formula.as_amount, schema)


def _stakes(payoff: Payoff, schema: Schema) -> StatedStakes | LoanStakes:
    if not isinstance(payoff, Loans):
        gain, loss = payoff.formulas
        return StatedStakes(_amount(gain, schema), _amount(loss, schema))
    interest, percent = split_unit(str(payoff.interest), schema.names)
    term, unit = split_unit(str(payoff.term), schema.names)
    return LoanStakes(
        amount=_amount(payoff.amount, schema),
        fee=_amount(payoff.fee, schema),
        cost_per_loan=_amount(payoff.cost_per_loan, schema),
        interest=_amount(interest, schema),
        in_percent=bool(percent),
        term=_amount(term, schema),
        days_in_unit=DAYS_IN[unit or "month"],
        cost_of_funds=payoff.cost_of_funds,
        repayment=payoff.repayment,
    )


def _break_even(payoff: Payoff, schema: Schema) -> float | None:
    if isinstance(payoff, Loans) or any(isinstance(each, str) for each in payoff.formulas):
        return None
    return payoff.thresholds(Cases.blank(schema, 1)).item()


def _reasons(score: Points | Logit, payoff: Payoff, schema: Schema, options: PolicyOptions) -> Reasons:
    codes = reasons.Codes.of_options(options)
    columns = defaultdict[str, list[str]](list)
    limit = -reasons.MIN_EFFECT
    if isinstance(score, Points):
        limit /= score.logit_per_point
        for bins in score.columns:
            columns[codes.of(bins.column)].append(bins.column)
    otherwise = reasons.stake_columns(schema.names, payoff, options) or [reasons.LOW_SCORE.name]
    return Reasons(dict(columns), limit, codes.of(reasons.IN_BAND.name), list(map(codes.of, otherwise)))


def _vocabularies(description: Description) -> dict[str, Vocabulary]:
    schema = description.schema
    named: dict[str, set[str]] = {name: set() for name in schema.names}
    for column, table in description.score.lookups:
        if column in schema.textual:
            named[column].update(value for value in table if isinstance(value, str))
    compared = set[str]()
    for node in description.nodes():
        if isinstance(node, AmongCategories) and isinstance(node.side, Cell):
            named[node.side.column] |= node.keys
        if isinstance(node, TextComparison):
            sides = (node.left, node.right)
            for column in (side.column for side in sides if isinstance(side, Cell)):
                compared.add(column)
                named[column].update(side.value for side in sides if isinstance(side, Text))
    return {
        name: Vocabulary(
            column=name,
            named=frozenset(categories),
            formats=description.formats,
            compared=name in compared,
            coded=name in schema.coded,
            exact=name in schema.exact,
        )
        for name, categories in named.items()
        if schema.kind[name] in ("text", "empty")
    }
