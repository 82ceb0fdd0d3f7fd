"""The sections of a page on the pilot: the verdicts, and what has been accepted beyond today's rule."""

from collections.abc import Iterator
from typing import Any

from onesided.metrics.pack import Tables
from onesided.metrics.pilot import GO_ON, NEARLY_IN_FULL
from onesided.metrics.verdicts import WAIT
from onesided.report import text
from onesided.report.page import Section
from onesided.report.sections import rows_of
from onesided.report.wording import Wording, month_name, ranged, sentence_case


def sections(tables: Tables, words: Wording, rule: str | None) -> list[Section]:
    return [
        Section("The pilot: widen, stop or wait", list(_verdicts(tables, words, rule))),
        Section("What exploring costs and earns", list(_exploring(tables, words))),
        Section("All exposure beyond today's rule", list(_routes(tables, words)) if rule else []),
    ]


def _verdicts(tables: Tables, words: Wording, rule: str | None) -> Iterator[Any]:
    rows = rows_of(tables, "pilot")
    if not rows:
        yield "No accept has been explored, so there is no verdict."
        return
    if rule:
        yield f"Today's rule is {rule}. A segment is named by the conditions of it that its {words.accepts} fail."
    else:
        yield "Give today's rule as --incumbent, and the trials will be split by the conditions that they fail."
    largest = max(abs(row[f"profit_per_case_{end}"]) for row in rows for end in ("low", "high"))
    cells = [
        [
            sentence_case(row["segment"]),
            _verdict(row),
            *(text.amount(row[key]) for key in ("applicants", "cases", "ended")),
            *(text.share(row[key]) for key in ("bad_rate", "break_even_bad_rate")),
            ranged(row, "profit_per_case", lambda value: text.amount(value, largest)),
        ]
        for row in rows
    ]
    header = [
        "Segment",
        "Verdict",
        "Could be tried",
        "Tried",
        "Ended",
        "Final bad rate",
        "Break-even bad rate",
        "Expected profit per case",
    ]
    yield text.Table(header, cells, left=(0, 1))
    yield (
        "Widen means that the whole interval is above 0, and stop that it is below. Wait means that the trials should "
        "go on. The intervals allow for a look every month: over three years, a wrong verdict has a chance under 5%. "
        f"Verdicts and profits are about all {words.applications} of a segment that had a chance to be tried. Bad "
        "rates are those of the trials. Cases differ in their stakes, so a bad rate near the break-even may go with a "
        "profit or a loss. The next section has what the trials themselves will earn."
    )
    if any(row["share_of_request"] < NEARLY_IN_FULL for row in rows):
        yield (
            f"The trials were offered {text.share(rows[-1]['share_of_request'])} of what they asked for. A verdict "
            "holds for those amounts only, since a larger loan may be repaid less often."
        )
    steps = [
        [sentence_case(row["segment"]), sentence_case(row["next_step"])] for row in rows if row["next_step"] != GO_ON
    ]
    if steps:
        yield text.Table(["Segment", "Next step"], steps, left=(0, 1))


def _verdict(row: dict[str, Any]) -> str:
    if row["verdict"] != WAIT:
        return str(row["verdict"]).capitalize()
    return f"Wait, until about {month_name(row['known_by'])}" if row["known_by"] else "Wait: it needs more trials"


def _exploring(tables: Tables, words: Wording) -> Iterator[Any]:
    cells = [
        [
            sentence_case(row["segment"]),
            *(text.amount(row[key]) for key in ("explored", "sure")),
            ranged(row, "profit", words.money),
            *(words.money(row[key]) for key in ("profit_so_far", "lost_on_bad", "open_loss")),
        ]
        for row in rows_of(tables, "exploring")
    ]
    if cells:
        header = [
            "Explored accepts",
            "Cases",
            "Model was sure",
            "Final profit",
            "On ended cases",
            "Lost on bad",
            "Loss if all open ones fail",
        ]
        yield text.Table(header, cells)


def _routes(tables: Tables, words: Wording) -> Iterator[Any]:
    cells = [
        [
            sentence_case(row["route"]),
            text.amount(row["cases"]),
            *(words.money(row[key]) for key in ("amount", "open_amount")),
            ranged(row, "profit", words.money),
        ]
        for row in rows_of(tables, "beyond_rule")
    ]
    if cells:
        yield text.Table(["How it was accepted", "Cases", "Amount", "Of which open", "Final profit"], cells)
        yield "A budget caps the loss on the explored accepts only. Referrals and overrides have no cap."
