"""A table of test cases with the library's answers, against which a lender checks their own engine."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import polars as pl

from onesided.engine.engine import MIN_GOOD_OUTCOMES
from onesided.engine.explanations import Explanations
from onesided.engine.view import PolicyView
from onesided.export.description import Description, LoanStakes, describe
from onesided.export.examples import Case, columns_to_try, mixed_cases, variations
from onesided.export.names import REASON_CODES, kept_apart
from onesided.export.pmml.document import points_of
from onesided.training.version import ModelVersion
from onesided.utils.errors import InputError, unknown

Explain = Callable[[list[Case]], Explanations]
Answer = dict[str, Any]

_EXPORTS = ("sql", "pmml")
_DRAWN = 1000
_KEPT_OF_EACH = 20
"""Of the cases that are drawn at random, so many are kept for each way of settling a case."""
_TYPES = {
    "p_good": pl.Float64,
    "accept": pl.Boolean,
    "referred": pl.Boolean,
    "settled_by": pl.String,
    "expected_profit": pl.Float64,
    "points": pl.Int64,
    "reaches_cut_off": pl.Boolean,
    **dict.fromkeys(REASON_CODES, pl.String),
}
"""The answers that the table shows, as far as the export gives them."""


def cases_with_answers(view: PolicyView, version: ModelVersion | None, export: str, explain: Explain) -> pl.DataFrame:
    """Make up test cases for an export. `explain` decides cases by this version, and explores none."""
    if export not in _EXPORTS:
        raise unknown("export", export, _EXPORTS)
    description = describe(view, version)
    if version and version.goods < MIN_GOOD_OUTCOMES and not description.incumbent:
        raise InputError(f"Version {version.number} has too few good outcomes to accept a case without exploring.")
    columns = columns_to_try(description, view.store.sample.cases(description.schema))
    mixed = _some_of_each(_answered(mixed_cases(columns, _DRAWN), explain, description))
    if not mixed:
        raise InputError("No test case could be made up for which the policy's formulas can be worked out.")
    varied = _answered(variations(_best(mixed), columns), explain, description)
    answered = [*varied, *mixed]

    cases = pl.DataFrame([case for case, _ in answered], {name: column.dtype for name, column in columns.items()})
    answers = [answer for _, answer in answered]
    if export == "pmml":
        cases = _as_pmml_takes_them(cases, description)
        answers = [_of_the_score(answer, description) for answer in answers]
    types = {name: dtype for name, dtype in _TYPES.items() if name in answers[0]}
    names = kept_apart([f"answer_{name}" for name in types], cases.columns)
    return cases.hstack(pl.DataFrame(answers, types).rename(dict(zip(types, names, strict=True))))


def _answered(cases: list[Case], explain: Explain, description: Description) -> list[tuple[Case, Answer]]:
    """Pair the cases with their answers. Those that the library refuses, as for an empty amount, are left out."""
    if not cases:
        return []
    try:
        explained = explain(cases)
    except InputError as error:
        if len(cases) == 1:
            return []
        refused = set(error.rows)
        if refused:
            parts = [[case for row, case in enumerate(cases) if row not in refused]]
        else:
            parts = [cases[: len(cases) // 2], cases[len(cases) // 2 :]]
        return [pair for part in parts for pair in _answered(part, explain, description)]
    return list(zip(cases, _answers(explained, description), strict=True))


def _answers(explained: Explanations, description: Description) -> Iterator[Answer]:
    made = explained.decisions
    for row, codes in enumerate(explained.codes):
        answer: Answer = {
            "p_good": float(made.p_good[row]),
            "accept": bool(made.accept[row]),
            "referred": bool(made.referred[row]),
            "settled_by": "incumbent" if made.settled_by[row] == "budget" else made.settled_by[row],
        }
        if isinstance(description.stakes, LoanStakes):
            answer["expected_profit"] = float(made.expected_profit[row])
        if explained.points is not None:
            answer["points_by_column"] = explained.points.row(row, named=True)
            answer["points"] = sum(answer["points_by_column"].values())
            answer |= _in_places(codes)
        yield answer


def _some_of_each(answered: list[tuple[Case, Answer]]) -> list[tuple[Case, Answer]]:
    counts = Counter[tuple[str, bool]]()
    kept = []
    for case, answer in answered:
        way = (answer["settled_by"], answer["accept"])
        counts[way] += 1
        if counts[way] <= _KEPT_OF_EACH:
            kept.append((case, answer))
    return kept


def _best(answered: list[tuple[Case, Answer]]) -> Case:
    """The case that the model accepts most surely. No rule hides what a change of one of its cells does."""
    merits = [(answer["settled_by"] == "model", answer["accept"], answer["p_good"]) for _, answer in answered]
    case, _ = answered[merits.index(max(merits))]
    return case


def _as_pmml_takes_them(cases: pl.DataFrame, description: Description) -> pl.DataFrame:
    """Keep the columns that have points. Any but those of text become numbers: a date its days, and a word empty."""
    columns = [cases[bins.column] for bins in points_of(description).columns]
    is_text = description.schema.textual
    return pl.DataFrame([each if each.name in is_text else each.cast(pl.Float64, strict=False) for each in columns])


def _of_the_score(answer: Answer, description: Description) -> Answer:
    """What PMML gives: no decision, and for every case the codes of the columns that cost it the most points."""
    parts: Mapping[str, int] = answer["points_by_column"]
    reasons = description.reasons
    totals = {code: sum(parts[column] for column in columns) for code, columns in reasons.columns.items()}
    codes = [code for code in sorted(totals, key=totals.__getitem__) if totals[code] < reasons.limit]
    scored = {"p_good": answer["p_good"], "points": answer["points"], **_in_places(codes)}
    if description.lowest_logit is not None:
        scored["reaches_cut_off"] = answer["points"] >= points_of(description).cut_off(description.lowest_logit)
    return scored


def _in_places(codes: list[str]) -> Answer:
    return dict.fromkeys(REASON_CODES) | dict(zip(REASON_CODES, codes, strict=False))
