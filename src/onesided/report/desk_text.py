"""A desk's status, and the audit trail of one case, as text."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from onesided.desk.session import Written
from onesided.report import text

_COUNTS = ("decided", "accepted", "explored", "shadow", "referred", "pending", "observed", "withdrawn", "presumed_good")
_KINDS = {"decision": "", "shadow": "In shadow: ", "record": "Recorded: ", "reversal": "After a reversal: "}
_MAX_BATCHES = 50
_CHANGES = {
    ("outcome", True): "good outcomes",
    ("outcome", False): "bad outcomes",
    ("correction", True): "corrections that leave a case good",
    ("correction", False): "corrections that leave a case bad",
    ("withdrawal", None): "withdrawals",
    ("presumed", None): "cases presumed good",
    ("unpresumed", None): "cases no longer presumed good",
    ("reopened", None): "offers taken up after all",
    ("reversal", None): "cases that are open again",
    ("reversal", True): "cases that are good again",
    ("reversal", False): "cases that are bad again",
}
_REJECTION_NOTES = {
    "budget": ", since only exploring could have accepted it, and too little was left for that",
    "floor": ", since only exploring could have accepted it, and its P(good) is too low for that",
    "caution": ", since too few outcomes of like cases spoke for it",
}


def counts(figures: Mapping[str, int]) -> str:
    return ", ".join(f"{name.replace('_', ' ')}: {count:,}" for name, count in figures.items()).capitalize() + "."


def count_table(facts: Mapping[str, Any]) -> text.Table:
    rows = [[name.replace("_", " ").capitalize(), f"{facts[name]:,}"] for name in _COUNTS]
    if facts["left_out"]:
        rows.append(["Pending, but left out of the book", f"{facts['left_out']:,}"])
    if facts["overdue"] is not None:
        rows.append([f"Pending for over {facts['overdue_after_days']:,.0f} days", f"{facts['overdue']:,}"])
    return text.Table(["Cases", "Number"], rows)


def heading(facts: Mapping[str, Any]) -> str:
    budget = "There is no budget, so exploring is not capped."
    if facts["budget"] is not None:
        left, whole = (text.amount(facts[name], facts["budget"]) for name in ("budget_left", "budget"))
        budget = f"{left} of the budget of {whole} is left." + " Exploring has stopped." * (facts["budget_left"] <= 0)
    time = f" Its time is {facts['time']}." if facts["time"] else ""
    model = f"with version {facts['version']:,} of the model" if facts["version"] else "with no model yet"
    if facts["latest_version"] > facts["version"]:
        model += f" (the latest is {facts['latest_version']:,})"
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
        parts.append(
            "Calibration, on a sample of the accepts. An open case counts as the part of its life that has passed."
        )
        parts.append(text.table(["Cases ended", "Predicted good", "Truly good"], bands, left=()))
    drifted = [f"{name} (stability index {index:.2f})" for name, index in facts["drifted"].items()]
    return "\n\n".join([*parts, text.bullets("Columns whose recent values have drifted", drifted or ["None found."])])


def trail(facts: Mapping[str, Any]) -> str:
    parts = []
    for made in facts["decisions"]:
        verdict = "accepted" if made["accept"] else "referred" if made["referred"] else "rejected"
        line = f"{_KINDS[made['kind']]}{facts['id']} was {verdict} at {made['at']}"
        line += f" by {made['by']}" if made["by"] else ""
        if made["offer"] and made["offer"] != made["requested"]:
            line += f", for {made['offer']:,.10g} of a request for {made['requested']:,.10g}"
        if made["p_good"] is not None:
            line += f", with P(good) = {made['p_good']:.3f}" + (
                f" by version {made['version']:,}" if made["version"] else ""
            )
            line += f", against a break-even of {made['break_even']:.3f}" if made["break_even"] is not None else ""
            line += f". Today's rule does not accept it: {made['failed_rule']}" * bool(made["failed_rule"])
            line += f". Settled by: {made['settled_by']}{_REJECTION_NOTES.get(made['settled_by'], '')}"
            line += ". It was explored" * made["explored"]
        line += f". Scored again: {made['rescored']:.3f}." if "rescored" in made else "."
        line += _money(made["expected_profit"], made["loan"])
        line += " Its cells and reasons have been erased." * made["erased"]
        points = made["points"] or {}
        lists = {
            "Reasons, the weightiest first": list(map(_reason, made["reasons"], made["codes"])),
            "Unfamiliar": made["unfamiliar"],
            f"Points, {sum(points.values())} in all": [f"{name}: {count:+}" for name, count in points.items()],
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


def _money(expected_profit: float | None, loan: Mapping[str, Any] | None) -> str:
    if expected_profit is None:
        return ""
    said = f" Accepting it was expected to earn {text.amount(expected_profit, abs(expected_profit))}."
    if loan is None:
        return said
    said += f" Its expected loss over its life was {text.amount(loan['expected_loss'], loan['expected_loss'])}."
    if loan["break_even_rate"] is None:
        return f"{said} No rate would have made it pay."
    return (
        f"{said} It would just break even at {loan['break_even_rate']:.2%} a year. That assumes the same risk, "
        "though a dearer loan is harder to repay."
    )


def _reason(reason: Mapping[str, Any], code: str) -> str:
    return str(reason["text"]) if code in reason["text"] else f"{code} ({reason['text']})"


def loaded(written: Sequence[Written], *, dry_run: bool) -> Iterator[str]:
    """Say what each of a load's batches changed or, in a dry run, would change."""
    for plan, number in written:
        if plan.entry:
            kinds = Counter(_CHANGES.get((row["kind"], row["good"]), row["kind"]) for row in plan.entry.reports.rows)
            kinds += Counter(_recorded(row) for row in plan.entry.decisions)
            kinds += Counter(signals=(plan.entry.note or {}).get("signals", 0))
            what = ", ".join(f"{name}: {count:,}" for name, count in kinds.items()) or "no change to any case"
            yield f"This would record {what}." if dry_run else f"Batch {number} has {what}."
    if dry_run:
        yield "This was a dry run, so nothing was recorded."


def _recorded(row: Mapping[str, Any]) -> str:
    if row["settled_by"] == "reversal" or row["referred"]:
        return "records taken back"
    return "accepts" if row["accept"] else "rejections"


def batches(rows: Sequence[Mapping[str, Any]]) -> str:
    def remark(row: Mapping[str, Any]) -> str:
        if row["reverses"]:
            return ": ".join(filter(None, [f"reverses batch {row['reverses']}", row["by"], row["note"]]))
        return f"reversed by batch {row['reversed_by']}" if row["reversed_by"] else ""

    cells = [
        [
            str(r["batch"]),
            r["written_at"][:16].replace("T", " "),
            r["kind"],
            r["file"] or "",
            f"{r['cases']:,}",
            f"{r['bad']:,}",
            remark(r),
        ]
        for r in rows[-_MAX_BATCHES:]
    ]
    table = text.table(["Batch", "Loaded (UTC)", "Kind", "File", "Cases", "Bad", ""], cells, left=(1, 2, 3, 6))
    older = f"\n\nThese are the latest {_MAX_BATCHES} of {len(rows):,}; --json has all." * (len(rows) > _MAX_BATCHES)
    return table + older if rows else "Nothing has been loaded yet."
