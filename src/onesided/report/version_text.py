"""Model versions, their comparison and the change log, as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from onesided.metrics.performance import MIN_OF_EACH
from onesided.report import text

_Rows = Sequence[Mapping[str, Any]]
_MAX_AUTOMATIC = 15
OPEN_CASES = "Open cases count as far as they have aged, so the rates are those expected at the end."


def trained(facts: Mapping[str, Any]) -> str:
    waits = "It waits as a candidate: see onesided compare, model and promote."
    return f"Trained version {facts['version']}. {'It is active.' if facts['active'] else waits}"


def versions(rows: _Rows) -> str:
    shown = [
        row
        for i, row in enumerate(rows)
        if row["active"] or row["note"] or row["promoted_at"] or i >= len(rows) - _MAX_AUTOMATIC
    ]
    cells = [
        [
            f"{'* ' * row['active']}{row['version']}",
            row["kind"],
            text.day(row["trained_at"]),
            *(text.amount(row[name]) for name in ("good", "bad", "open")),
            text.day(row["promoted_at"]),
            row["promoted_by"] or "",
            row["note"] or "",
        ]
        for row in shown
    ]
    header = ["Version", "Kind", "Trained", "Good", "Bad", "Open", "Promoted", "By", "Why"]
    hidden = f" {len(rows) - len(shown):,} older ones that nobody promoted are left out; --json has all." * (
        len(shown) < len(rows)
    )
    key = f"* marks the active version. Good, Bad and Open count the cases that each was trained on.{hidden}"
    return (
        f"{text.table(header, cells, left=(1, 2, 6, 7, 8))}\n\n{text.paragraph(key)}"
        if rows
        else "No model has been trained yet."
    )


def changes(rows: _Rows) -> str:
    cells = [
        [text.day(row["at"]), row["option"], row["value"] or "(unset)", row["by"] or "", row["note"] or ""]
        for row in rows
    ]
    return (
        text.table(["Date", "What", "Set to", "By", "Why"], cells, left=range(5))
        if rows
        else "Nothing has been changed."
    )


def with_interval(figure: Sequence[float] | None) -> str:
    return "too few" if figure is None else f"{figure[0]:z.3f} ({figure[1]:z.3f} to {figure[2]:z.3f})"


def performance_table(rows: Mapping[str, Mapping[str, Any] | None], heading: str) -> text.Table:
    cells = [
        [
            name,
            text.amount(each["cases"]),
            with_interval(each["gini"]),
            text.share(each["predicted_bad"]),
            text.share(each["actual_bad"]),
        ]
        for name, each in rows.items()
        if each
    ]
    return text.Table([heading, "Outcomes", "Gini (95% interval)", "Predicted bad", "Actual bad"], cells)


def comparison(facts: Mapping[str, Any]) -> str:
    parts = [f"The candidate is version {facts['candidate']}, and the active version is {facts['active']}."]
    parts += [text.bullets("In the candidate", facts["changed"])] if facts["changed"] else []
    if facts["swap_set"]:
        cells = [
            [
                row["cell"].capitalize(),
                text.amount(row["cases"]),
                text.share(row["bad_by_active"]),
                text.share(row["bad_by_candidate"]),
            ]
            for row in facts["swap_set"]
        ]
        parts.append(
            text.paragraph(
                f"The swap set on the latest {facts['applications']:,} applications, by the models alone, "
                "before any rule or exploring:"
            )
        )
        parts.append(
            text.table(
                ["", "Cases", "Bad rate, as the\nactive one expects", "Bad rate, as the\ncandidate expects"], cells
            )
        )
    else:
        parts.append("The desk has decided no application yet, so there is no swap set.")
    return "\n\n".join([*parts, *_by_group(facts["groups"]), *_on_new_outcomes(facts)])


def _by_group(rows: _Rows) -> list[str]:
    """Each protected group's accept rate under both versions, and as a share of the highest rate in its column."""
    cells = []
    for row in rows:
        figures = []
        for version in ("active", "candidate"):
            highest = max(other[version] for other in rows if other["column"] == row["column"])
            figures += [text.share(row[version]), f"{row[version] / highest:.2f}" if highest else "-"]
        cells.append([f"{row['column']} {row['group']}", text.amount(row["cases"]), *figures])
    header = [
        "Protected group",
        "Cases",
        "Active:\naccepted",
        "against\nthe highest",
        "Candidate:\naccepted",
        "against\nthe highest",
    ]
    return [text.table(header, cells)] if cells else []


def _on_new_outcomes(facts: Mapping[str, Any]) -> list[str]:
    if not facts["outcomes"]:
        none = (
            "There are no outcomes yet that neither version was trained on, so nothing shows which is better. "
            "Compare them again after the next outcomes have come."
        )
        return [text.paragraph(none)]
    figures = facts["performance"]
    gain = facts["gini_gain"]
    verdict = f"Gini needs at least {MIN_OF_EACH} good and {MIN_OF_EACH} bad outcomes."
    if gain:
        word = "better" if gain[1] > 0 else "worse" if gain[2] < 0 else "neither clearly better nor clearly worse"
        verdict = f"The candidate ranks cases {word}: its Gini less the active one's is {with_interval(gain)}."
    bands = [
        [str(i), *(text.share(1 - each) for band in pair for each in (band["predicted"], band["good_rate"][0]))]
        for i, pair in enumerate(zip(*(each["calibration"] for each in figures.values()), strict=False), 1)
    ]
    header = ["Band, riskiest first", "Active:\npredicted bad", "\nactual", "Candidate:\npredicted bad", "\nactual"]
    return [
        f"On the {facts['outcomes']:,} outcomes that neither was trained on, of which {facts['bad']:,} are bad:",
        str(performance_table({name.capitalize(): each for name, each in figures.items()}, "Version")),
        text.paragraph(verdict),
        text.table(header, bands),
        text.paragraph(f"Only accepted cases have outcomes. {OPEN_CASES * bool(facts['open'])}"),
    ]
