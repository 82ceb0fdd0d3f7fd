"""The whole query: its results, and their names."""

from collections.abc import Sequence

from onesided.engine.view import PolicyView
from onesided.export.description import Description, LoanStakes, describe
from onesided.export.names import REASON_CODES, kept_apart
from onesided.export.sql.cells import Cells
from onesided.export.sql.formulas import Formulas
from onesided.export.sql.reasons import reason_codes
from onesided.export.sql.scores import p_good_of, score_of
from onesided.export.sql.stakes import gain_and_loss
from onesided.export.sql.steps import Steps
from onesided.export.sql.verdicts import RuleTests, Verdicts
from onesided.export.sql.writing import Dialect, case, name
from onesided.training.version import ModelVersion
from onesided.utils.errors import InputError

_MAX_BYTES = 63
"""PostgreSQL cuts a longer name."""
_TRUTHS = {True: "TRUE", False: "FALSE", None: "NULL"}


def to_sql(view: PolicyView, version: ModelVersion | None, dialect: str, table: str | Sequence[str]) -> str:
    """Write the query for a version, under the policy's present rules. docs/sql.md describes it."""
    description = describe(view, version)
    parts = table.split(".") if isinstance(table, str) else table
    if not (isinstance(parts, list | tuple) and parts and all(part and isinstance(part, str) for part in parts)):
        raise InputError(f"table must be a name, such as applications or risk.applications, not {table!r}.")
    dialect = str(dialect).lower()
    steps = Steps(Dialect("postgresql" if dialect == "postgres" else dialect))
    results = _results(description, steps)
    aliases = kept_apart(results, description.known_names, _MAX_BYTES if steps.dialect.name == "postgresql" else None)
    return steps.query(".".join(map(name, parts)), dict(zip(aliases, results.values(), strict=True)))


def _results(description: Description, steps: Steps) -> dict[str, str]:
    cells = Cells(description, steps)
    formulas = Formulas(cells)
    tests = RuleTests.of(description, formulas)
    gain, loss = gain_and_loss(description.stakes, formulas)
    rules_cause = cells.take_cause()
    score = score_of(description, formulas)
    score_cause = cells.take_cause()

    def if_scored(sql: str) -> str:
        return case([(f"{score_cause} IS NULL", sql)])

    p_good = steps.let("p_good", if_scored(p_good_of(score.logit)))
    verdicts = list(Verdicts(description, tests, score, p_good, gain, loss, rules_cause, score_cause))
    settlers = [steps.dialect.text(each.settled_by) if each.settled_by else "NULL" for each in verdicts]
    accept = steps.let("accept", case((each.when, _TRUTHS[each.accept]) for each in verdicts))
    settled_by = steps.let("settled_by", case(zip((each.when for each in verdicts), settlers, strict=True)))
    results = {
        "p_good": p_good,
        "accept": accept,
        "referred": case(((each.when, _TRUTHS[each.referred]) for each in verdicts), "FALSE"),
        "settled_by": settled_by,
        "version": str(description.version),
    }
    if isinstance(description.stakes, LoanStakes):
        results["expected_profit"] = case([(f"{rules_cause} IS NULL", f"{p_good} * {gain} - (1 - {p_good}) * {loss}")])
    if score.points:
        results["points"] = if_scored(score.points)
        codes = reason_codes(description, tests, score.parts, accept, settled_by, steps)
        results |= dict(zip(REASON_CODES, codes, strict=True))
        results |= {f"points_{column}": if_scored(points) for column, points in score.parts.items()}
    results["cause"] = f"COALESCE({rules_cause}, {score_cause})"
    return results
