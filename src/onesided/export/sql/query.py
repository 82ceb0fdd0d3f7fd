"""The whole query: the scores, the decision that follows from them and the rules, and a scorecard's reason codes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np

from onesided.data.cases import PRIOR, Cases
from onesided.data.formulas import conditions, parse
from onesided.data.prior import MIN_PROBABILITY
from onesided.engine import reasons
from onesided.engine.appetite import Appetite
from onesided.engine.decisions import ABOVE_MAX_BAD_RATE, BELOW_CUT_OFF
from onesided.engine.hard_rules import UNDECIDED
from onesided.engine.view import PolicyView
from onesided.export.sql import scores, stakes
from onesided.export.sql.formulas import amount, condition
from onesided.export.sql.writing import Step, Table, case, expit, name, number, text, total
from onesided.io.parsing.labels import fold
from onesided.models.capabilities import has_points, has_scorecard
from onesided.options.groups import PolicyOptions
from onesided.training.version import ModelVersion
from onesided.utils.errors import InputError, listed

_REASON_CODES = [f"reason_code_{k + 1}" for k in range(reasons.MAX_REASONS)]


def to_sql(view: PolicyView, version: ModelVersion | None, dialect: str, table: str | Sequence[str]) -> str:
    """Write the query for a version, under the policy's present rules. docs/sql.md describes it."""
    if not (version and view.store.schema and has_scorecard(version.model)):
        raise InputError("Only a fitted scorecard, such as the default model or the points scorecard, can become SQL.")
    coded = [name for name in view.store.schema.coded if name in version.features.numeric]
    if coded:
        raise InputError(
            f"Version {version.number} reads {listed(coded)} as numbers, and knows nothing of the words that have come "
            "there since. Export a later version."
        )
    parts = table.split(".") if isinstance(table, str) else table
    if not (isinstance(parts, list | tuple) and parts and all(part and isinstance(part, str) for part in parts)):
        raise InputError(f"table must be a name, such as applications or risk.applications, not {table!r}.")
    dialect = str(dialect).lower()
    theirs = Table("postgresql" if dialect == "postgres" else dialect, view.store.schema, view.store.formats.spellings)
    query = _Query(view.options, view.appetite, version, theirs)
    return theirs.query(".".join(map(name, parts)), query.steps(), query.outputs())


