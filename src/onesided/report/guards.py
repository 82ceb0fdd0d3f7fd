"""Report tables on the exploration budget and on protected groups."""

from collections.abc import Mapping
from typing import Any

from onesided.report import text
from onesided.report.attention import FOUR_FIFTHS

_GROUP_COLUMNS = {
    "accept_rate": "Accepted",
    "ratio_to_highest": "Against the\nhighest",
    "share_of_exploration": "Share of\nexploring",
    "bad_rate": "Bad among\naccepted",
    "good_rejected_rate": "Good turned\naway",
}


def budget_table(budget: float, policies: Mapping[str, Mapping[str, Any]]) -> list[Any]:
    rows = [
        [
            name,
            *(text.amount(figures[key]) for key in ("explored", "refused_for_budget")),
            *(text.amount(figures[key], budget) for key in ("peak_exposure", "worst_loss")),
            text.share(figures["budget_spent"]),
        ]
        for name, figures in policies.items()
        if "budget_spent" in figures
    ]
    header = [
        "Policy",
        "Explored\naccepts",
        "Refused\nfor budget",
        "Peak\nexposure",
        "Worst loss\nfrom exploring",
        "Cases that\nfound it spent",
    ]
    limit = (
        "The peak and the worst loss are the highest in any run. The budget caps only the losses on explored cases. "
        "Losses on ordinary accepts are not capped."
    )
    return [f"The budget of {text.amount(budget, budget)}", text.Table(header, rows), text.paragraph(limit)]


def group_tables(groups: Mapping[str, Mapping[str, Mapping[str, Any]]], policy: str | None) -> list[Any]:
    """Lay out a table per protected column, for a backtest's `policy` or, with None, for a desk.

    Only a backtest knows how many good cases were turned away, and only a desk has overrides.
    """
    parts: list[Any] = []
    columns = {key: heading for key, heading in _GROUP_COLUMNS.items() if policy or key != "good_rejected_rate"}
    counts = (
        {}
        if policy
        else {"overridden_to_accept": "Overrides\nto accept", "overridden_to_decline": "Overrides\nto decline"}
    )
    for column, figures in groups.items():
        rows = [
            [
                name
                + " *" * group["small"]
                + " (under four fifths)" * ((group["ratio_to_highest"] or [1])[0] < FOUR_FIFTHS),
                text.amount(group["cases"]),
                *(_range(group[key]) for key in columns),
                *(text.amount(group[key]) for key in counts),
            ]
            for name, group in figures.items()
        ]
        parts += [
            text.paragraph(f"{policy}, by {column!r}" if policy else f"By {column!r}"),
            text.Table(["Group", "Cases", *columns.values(), *counts.values()], rows),
        ]
    limit = (
        "In percent, with 95% intervals. * marks a group too small to judge. These figures describe the decisions. "
        "They do not show that any law is complied with."
    )
    return [*parts, text.paragraph(limit)]


def _range(figures: list[float] | None) -> str:
    return "-" if figures is None else "{:.0f} ({:.0f}-{:.0f})".format(*(100 * figure for figure in figures))
