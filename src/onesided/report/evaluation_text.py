"""The answer of `evaluate`, as text."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from onesided.report import text


def as_text(facts: Mapping[str, Any]) -> str:
    known = facts["known"]
    audited = facts["audited"]
    unseen = facts["unseen"]
    money = partial(text.amount, scale=max(abs(known["profit"]), abs(audited["low"]), -unseen["low"], 1))
    first = f"{known['ended']:,} have ended, {known['bad']:,} of them bad, and earned {money(known['profit'])}."
    if known["open"]:
        first += (
            f" {known['open']:,} are open, and by their age are expected to earn {money(known['open_profit'])} "
            f"(95% interval: {money(known['open_low'])} to {money(known['open_high'])})."
        )
    second = (
        f"{audited['tried']:,} of them were drawn. By a doubly robust estimate, all would have earned "
        f"{money(audited['estimate'])} (95% interval: {money(audited['low'])} to {money(audited['high'])})."
    )
    second += f" {audited['open']:,} of those accepts are open, and count by their age." * bool(audited["open"])
    third = (
        f"No outcome speaks for them. They would have earned between {money(unseen['low'])}, if all were bad, and "
        f"{money(unseen['high'])}, if all were good. The model's guess is {money(unseen['guess'])}; that is only a "
        "guess."
    )
    parts = {
        "1. Known outcomes": (known, first),
        "2. Tried by lot": (audited, second),
        "3. No chance of an accept": (unseen, third),
    }
    if unseen["reduced"]:
        beyond = f"It also covers what {unseen['reduced']:,} cases asked for beyond a reduced offer."
        parts["3. No chance of an accept"] = (unseen, f"{beyond} {third}")
    lines = [
        f"{facts['choice']} would have accepted {facts['accepted']:,} of {facts['cases']:,} logged cases.",
        *(
            f"{name}: {part['cases']:,} cases. {words * bool(part['cases'] or part.get('reduced'))}"
            for name, (part, words) in parts.items()
        ),
        f"Together, with the intervals of parts 1 and 2 and the bounds of part 3: from {money(facts['low'])} to "
        f"{money(facts['high'])}. The {facts['logged']['accepted']:,} accepts that were really made earned "
        f"{money(facts['logged']['profit'])}"
        + f", and those still open are expected to add {money(facts['logged']['open_profit'])}"
        * bool(facts["logged"]["open"])
        + ".",
    ]
    return "\n\n".join(
        [*map(text.paragraph, lines), *([text.bullets("Mind", facts["notes"])] if facts["notes"] else [])]
    )