@dataclass(frozen=True, eq=False)
class _Query:
    options: PolicyOptions
    appetite: Appetite
    version: ModelVersion
    table: Table

    @cached_property
    def points(self) -> dict[str, str]:
        """For a points scorecard, each column's points, by the column's name."""
        model = self.version.model
        return scores.points(model, self.table) if has_points(model) else {}

    def outputs(self) -> dict[str, str]:
        """The name under which the user gets each result. It is not that of a column which the policy knows of."""
        results = {result: result for result in ("p_good", "accept", "referred", "settled_by", "version")}
        if self.version.loans:
            results["expected_profit"] = "expected_profit"
        if has_points(self.version.model):
            results |= {result: result for result in ("points", *_REASON_CODES)}
            results |= {self._points_of(column): f"points_{column}" for column in self.points}
        taken = {column.lower() for column in (*self.table.schema.names, *self.options.drop, *self.options.ignore)}
        return {result: f"onesided_{alias}" if alias.lower() in taken else alias for result, alias in results.items()}

    def _points_of(self, column: str) -> str:
        return f"points{self.table.schema.names.index(column)}"

    def _scoring(self) -> Iterator[Step]:
        model: Any = self.version.model
        inputs = model.scorecard.layout.inputs(self.table.schema).each
        yield scores.cells(self.table, (each for each in inputs if each.column != PRIOR))
        if has_points(model):
            yield {self._points_of(column): sql for column, sql in self.points.items()}
            yield {"points": total([str(model.base_points), *map(self._points_of, self.points)])}
            above = f"(points - {number(model.base_score)}) / {number(model.points_per_logit)}"
            yield {"logit": f"CAST({number(np.log(model.base_odds))} + {above} AS DOUBLE PRECISION)"}
        else:
            yield from scores.logit(model.scorecard, self.table, self._prior())
        yield {"p_good": expit("logit")}

    def steps(self) -> Iterator[Step]:
        # The score and the stakes are worked out side by side, since SQLite limits how deep a query may be.
        model = self.version.model
        valuing = stakes.steps(self.version.payoff, self.table)
        yield from (score | value for score, value in zip_longest(self._scoring(), valuing, fillvalue=Step()))
        verdicts = list(self._verdicts())
        yield {
            "accept": case((when, accept) for when, _, accept, _ in verdicts),
            "referred": case(((when, str(referred).upper()) for when, _, _, referred in verdicts), "FALSE"),
            "settled_by": case((when, text(settler)) for when, settler, _, _ in verdicts),
            "expected_profit": "s.p_good * s.gain - (1 - s.p_good) * s.loss",
            "version": str(self.version.number),
        }
        if has_points(model):
            yield self._reason_codes([column for column in self.version.features.names if column in self.points])

    def _prior(self) -> str | None:
        if not self.options.prior or PRIOR not in self.version.features.names:
            return None
        given = amount(self.options.prior, self.table)
        low = number(MIN_PROBABILITY)
        high = number(1 - MIN_PROBABILITY)
        kept = case([(f"{given} < {low}", low), (f"{given} > {high}", high)], given)
        return f"LN({kept} / (1 - {kept}))"

    def _pays(self) -> str:
        """Whether P(good) reaches the break-even; NULL if an amount is empty or below 0."""
        model = self.version.model
        payoff = self.version.payoff
        if has_points(model) and not any(isinstance(each, str) for each in payoff.formulas):
            return self._reaches(payoff.thresholds(Cases.blank(self.table.schema, 1))[0])
        return case(
            [
                ("s.gain + s.loss IS NULL", "NULL"),
                ("s.gain <= 0 AND s.loss <= 0", "s.p_good >= 0.5"),
                ("s.gain <= 0", "FALSE"),
            ],
            "s.p_good * (s.gain + s.loss) >= s.loss",
        )

    def _reaches(self, logit: float) -> str:
        model = self.version.model
        if has_points(model):
            return f"s.points >= {model.cut_off(logit)}"
        return f"s.logit >= {number(logit)}"

    def _verdicts(self) -> Iterator[tuple[str, str, str, bool]]:
        """Yield, in order of precedence: a condition, what it settles the case by, `accept`, and `referred`."""
        options = self.options
        pays = f"({self._pays()})"
        today = f"COALESCE({condition(options.incumbent, self.table)}, FALSE)" if options.incumbent else None
        accepting = {rule: condition(formula, self.table) for rule, formula in options.must_accept.items()}
        for rules, referred in ((options.must_reject, False), (options.must_refer, True)):
            tests = {rule: condition(formula, self.table) for rule, formula in rules.items()}
            if referred and tests and today:  # No budget can be kept here, so today's declines are not referred.
                needed = " OR ".join(tests.values())
                allowed = " OR ".join([today, *accepting.values()])
                yield f"COALESCE({needed}, TRUE) AND NOT COALESCE({allowed}, FALSE)", "incumbent", "FALSE", False
            yield from ((test, rule, "FALSE", referred) for rule, test in tests.items())
            yield from ((f"{test} IS NULL", rule + UNDECIDED, "FALSE", referred) for rule, test in tests.items())
        yield from ((test, rule, "TRUE", False) for rule, test in accepting.items())
        bars = {BELOW_CUT_OFF: self.appetite.cut_off, ABOVE_MAX_BAD_RATE: self.version.cut_off}
        reached = {settler: self._reaches(bar) for settler, bar in bars.items() if bar > -np.inf}
        if options.keep_incumbent:
            kept = " AND ".join([str(today), *reached.values()])
            yield f"{kept} AND {pays}", "model", "TRUE", False
            yield kept, "incumbent", "TRUE", False
        band = options.refer_band
        if band:
            inside = f"s.p_good BETWEEN {number(band[0])} AND {number(band[1])}"
            yield f"{inside} AND {today or 'TRUE'}", "refer_band", "FALSE", True
        yield from ((f"NOT ({test})", settler, "FALSE", False) for settler, test in reached.items())
        if today:  # An accept beyond today's rule would be explored, and no budget can be kept here.
            yield f"{pays} AND NOT {today}", "incumbent", "FALSE", False
        yield f"{pays} IS NOT NULL", "model", pays, False

    def _reason_codes(self, columns: list[str]) -> Step:
        causes = [(code, case([(when, rank)])) for code, when, rank in self._causes(columns)]
        rows = "\n    UNION ALL ".join(f"SELECT {text(code)} AS code, {rank} AS place" for code, rank in causes)
        ranked = f"SELECT code FROM ({rows}) AS r WHERE place IS NOT NULL GROUP BY code ORDER BY MIN(place) LIMIT 1"
        declined = "NOT s.accept"
        return {code: case([(declined, f"({ranked} OFFSET {k})")]) for k, code in enumerate(_REASON_CODES)}

    def _causes(self, columns: list[str]) -> Iterator[tuple[str, str, str]]:
        """Yield each code that a decline could get, when it does, and its rank. This follows `reasons_for`."""
        options = self.options
        codes = reasons.Codes.of_options(self.options)
        settled_by = "s.settled_by"
        cut = ", ".join(map(text, reasons.CUT))
        for rule, formula in (options.must_reject | options.must_refer).items():
            yield codes.of_rule(rule, parse(formula)), f"{settled_by} IN ({text(rule)}, {text(rule + UNDECIDED)})", "0"
        yield codes.of(reasons.IN_BAND.name), f"{settled_by} IN ('refer_band', {cut})", "-1000000000"
        for k, part in enumerate(conditions(options.incumbent) if options.incumbent else ()):
            failed = f"{settled_by} = 'incumbent' AND NOT COALESCE({condition(part.text, self.table)}, FALSE)"
            yield codes.of_rule(part.text, part), failed, str(k)
        protected = set(map(fold, options.protected))
        shared = defaultdict[str, list[str]](list)
        for column in columns:
            if fold(column) not in protected:
                shared[codes.of(column)].append(self._points_of(column))
        model: Any = self.version.model
        limit = number(-reasons.MIN_EFFECT * model.points_per_logit)
        by_model = f"{settled_by} IN ('model', 'refer_band')"
        by_score = f"{settled_by} IN ('model', 'refer_band', {cut})"
        for k, (code, terms) in enumerate(shared.items()):
            yield code, f"{by_score} AND {total(terms)} < {limit}", f"{total(terms)} * {len(shared)} + {k}"
        none_stands_out = " AND ".join([by_model, *(f"{total(terms)} >= {limit}" for terms in shared.values())])
        own = reasons.stake_columns(self.table.schema.names, self.version.payoff, options)
        for k, column in enumerate(own or [reasons.LOW_SCORE.name]):
            yield codes.of(column), none_stands_out, str(k)
