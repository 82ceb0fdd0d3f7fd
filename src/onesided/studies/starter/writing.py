"""The text of a starter file: TOML, with comments on what to check and what to fill in."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import tomlkit
from tomlkit.items import Array, Item

from onesided.io.reading import Table
from onesided.studies.starter.names import column_called, columns_of_kind
from onesided.studies.starter.outcomes import MAX_STATUSES, VERDICTS, statuses_in
from onesided.utils.errors import listed, printable

_WIDTH = 100


def settings_text(
    table: Table, given: Mapping[str, Any], guessed: Mapping[str, Any], leaks: Mapping[str, str], kept: Sequence[str]
) -> str:
    """Write the given and guessed options as TOML, with comments on what to check and what to fill in.

    Args:
        leaks: The reason for each column that is to be dropped.
        kept: The columns that the model would still see.
    """
    left = {**given, **guessed}

    def entry(key: str, meaning: str, example: Any = "...", *, needed: bool = False) -> list[str]:
        if key in left:
            return [*_comment("CHECK this guess. " * (key in guessed) + meaning), *_assignment(key, left.pop(key))]
        return [*_comment("FILL IN. " * needed + meaning), *(f"# {line}" for line in _assignment(key, example))]

    target = column_called(table, left.get("target"))
    if target is None:
        choices = [name for name, column in table.found.columns.items() if 1 < column.n_unique() <= MAX_STATUSES]
        holds = f" These have few values: {listed(choices)}." * bool(choices)
        values = []
        unnamed = []
        unchecked = "FILL IN. Leaks were not looked for. Run inspect again with --target. "
    else:
        values = statuses_in(target)
        holds = f" It holds {listed(values)}."
        unchecked = ""
        named = [value for key in VERDICTS for value in guessed.get(key, ())]
        unnamed = [value for value in values if value not in named] if named else []
    only_bad = len(values) == 1 or "good_after" in left
    date_columns = columns_of_kind(table, "date")
    dates = " No column was read as dates. If one holds them as numbers, run inspect again with --date."
    if date_columns:
        dates = f" The dates are {listed(date_columns)}."
    amount = left.get("amount", "amount")
    is_loan = "interest" in left
    if is_loan:
        stakes = [
            *entry("interest", 'The yearly rate: a share, or with " %" at its end a percentage.'),
            *entry("term", 'The months of level instalments, or with " years" at its end the years.'),
            *entry("cost_of_funds", "What money costs you a year, as a share. Default: 0.", 0.04, needed=True),
            *entry("profit", "The cash received less the amount. Recoveries are learned from it.", f"paid - {amount}"),
        ]
    else:
        assumed = " The margin here is only assumed, so put in your own." * ("gain" in guessed)
        fee = " Add your chargeback fee." * ("loss" in guessed)
        stakes = [
            *entry("gain", f"What a good case earns: a number or a formula.{assumed}", f"0.1 * {amount}", needed=True),
            *entry("loss", f"What a bad case costs, in the same unit.{fee}", f"0.5 * {amount}", needed=True),
        ]
    earlier = left.pop("drop", [])
    dropped = dict.fromkeys([earlier] if isinstance(earlier, str) else earlier, "") | dict(leaks)
    parts = [
        _comment(
            f"Settings for {table.name or 'a table'}, to pass with --settings. Each key is the name of a flag. Look at "
            "every CHECK and FILL IN. A setting that starts with # is an example, and has no effect."
        ),
        [
            *entry("target", f"The column that holds the outcome.{holds}", needed=True),
            *entry("good", "The values that are good.", ["..."], needed=not only_bad),
            *entry("bad", "The values that are bad.", ["..."], needed=only_bad),
            *entry("open", "The values that mean no outcome yet.", ["..."]),
            *(_comment(f"FILL IN. Add each of these to good, bad or open: {listed(unnamed)}.") if unnamed else []),
        ],
        [
            *entry("id", "The column that identifies a case. A desk matches outcomes by it."),
            *entry("date", f"The date of each decision.{dates}", needed=True),
            *entry(
                "outcome_date",
                "The date on which each outcome became known. A last payment comes some months before a charge-off "
                "does, so name the date of the charge-off if you have it.",
                needed=len(date_columns) > 1,
            ),
            *entry("maturity", "The longest that a case can take to turn out bad, if you know it.", "36m"),
            *entry("good_after", "If only bad cases report: the age at which a case is good.", "90d", needed=only_bad),
            *entry("history", "The share of the rows, or the date, from which a backtest starts to decide.", 0.3),
        ],
        [
            *entry("amount", "The sum that is lent or paid out. A budget reserves this much."),
            *stakes,
            *entry("incumbent", "Today's rule, with which the policies are compared.", "score >= 660", needed=True),
            *entry("budget", "The most that cases accepted beyond today's rule may lose.", 100_000),
        ],
        [
            *_comment(unchecked + "CHECK. " * bool(leaks) + "The columns that the model must not see."),
            *_lines("drop", _commented_names(dropped)),
            *_comment(
                "CHECK. The search cannot find every leak. Also drop each of these that was not known at the time "
                f"of the decision: {', '.join(kept)}."
            ),
        ],
        [line for key, value in left.items() for line in _assignment(key, value)],
    ]
    return "\n\n".join("\n".join(part) for part in parts if part) + "\n"


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(printable(text), width, break_on_hyphens=False)


def _comment(text: str) -> list[str]:
    return [f"# {line}" for line in _wrapped(text, _WIDTH - len("# "))]


def _commented_names(reasons: Mapping[str, str]) -> Array:
    """Build a list with a name on each line, and above each name its reason, if it has one."""
    names = tomlkit.array()
    for name, reason in reasons.items():
        for line in _wrapped(f"It {reason}." if reason else "", _WIDTH - len("    # ")):
            names.add_line(comment=line)
        names.add_line(name)
    names.add_line(indent="")
    return names


def _assignment(key: str, value: Any) -> list[str]:
    """Write one setting. It takes a single line, unless it is a list that is too long for that."""
    if isinstance(value, Mapping):  # A [section] would take in all the settings that follow it.
        table = tomlkit.inline_table()
        table.update(value)
        return _lines(key, table)
    item = tomlkit.item(value)
    if isinstance(item, Array):
        item.multiline(len(f"{key} = {item.as_string()}") > _WIDTH)
    return _lines(key, item)


def _lines(key: str, item: Item) -> list[str]:
    """Write a key and its value as lines of TOML, in which every character can be seen."""
    text = tomlkit.dumps({key: item})
    return ["".join(map(_visible, line)) for line in text.rstrip("\n").split("\n")]


def _visible(character: str) -> str:
    r"""Escape a character that TOML allows in a string, but that is invisible or could change what a terminal shows.

    >>> print(_visible("\u202e"))
    \U0000202e
    """
    if "\ud800" <= character <= "\udfff":  # It stands for a byte of an argument that was not UTF-8.
        return "\ufffd"
    return character if character.isprintable() else f"\\U{ord(character):08x}"
