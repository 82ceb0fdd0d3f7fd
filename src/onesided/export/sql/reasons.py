"""A points scorecard's reason codes in SQL. This follows `reasons_for`.

Each code that a decline could get has a rank, which is a whole number. The codes with the lowest ranks are given.
"""

from collections import defaultdict
from collections.abc import Iterator

from onesided.engine.hard_rules import UNDECIDED
from onesided.engine.reasons import MAX_REASONS
from onesided.export.description import Description
from onesided.export.sql.steps import Steps
from onesided.export.sql.verdicts import RuleTests
from onesided.export.sql.writing import all_of, case, number, total

_FIRST = -(2**62)
_NEVER = 2**62
_POINTS_SPAN = 2**20
"""More than the points of any two bins differ by."""

_Cause = tuple[str, str, str]
"""A code, the condition under which it is a reason, and its rank then."""


def reason_codes(
    description: Description, tests: RuleTests, parts: dict[str, str], accept: str, settled_by: str, steps: Steps
) -> list[str]:
    """The code in each place, or NULL. `parts` has each column's points."""
    dialect = steps.dialect
    by_code = defaultdict[str, list[str]](list)
    for code, when, rank in (*_of_rules(tests, settled_by, steps), *_of_score(description, parts, settled_by, steps)):
        by_code[code].append(case([(f"NOT {accept} AND {when}", rank)], str(_NEVER)))
    ranks = {code: steps.let("rank", dialect.least(each)) for code, each in by_code.items()}

    codes = []
    last = str(_FIRST - 1)
    for _ in range(MAX_REASONS):
        later = [case([(f"{rank} > {last}", rank)], str(_NEVER)) for rank in ranks.values()]
        last = steps.let("place", dialect.least(later))
        branches = [(f"{last} = {rank}", dialect.text(code)) for code, rank in ranks.items()]
        codes.append(case([(f"{last} = {_NEVER}", "NULL"), *branches]))
    return codes


def _of_rules(tests: RuleTests, settled_by: str, steps: Steps) -> Iterator[_Cause]:
    """Each rule of rejection that holds, or else each of referral, or else each condition of today's rule that fails.

    A rule that an empty cell leaves undecided is a reason only if it settled the case. Then none of its kind holds.
    """
    among_texts = steps.dialect.among_texts
    for alike in (tests.must_reject, tests.must_refer):
        by_this_kind = steps.let("by this kind", among_texts(settled_by, [rule.name for rule, _ in alike]))
        for place, (rule, holds) in enumerate(alike, start=1):
            yield rule.code, f"{by_this_kind} AND {holds}", str(_FIRST + place)
            yield rule.code, among_texts(settled_by, [rule.name + UNDECIDED]), str(_FIRST)
    for place, (rule, holds) in enumerate(tests.incumbent):
        yield rule.code, f"{settled_by} = 'incumbent' AND NOT COALESCE({holds}, FALSE)", str(_FIRST + place)


def _of_score(description: Description, parts: dict[str, str], settled_by: str, steps: Steps) -> Iterator[_Cause]:
    """That P(good) is in the band or below a cut-off; then the codes that cost the most points."""
    dialect = steps.dialect
    reasons = description.reasons
    by_a_limit = ["refer_band", *description.cut_offs]
    yield reasons.p_good, dialect.among_texts(settled_by, by_a_limit), str(_FIRST)

    by_score = dialect.among_texts(settled_by, ["model", *by_a_limit])
    places = {column: place for place, column in enumerate(parts)}
    limit = number(reasons.limit)
    harmless = []
    for code, columns in reasons.columns.items():
        points = total([parts[column] for column in columns])
        # Of two codes with equal points, that with the worse column comes first, and then that with the earlier one.
        worst = dialect.least([f"{parts[column]} * {len(parts)} + {places[column]}" for column in columns])
        rank = f"CAST({points} AS BIGINT) * {_POINTS_SPAN * len(parts)} + {worst}"
        yield code, f"{by_score} AND {points} < {limit}", rank
        harmless.append(f"{points} >= {limit}")

    none_stands_out = steps.let("none stands out", all_of(harmless))
    for place, code in enumerate(reasons.otherwise):
        yield code, f"{settled_by} IN ('model', 'refer_band') AND {none_stands_out}", str(place)
