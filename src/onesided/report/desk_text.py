"""A desk's status, and the audit trail of one case, as text."""

from collections.abc import Mapping
from typing import Any

from onesided.report import text

_COUNTS = ("decided", "accepted", "explored", "shadow", "pending", "observed", "withdrawn", "presumed_good")
_KINDS = {"decision": "", "shadow": "In shadow: ", "record": "Recorded: "}
_REJECTION_NOTES = {
    "budget": ", since only exploring could have accepted it, and too little was left for that",
    "floor": ", since only exploring could have accepted it, and its P(good) is too low for that",
    "caution": ", since the outcomes of like cases were still awaited",
}


def counts(figures: Mapping[str, int]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in figures.items()).capitalize() + "."


def count_table(facts: Mapping[str, Any]) -> text.Table:
    rows = [[name.replace("_", " ").capitalize(), f"{facts[name]:,}"] for name in _COUNTS]
    if facts["overdue"] is not None:
        rows.append([f"Pending for over {facts['overdue_after_days']:,.0f} days", f"{facts['overdue']:,}"])
    return text.Table(["Cases", "Number"], rows)


def heading(facts: Mapping[str, Any]) -> str:
    budget = "There is no budget, so exploring is not capped."
    if facts["budget"] is not None:
        left, whole = (text.amount(facts[name], facts["budget"]) for name in ("budget_left", "budget"))
        budget = f"{left} of the budget of {whole} is left." + " Exploring has stopped." * (facts["budget_left"] <= 0)
    time = f" Its time is {facts['time']}." if facts["time"] else ""
    model = f"with the model of entry {facts['model_entry']:,}"
    return f"{facts['policy']}, after {facts['entries']:,} entries, {model}.{time} {budget}"


def status(facts: Mapping[str, Any]) -> str:
    parts = [text.paragraph(heading(facts)), str(count_table(facts))]
    if facts["warnings"]:
        parts.append(text.bullets("Warnings", facts["warnings"]))
    if facts["calibration"]:
        bands = [
            [
                f"{band['cases']:,}",
                text.share(band["predicted"]),
                "{:.1%} ({:.1%} to {:.1%})".format(*band["good_rate"]),
            ]
            for band in facts["calibration"]
        ]
        parts.append(text.table(["Outcomes", "Predicted good", "Truly good"], bands, left=()))
        if facts["pending"]:
            parts.append(text.paragraph("If bad outcomes come sooner than good ones, those so far look too bad."))
    drifted = [f"{name} (stability index {index:.2f})" for name, index in facts["drifted"].items()]
    return "\n\n".join([*parts, text.bullets("Columns whose recent values have drifted", drifted or ["None found."])])


def trail(facts: Mapping[str, Any]) -> str:
    parts = []
    for made in facts["decisions"]:
        line = f"{_KINDS[made['kind']]}{facts['id']} was {'accepted' if made['accept'] else 'rejected'} at {made['at']}"
        if made["p_good"] is not None:
            line += f", with P(good) = {made['p_good']:.3f} by the model of entry {made['model_entry']:,}, against a "
            line += f"break-even of {made['break_even']:.3f}"
            line += f". Today's rule does not accept it: {made['failed_rule']}" * bool(made["failed_rule"])
            line += f". Settled by: {made['settled_by']}{_REJECTION_NOTES.get(made['settled_by'], '')}"
            line += ". It was explored" * made["explored"]
        line += f". Scored again: {made['rescored']:.3f}." if "rescored" in made else "."
        lists = {
            "Reasons, the weightiest first": [reason["text"] for reason in made["reasons"]],
            "Unfamiliar": made["unfamiliar"],
            "The case, as received": [f"{name}: {'' if cell is None else cell}" for name, cell in made["case"].items()],
        }
        parts += [text.paragraph(line), *(text.bullets(title, items) for title, items in lists.items() if items)]
    reports = [
        f"{report['at']}: {report['kind']}"
        + {True: ", good", False: ", bad", None: ""}[report["good"]]
        + ("" if report["profit"] is None else f", profit {report['profit']:,.10g}")
        for report in facts["reports"]
    ]
    return "\n\n".join([*parts, text.bullets("Reports", reports or ["None."])])
