"""The plan of a pilot as tables and sentences."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from onesided.report import text

_ASSUMPTIONS = {
    "as_the_model_expects": "As the model expects",
    "twice_as_bad": "Twice as bad",
    "as_the_marginal_accept": "As the marginal accept",
}
_LIMITS = (
    "Nobody has seen an outcome of the rejected, so each line is an assumption, and the truth may be worse than all "
    "three. Only the worst loss, in which every explored case loses its whole exposure, does not rest on one.",
    "The marginal accept is the tenth of last year's funded cases that the model finds riskiest.",
    "A segment shows itself once the monthly pack says to widen it. The month is the one in which that is expected, "
    "if the segment is as good as your average funded case.",
    "The model is held as it is today, and no reserve comes back during the pilot. A real one learns as outcomes come, "
    "and lends again what is repaid. So this is closest for outcomes that take longer than the pilot.",
)


def as_text(facts: Mapping[str, Any]) -> str:
    pilots = facts["pilots"]

    def money(value: float) -> str:
        return text.amount(value, pilots[-1]["budget"])

    def size(part: Mapping[str, Any]) -> list[str]:
        return [f"{part['explored']:,.0f}", money(part["exposure"]), str(part["shows_by_month"] or "too few")]

    opening = (
        f"A pilot of {facts['months']} months, with about {facts['funded_a_month']:,.0f} funded and "
        f"{facts['rejected_a_month']:,.0f} rejected applicants a month, as in your files. Figures are means over "
        f"{facts['seeds']} simulated pilots. "
    ) + ("The budget is paced." if facts["paced"] else "The budget is spent as fast as cases come; see --budget-pace.")
    results = [
        [
            money(pilot["budget"]),
            _ASSUMPTIONS[name],
            text.share(result["bad_rate"]),
            money(result["expected_loss"]),
            money(result["expected_profit"]),
            " to ".join(map(money, result["profit_range"])),
        ]
        for pilot in pilots
        for name, result in pilot["assumptions"].items()
    ]
    sizes = ["Explored\naccepts", "Exposure", "Shows itself\nby month"]
    segments = [
        [money(pilot["budget"]), part["segment"], *size(part)] for pilot in pilots for part in pilot["segments"]
    ]
    parts = [
        text.paragraph(opening),
        text.table(
            ["Budget", *sizes, "Worst loss"],
            [[money(p["budget"]), *size(p), money(p["worst_loss"])] for p in pilots],
            left=(),
        ),
        "What the explored accepts would earn in the end",
        text.table(
            ["Budget", "If the rejected are", "Bad", "Lost on\nbad cases", "Net profit", "9 pilots in 10"],
            results,
            left=(1,),
        ),
        *_sizes(facts["sizes"], money),
        "Whom it would try",
        text.table(["Budget", "Segment", *sizes], segments, left=(1,))
        if segments
        else "Nobody: no rejected case is worth a try.",
        text.bullets("How to read this", _LIMITS),
    ]
    return "\n\n".join(parts)


def _sizes(pilots: Sequence[Mapping[str, Any]], money: Callable[[float], str]) -> list[str]:
    if not pilots:
        return []

    def offer(size: float | str | None) -> str:
        return "The full request" if size is None else size if isinstance(size, str) else f"At most {size:,.10g}"

    rows = [
        [
            offer(pilot["trial_amount"]),
            f"{pilot['explored']:,.0f}",
            money(pilot["exposure"]),
            str(pilot["shows_by_month"] or "too few"),
            money(pilot["assumptions"]["as_the_model_expects"]["expected_profit"]),
        ]
        for pilot in pilots
    ]
    header = [
        "A trial is offered",
        "Explored\naccepts",
        "Exposure",
        "Shows itself\nby month",
        "Net profit, as the\nmodel expects",
    ]
    return [
        f"What smaller offers would buy, with a budget of {money(pilots[0]['budget'])}",
        text.table(header, rows),
        text.paragraph("A verdict holds for the amounts that were tried. Set them with --trial-amount."),
    ]
