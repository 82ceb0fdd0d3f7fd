"""A model version's documentation, as one page for those who validate it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from onesided.data.cases import PRIOR
from onesided.desk.clock import moment
from onesided.desk.validation import Documentation
from onesided.io.parsing.labels import fold
from onesided.metrics.effects import effect_curve, importance
from onesided.models.capabilities import has_points, has_scorecard, unwrapped
from onesided.models.scorecard.points import PointsScorecard
from onesided.models.scorecard.points.table import EMPTY
from onesided.report import charts, text, version_text
from onesided.report.page import Answer, Bars, KeyFigure, Section, html
from onesided.training.status import Status
from onesided.utils.arrays import expit
from onesided.utils.versions import versions

_MAX_CURVES = 60
_LATER, _IN_SAMPLE = "Out of time: those since its training", "In sample: its own training data"
_ALWAYS = {"max_bad_rate": "Highest bad rate", "maturity": "Maturity", "good_after": "Presumed good after"}
_STATED = {"gain": "Gain", "loss": "Loss", **_ALWAYS}
_LOANS = {
    "amount": "Amount",
    "interest": "Yearly rate",
    "term": "Term",
    "cost_of_funds": "Cost of funds",
    "fee": "Fee",
    "cost_per_loan": "Cost per loan",
    **_ALWAYS,
}
_LIMITS = [
    "It has learned only from accepted cases. For applicants unlike those, its estimates are extrapolations.",
    "An effect is an association in this book, and not a cause. Columns that move together share their effect.",
    "Its level is that of the time when it was trained. Compare predicted and actual bad rates as outcomes come.",
    "Leaving out a protected column does not keep other columns from standing in for it.",
]


def page(facts: Documentation) -> str:
    version = facts.version
    view = facts.view
    model = unwrapped(version.model)
    sizes = importance(model, version.logit, facts.sample)
    lineage = version.lineage
    status = "is active" if view.version and view.version.number == version.number else "is not active"
    trained = f"It was trained on {lineage.good + lineage.bad:,} outcomes, of which {lineage.bad:,} were bad"
    trained += f", and on {lineage.open:,} open cases by their age." if lineage.open else "."
    what = f"It is {_kind(model)}, and estimates the chance that a case is good."
    answer = _answer(f"Version {version.number} {status}.", facts)
    shown = {name: size for name, size in sizes.items() if size > 0}
    sections = [
        Section("What it is", [f"{what} {trained}"]),
        Section("Ranking and calibration", list(_performance(facts))),
        Section("Data and period", [text.Table(["Fact", "Value"], list(_facts(facts)), left=(0, 1))]),
        Section("Constraints", [list(_constraints(facts)) or "It has none: any effect may go either way."]),
        Section("Reason codes", list(_reason_codes(facts))),
        Section("The points", list(_points(model, version.settings)) if has_points(model) else []),
        Section(
            "Importance",
            ["How far each column moves an application's log odds, on average:", Bars(shown)] if shown else [],
        ),
        Section("Each column's effect", list(_effects(facts, sizes))),
        Section("Limits", [_LIMITS]),
        Section("Source", [[f"{facts.source}.", versions()]]),
    ]
    return html(f"Model documentation: version {version.number}", answer, sections)


def _tests(facts: Documentation) -> dict[str, dict[str, Any]]:
    """The figures that there are, by their names, with the fairest first."""
    tests = {}
    if facts.held_out:
        since = facts.held_out["since"]
        name = "Held out at random" if np.isnan(since) else f"Out of time: cases from {text.day(moment(since))}"
        tests[name] = facts.held_out
    if facts.new:
        tests[_LATER] = facts.new
    if facts.trained_on:
        tests[_IN_SAMPLE] = facts.trained_on
    return tests


def _answer(status: str, facts: Documentation) -> Answer:
    fair = {name: each for name, each in _tests(facts).items() if name != _IN_SAMPLE and each["gini"]}
    if not fair:
        return Answer(status, attention=["It has too few outcomes to be tested on any that it has not seen."])
    name, test = next(iter(fair.items()))
    how, _, which = name.partition(":")
    gini, low, high = test["gini"]
    where = f"On {test['cases']:,} outcomes" + f":{which}" * bool(which)
    figures = [
        KeyFigure(f"Gini, {how.lower()}", f"{gini:z.3f}", f"{low:z.3f} to {high:z.3f}", where),
        KeyFigure(
            f"Bad rate, {how.lower()}", text.share(test["actual_bad"]), f"It predicted {test['predicted_bad']:.1%}"
        ),
    ]
    if facts.trained_on and facts.trained_on["gini"]:
        figures.append(KeyFigure("Gini, in sample", f"{facts.trained_on['gini'][0]:z.3f}", "This flatters it"))
    chart = charts.inline(charts.calibration(test["calibration"]), f"Calibration. {name}.")
    return Answer(f"{status} {how}, its Gini is {gini:z.3f}.", figures, chart, list(_findings(test, facts)))


def _findings(test: Mapping[str, Any], facts: Documentation) -> Iterator[str]:
    _, low, high = test["gini"]
    if low <= 0:
        yield "The test does not show that it ranks cases better than chance."
    if not test["is_calibrated"]:
        yield f"It predicted {test['predicted_bad']:.1%} bad, and {test['actual_bad']:.1%} were. That is beyond chance."
    if facts.trained_on and facts.trained_on["gini"] and facts.trained_on["gini"][0] > high:
        yield "It ranks clearly worse than on its own training data."


def _kind(model: Any) -> str:
    if has_points(model):
        return "a points scorecard"
    if has_scorecard(model):
        trees = model.scorecard.trees
        return (
            f"a logistic scorecard blended with {len(trees.roots):,} boosted trees" if trees else "a logistic scorecard"
        )
    return f"a model of the class {type(getattr(model, 'estimator', model)).__name__}"


def _facts(facts: Documentation) -> Iterator[list[str]]:
    version = facts.version
    settings = facts.version.settings
    first, last = (text.day(moment(time)) for time in version.period)
    yield ["Trained with what was known on", text.day(moment(version.lineage.time))]
    yield ["Cases decided", "undated" if np.isnan(version.period[0]) else f"from {first} to {last}"]
    if version.fit != version.number:
        yield ["Last fitted in full as", f"version {version.fit}"]
    yield ["Columns", ", ".join(name for name in version.features.names if name != PRIOR)]
    prior = facts.view.options.prior
    if prior:
        yield ["Starts from your own estimate", prior]
    for name, label in (_STATED if version.loans is None else _LOANS).items():
        value = settings[name]
        if value is not None:
            yield [label, f"{value.days:,} days" if hasattr(value, "days") else str(value).removesuffix(".0")]
    if version.loans:
        repayment = version.loans.repayment
        yield ["Recovered of a defaulted balance", text.share(repayment.recovery)]
        yield ["From the last instalment until a default shows", f"{repayment.lag:.1f} months"]
        for term, repaid_at, failed_at in zip(repayment.terms, repayment.repaid_at, repayment.failed_at, strict=True):
            ages = f"repaid after {term * repaid_at.mean():.1f} months, or bad after {term * failed_at.mean():.1f}"
            yield [f"A loan of {term:.3g} months is on average", ages]
    if version.cut_off > -np.inf:
        yield ["Least P(good) that keeps that bad rate", f"{expit(version.cut_off):.3f}"]
    for change in facts.promotions:
        yield [f"Promoted on {text.day(moment(change.at))}", ": ".join(filter(None, [change.by, change.note])) or "-"]


def _constraints(facts: Documentation) -> Iterator[str]:
    settings = facts.version.settings
    seen = set(map(fold, facts.version.features.names))
    for name, way in settings["monotone"].items():
        yield f"As {name} rises, P(good) never {'falls' if way == 'up' else 'rises'}. That holds for every case."
    for name, codes in settings["special"].items():
        yield f"In {name}, the values {', '.join(f'{code:g}' for code in codes)} are codes with effects of their own."
    hidden = [name for name in facts.view.options.protected if fold(name) not in seen]
    if hidden:
        yield f"It does not see these protected columns: {', '.join(hidden)}."


def _performance(facts: Documentation) -> Iterator[Any]:
    tests = _tests(facts)
    if not tests:
        yield "There are no outcomes yet."
        return
    yield version_text.performance_table(tests, "Test")
    if facts.held_out:
        refit = (
            "Too few outcomes have come since this version was trained. So for the first row, the same kind of model"
        )
        refit += " was fitted again without a quarter of the outcomes, and tested on those."
        model = unwrapped(facts.version.model)
        by_hand = " That refit has this table's bins, but not the points that were set by hand."
        yield refit + by_hand * (has_points(model) and model.is_set_by_hand)
    flatters = "A model flatters itself in sample, that is on the outcomes that it was trained on."
    yield f"{flatters} {version_text.OPEN_CASES * bool(facts.view.totals[Status.PENDING])}"
    yield tuple(charts.inline(charts.calibration(each["calibration"]), f"{name}.") for name, each in tests.items())


def _reason_codes(facts: Documentation) -> Iterator[Any]:
    codes = {fold(name): code for name, code in facts.view.options.reason_codes.items()}
    if codes:
        yield "A decline cites the columns in which it scored worst. Check that each effect below suits its wording."
        rows = [[name, codes.get(fold(name), "None is set")] for name in facts.version.features.names if name != PRIOR]
        yield text.Table(["Column", "Reason code"], rows, left=(0, 1))


def _points(model: PointsScorecard, settings: Mapping[str, Any]) -> Iterator[Any]:
    yield (
        f"A case's score is the base points plus the points of its bin in each column. A score of {model.base_score:g} "
        f"means odds of {model.base_odds:g} good cases to 1 bad, and {model.pdo:g} more points double the odds. "
        "A column that is not listed gives no points."
    )
    if settings["interest"] is None and not any(isinstance(settings[name], str) for name in ("gain", "loss")):
        cut_off = model.cut_off(np.log(settings["loss"]) - np.log(settings["gain"]))
        yield f"The cut-off is {cut_off} points: from there on, accepting pays."
    if model.is_set_by_hand:
        yield "These points come from a table that a person has edited."
    table = model.table()
    bins = table.group_by("column", "bin", "points", maintain_order=True).agg(pl.all().first(), values="value")
    rows = [
        [
            row["column"],
            ", ".join(value or EMPTY for value in row["values"]) if len(row["values"]) > 1 else row["bin"],
            str(row["points"]),
            "" if row["cases"] is None else f"{row['cases']:,.0f}",
            "" if row["bad_rate"] is None else text.share(row["bad_rate"]),
            *("" if row[name] is None else f"{row[name]:z.3f}" for name in ("woe", "iv")),
        ]
        for row in bins.iter_rows(named=True)
    ]
    yield text.Table(["Column", "Bin", "Points", "Cases", "Bad rate", "WoE", "IV"], rows, left=(0, 1))
    yield (
        "The cases, the bad rate, the weight of evidence (WoE) and the information value (IV) are in sample, and open "
        "cases count as far as they have aged. They look at one column alone, while the points allow for the others."
    )


def _effects(facts: Documentation, sizes: dict[str, float]) -> Iterator[Any]:
    used = [name for name, size in sizes.items() if size > 0]
    special = facts.version.settings["special"]
    if not used:
        return
    yield "How far the log odds of good move, on average, if every application is given one value. Higher is safer."
    codes = {fold(name): values for name, values in special.items()}
    curves = {
        name: effect_curve(facts.version.logit, facts.sample, name, codes.get(fold(name), ()))
        for name in used[:_MAX_CURVES]
    }
    reach = max(abs(value) for curve in curves.values() for value in (*curve.along, *curve.apart.values(), 0.05))
    kinds = facts.sample.schema.kind
    yield tuple(
        charts.inline(charts.effect(curve, reach, dates=kinds[name] == "date"), name) for name, curve in curves.items()
    )
    rest = used[_MAX_CURVES:]
    if rest:
        yield f"These columns matter less, and are not drawn: {', '.join(rest)}."
    idle = [name for name in sizes if name not in used]
    if idle:
        yield f"These columns have no effect: {', '.join(idle)}."
