"""A starter file of settings: guesses at a table's outcome, id and date, and the TOML that puts them to the user."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl
import tomlkit
from tomlkit.items import Array, Item

from onesided.io.parsing.columns import texts_in
from onesided.io.parsing.labels import fold, names_an_id, words_of
from onesided.io.parsing.survey import NO_VALUE
from onesided.io.reading import Table
from onesided.utils.errors import listed, printable

_WIDTH, _MAX_STATUSES = 100, 12
_VERDICTS = {
    "good": r"good|paid|repaid|settled in full|legit|legitimate|genuine",
    "bad": r"bad|lost|loss|unpaid|default(ed)?|fraud(ulent)?|charged? ?(off|back)|writ(e|ten) ?off",
    "open": r"open|current|active|pending|late|grace|issued",
}
_OPPOSITE = {"good": "bad", "bad": "good"}
_ANSWERS = {"1": True, "true": True, "yes": True, "y": True, "0": False, "false": False, "no": False, "n": False}
_TARGET_NAME = re.compile(r"^(y|target|label|outcome|class)$")
_STATUS_NAME = re.compile(r"\b(status|outcome|result|target|label)\b")
_DECISION_NAME = re.compile(r"^(date|time|timestamp)$|\b(issue|origin|appl|deci|made|start|creat|fund|order|trans)")
_OTHER_TIME = re.compile(r"\b(prev|previous|prior|past|history|ever|file|first|last|birth|employment|job|account)\b")
"""Words which show that a column is about something other than this case."""


def guesses(table: Table, given: Mapping[str, Any]) -> dict[str, Any]:
    """Guess the id, the date, the target and the meaning of its values, from names. What is in doubt is left out."""
    columns = {name: column for name, column in table.found.columns.items() if name not in table.found.faults}
    full = [name for name, column in columns.items() if not column.null_count()]
    ids = [name for name in full if names_an_id(name) and columns[name].is_unique().all()]
    dates = [name for name in _dates(table) if name in full and _names(_DECISION_NAME, name)]
    scores = {name: _target_score(column) for name, column in columns.items()}
    targets = [name for name, score in scores.items() if score == max(scores.values()) > 1]
    likely = {"id": ids[:1], "date": dates, "target": targets}
    found: dict[str, Any] = {key: names[0] for key, names in likely.items() if len(names) == 1 and key not in given}
    target = fold(given.get("target") or found.get("target", ""))
    if not given.keys() & _VERDICTS.keys():
        for column in (column for name, column in columns.items() if fold(name) == target):
            found |= _meanings(column)
    return found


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

    target = next((c for name, c in table.found.columns.items() if fold(name) == fold(left.get("target", ""))), None)
    if target is None:
        choices = [name for name, column in table.found.columns.items() if 1 < column.n_unique() <= _MAX_STATUSES]
        holds = f" These have few values: {listed(choices)}." * bool(choices)
        values = []
        unnamed = []
        unchecked = "FILL IN. Leaks were not looked for. Run inspect again with --target. "
    else:
        values = _values(target)
        holds = f" It holds {listed(values)}."
        unchecked = ""
        named = [value for key in _VERDICTS for value in guessed.get(key, ())]
        unnamed = [value for value in values if value not in named] if named else []
    only_bad = len(values) == 1
    dates = f" The dates are {listed(_dates(table))}." * bool(_dates(table))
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
        stakes = [
            *entry(
                "gain", "What a good case earns: a number or a formula. Default: 1.", f"0.1 * {amount}", needed=True
            ),
            *entry("loss", "What a bad case costs, in the same unit. Default: 1.", f"0.5 * {amount}", needed=True),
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
            *entry("date", f"The date of each decision.{dates}"),
            *entry("outcome_date", "The date on which each outcome became known. A backtest then waits for it."),
            *entry("maturity", "The longest that a case can take to turn out bad, if you know it.", "36m"),
            *entry("good_after", "If only bad cases report: the age at which a case is good.", "90d", needed=only_bad),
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


def _names(pattern: re.Pattern[str], name: str) -> bool:
    return bool(pattern.search(words_of(name))) and not _OTHER_TIME.search(words_of(name))


def _dates(table: Table) -> list[str]:
    return [name for name, kind in table.found.kinds.items() if kind == "date"]


def _values(column: pl.Series) -> list[str]:
    """List a column's distinct values as text, without those that stand for an empty cell."""
    values = texts_in(column.name, column.drop_nulls().unique().sort())
    return [value for value in values if value and fold(value) not in NO_VALUE - {"none"}]


def _verdict(text: str) -> str | None:
    """Say whether a status or a column's name means "good", "bad" or "open", or return None if that is unclear.

    >>> [_verdict(text) for text in ("Fully Paid", "not_fully_paid", "Does not qualify. Status:Default", "paid late")]
    ['good', 'bad', 'bad', None]
    """
    words = words_of(text.rpartition(":")[2])
    found = [verdict for verdict, pattern in _VERDICTS.items() if re.search(rf"\b({pattern})\b", words)]
    if len(found) != 1 or re.search(r"\b(part|partly|partial|partially)\b", words):
        return None
    return _OPPOSITE.get(found[0]) if re.search(r"\b(no|not|non|never)\b", words) else found[0]


def _meanings(column: pl.Series) -> dict[str, list[str]]:
    """Sort a target's values into good, bad and open. It is empty unless there are both good and bad ones."""
    values = _values(column) if column.n_unique() <= _MAX_STATUSES else []
    verdicts = {value: _verdict(value) for value in values}
    yes = _verdict(column.name)
    if yes in _OPPOSITE and all(fold(value) in _ANSWERS for value in values):
        verdicts = {value: yes if _ANSWERS[fold(value)] else _OPPOSITE[yes] for value in values}
    found = {key: named for key in _VERDICTS if (named := [value for value in values if verdicts[value] == key])}
    return found if found.keys() >= _OPPOSITE.keys() else {}


def _target_score(column: pl.Series) -> int:
    """Weigh the signs that a column is the outcome. A score of 1 is too little to go by."""
    words = words_of(column.name)
    if not 1 < column.drop_nulls().n_unique() <= _MAX_STATUSES or _OTHER_TIME.search(words):
        return 0
    return 2 * bool(_meanings(column)) + (3 if _TARGET_NAME.search(words) else bool(_STATUS_NAME.search(words)))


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
