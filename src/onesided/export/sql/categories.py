"""The text functions with which SQL finds a cell's category. NULL means giving up."""

from collections.abc import Iterable, Mapping, Sequence

from onesided.export.spelling import INVISIBLE, SPACES, Spelling
from onesided.export.sql.steps import Steps
from onesided.export.sql.writing import all_of, any_of, case, name

_DIGITS = "'0123456789'"
_HALVINGS = 5
"""Halving each run of spaces this often leaves one of up to 32."""


class SqlText:
    """The `TextFunctions` of SQL, for one column. They use no regular expression, since SQLite has none."""

    def __init__(self, column: str, steps: Steps) -> None:
        self._column = column
        self._steps = steps
        self._dialect = steps.dialect

    def spaced_cell(self) -> str:
        dialect = self._dialect
        raw = self.named("text", dialect.as_text(f"t.{name(self._column)}"))
        visible = self.named("visible", dialect.replacing(raw, INVISIBLE, ""))
        spaced = self.named("spaced", f"TRIM({dialect.replacing(visible, SPACES, ' ')}, ' ')")
        for _ in range(_HALVINGS):
            spaced = self.replaced(spaced, {"  ": " "})
        spaced = self.named("spaced", spaced)
        is_unreadable = [dialect.matches(spaced, "*  *")]
        if dialect.name == "sqlite":  # Its patterns stop at a NUL.
            is_unreadable.append(f"INSTR({raw}, CHAR(0)) > 0")
        return case([(any_of(is_unreadable), "NULL")], spaced)

    def given_up(self) -> str:
        return "NULL"

    def text(self, value: str) -> str:
        return self._dialect.text(value)

    def named(self, stage: str, value: str) -> str:
        return self._steps.let(f"{stage} {self._column}", value)

    def case(self, branches: Sequence[tuple[str, str]], otherwise: str) -> str:
        return case(branches, otherwise)

    def looked_up(self, cell: str, table: Mapping[str, str], otherwise: str) -> str:
        branches = [(f"{cell} = {self.text(spelling)}", self.text(result)) for spelling, result in table.items()]
        return case(branches, otherwise)

    def replaced(self, cell: str, letters: Mapping[str, str]) -> str:
        for old, new in letters.items():
            cell = self._steps.shallow(self._column, f"REPLACE({cell}, {self.text(old)}, {self.text(new)})")
        return cell

    def lower(self, cell: str) -> str:
        return self._dialect.lower(cell)

    def without_final_stop(self, cell: str) -> str:
        cell = self.named("lowered", cell)
        return f"COALESCE(NULLIF(RTRIM({cell}, '. '), ''), {cell})"

    def as_code(self, cell: str) -> str:
        matches = self.matches
        unsigned = self.named("unsigned", case([(matches(cell, "[-+]*"), f"SUBSTR({cell}, 2)")], cell))
        rest = self.named("rest", f"LTRIM({unsigned}, {_DIGITS})")
        whole = self.named("whole", f"SUBSTR({unsigned}, 1, LENGTH({unsigned}) - LENGTH({rest}))")
        has_decimals = matches(rest, "[.,][0-9]*")
        decimals = self.named("decimals", case([(has_decimals, f"SUBSTR({rest}, 2)")], "''"))
        tail = self.named("tail", case([(has_decimals, f"LTRIM(SUBSTR({rest}, 2), {_DIGITS})")], rest))

        powers = [matches(tail, f"e{sign}{digits}") for sign in ("", "[-+]") for digits in ("[0-9]", "[0-9][0-9]")]
        parts = [
            case([(matches(cell, "[-]*"), "'-'")], "''"),
            f"COALESCE(NULLIF(LTRIM({whole}, '0'), ''), '0')",
            f"RTRIM(RTRIM('.' || {decimals}, '0'), '.')",
        ]
        branches = [
            (f"LENGTH({whole}) NOT BETWEEN 1 AND 40", cell),
            (any_of(powers), "NULL"),
            (f"{tail} = '' AND LENGTH({decimals}) <= 20", " || ".join(parts)),
        ]
        return case(branches, cell)

    def among(self, cell: str, values: Iterable[str]) -> str:
        return self._dialect.among_texts(cell, values)

    def matches(self, cell: str, pattern: str) -> str:
        return self._dialect.matches(cell, pattern)

    def has_other_than(self, cell: str, ranges: Iterable[tuple[str, str]]) -> str:
        return self._dialect.has_other_than(cell, ranges)

    def is_whole(self, cell: str) -> str:
        return f"LTRIM(LTRIM({cell}, '-'), {_DIGITS}) IN ('', '.0')"

    def all_of(self, conditions: Sequence[str]) -> str:
        return all_of(conditions)

    def any_of(self, conditions: Sequence[str]) -> str:
        return any_of(conditions)

    def negated(self, condition: str) -> str:
        return f"NOT {condition}"


def respelt(spelling: Spelling[str], steps: Steps) -> str:
    """The category, with a number spelt as in the history: 7.0 becomes 007, as in `ColumnFormats.respelled`."""
    write = SqlText(spelling.vocabulary.column, steps)
    cell = spelling.category
    is_whole = [
        write.matches(cell, "[-0-9]*"),
        write.matches(cell, "*[0-9][.]0"),
        f"LTRIM(SUBSTR({cell}, 2), {_DIGITS}) = '.0'",
    ]
    plain = write.named("plain", case([(all_of(is_whole), f"SUBSTR({cell}, 1, LENGTH({cell}) - 2)")], cell))

    seen = spelling.vocabulary.seen_numbers
    spelt_in_one_way = {code: alike[0] for code, alike in seen.items() if len(alike) == 1}
    is_ambiguous = f"{spelling.code} IS NULL OR {write.among(spelling.code, seen)}"
    by_code = write.looked_up(spelling.code, spelt_in_one_way, case([(is_ambiguous, "NULL")], plain))

    categories = [each for alike in seen.values() for each in alike]
    branches = [
        (write.among(cell, categories), cell),
        (f"NOT {write.matches(spelling.tidy, '*[0-9]')}", cell),
        (write.among(plain, categories), plain),
    ]
    return write.named("respelt", case(branches, by_code))
