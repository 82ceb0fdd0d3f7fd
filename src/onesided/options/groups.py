"""The groups of options."""

from typing import Any

from onesided.options.declare import Options, choice, label, money, number, several, switch, text, whole


class Money(Options):
    """What is at stake. Accepting pays where P(good) reaches loss / (gain + loss)."""

    gain: float | str = money(1.0, "What a good case earns: a number, a column, or arithmetic on columns.")
    loss: float | str = money(1.0, "What a bad case costs, as a positive amount in the same unit.")


class Columns(Options):
    """Which columns the model sees."""

    features: Any = several("A column that the model sees; repeat it. By default it sees all.", "COLUMN")
    drop: Any = several("A column that the model must not see; repeat it.", "COLUMN")


class Guards(Options):
    """What surrounds a policy's own rule."""

    incumbent: str | None = text(
        "Today's rule, such as \"income > 30000 and region != 'north'\". An accept beyond it is explored.",
        "RULE",
    )


class Reading(Options):
    """What settles a file that could be read in more than one way."""

    sheet: str | None = label("The workbook's sheet: its name, or its number from 1. By default the fullest.", "SHEET")
    header: bool | None = switch(
        None, "Whether the first row holds names. By default it does, unless it looks like data."
    )
    encoding: str | None = text("The text's encoding, if it is not UTF-8, UTF-16 or cp1252.", "NAME")
    separator: str | None = label("What parts the cells: one character, tab, space or none.", "CHARACTER")
    decimal: str | None = choice(None, "The decimal mark, where a column's own cells cannot tell.", "point", "comma")
    dates: str | None = choice(None, "The order in dates, where the cells cannot tell.", "day-first", "month-first")
    as_text: Any = several("A column to keep exactly as typed, such as a code; repeat it.", "COLUMN")
    as_number: Any = several("A column that holds numbers, whatever it looks like; repeat it.", "COLUMN")
    as_date: Any = several("A column that holds dates, perhaps as a spreadsheet's numbers; repeat it.", "COLUMN")


class Outcome(Options):
    """Where a table keeps its outcomes and ids."""

    target: str | None = text("The column that holds the outcome.", "COLUMN")
    good: Any = several("A value of the target that is good; may repeat.", "VALUE", each=lambda v: v)
    bad: Any = several("A value that is bad; needed if the target has more than two.", "VALUE", each=lambda v: v)
    id: str | None = text("The column that identifies a case. The model never sees it.", "COLUMN")


class Replay(Options):
    """How a labelled table is streamed."""

    history: float = number(0.0, "The share of rows that is the past, known before the first decision.", most=1)
    batch: int = whole(32, "How many cases arrive together.", least=1)
    delay: int = whole(0, "How many further cases arrive before an outcome is known.")


class Runs(Options):
    """How often a study is repeated."""

    seeds: int = whole(5, "How many times to repeat the run, each in another order.", least=1)
    seed: int = whole(0, "The first seed.")
    jobs: int | None = whole(None, "How many processes to use. By default, one per core.", least=1)


class Repetition(Runs):
    """How long and how often one of the paper's experiments runs."""

    seeds: Any = whole(None, "How many runs. By default 5, and 100 for the theory.", least=1)
    rounds: int | None = whole(None, "How many rounds. By default 2,000, and a million for the theory.", least=1)
