"""Reading a cell of text in SQL, in the stages that `export/vocabulary.py` describes. NULL means giving up."""

from collections.abc import Iterable, Mapping
from functools import cached_property

from onesided.export.sql.steps import Steps
from onesided.export.sql.writing import all_of, any_of, case, name
from onesided.export.vocabulary import INVISIBLE, MIN_TOKEN, SPACES, Vocabulary, plain_ranges, ranges_of
from onesided.io.parsing.labels import is_number
from onesided.io.parsing.survey import NO_VALUE

_DIGITS = "'0123456789'"
_HALVINGS = 5
"""Halving each run of spaces this often leaves one of up to 32."""


class Spelling:
    """One column's cell at each stage. An empty cell is '' at all of them."""

    def __init__(self, vocabulary: Vocabulary, steps: Steps) -> None:
        self.vocabulary = vocabulary
        self._steps = steps
        self._dialect = steps.dialect

    @cached_property
    def _raw(self) -> str:
        return self._let("text", self._dialect.as_text(f"t.{name(self.vocabulary.column)}"))

    @cached_property
    def tidy(self) -> str:
        visible = self._let("visible", self._dialect.replacing(self._raw, INVISIBLE, ""))
        spaced = self._let("spaced", f"TRIM({self._dialect.replacing(visible, SPACES, ' ')}, ' ')")
        halvings = [("  ", " ")] * _HALVINGS
        return self._let("tidy", self._replaced(spaced, [*halvings, *self.vocabulary.accents.items()]))

    @cached_property
    def folded(self) -> str:
        dialect = self._dialect
        lowered = self._let("lowered", dialect.lower(self._replaced(self.tidy, self.vocabulary.capitals.items())))
        strange = [dialect.has_other_than(self.tidy, plain_ranges()), dialect.matches(self.tidy, "*  *")]
        if dialect.name == "sqlite":  # Its patterns stop at a NUL.
            strange.append(f"INSTR({self._raw}, CHAR(0)) > 0")
        branches = [*self._table(self.tidy, self.vocabulary.unusual), (any_of(strange), "NULL")]
        return self._let("folded", case(branches, f"COALESCE(NULLIF(RTRIM({lowered}, '. '), ''), {lowered})"))

    @cached_property
    def category(self) -> str:
        branches = self._among_codes() if self.vocabulary.coded else []
        if self.vocabulary.has_tokens:
            is_token = [
                f"{self.folded} IS NOT NULL",
                f"LENGTH({self.tidy}) >= {MIN_TOKEN}",
                self._dialect.matches(self.tidy, "*[0-9]*"),
                self._dialect.matches(self.tidy, "*[a-z]*[A-Z]*"),
                "NOT " + self._dialect.matches(self.tidy, "*[^A-Za-z0-9_+/=-]*"),
            ]
            branches.append((all_of(is_token), self.tidy))
        return self._let("category", case(branches, self.folded))

    @cached_property
    def code(self) -> str:
        if not self.vocabulary.has_codes:
            return self.category
        matches = self._dialect.matches
        cell = self.category
        unsigned = self._let("unsigned", case([(matches(cell, "[-+]*"), f"SUBSTR({cell}, 2)")], cell))
        rest = self._let("rest", f"LTRIM({unsigned}, {_DIGITS})")
        whole = self._let("whole", f"SUBSTR({unsigned}, 1, LENGTH({unsigned}) - LENGTH({rest}))")
        has_decimals = matches(rest, "[.,][0-9]*")
        decimals = self._let("decimals", case([(has_decimals, f"SUBSTR({rest}, 2)")], "''"))
        tail = self._let("tail", case([(has_decimals, f"LTRIM(SUBSTR({rest}, 2), {_DIGITS})")], rest))

        powers = [matches(tail, f"e{sign}{digits}") for sign in ("", "[-+]") for digits in ("[0-9]", "[0-9][0-9]")]
        parts = [
            case([(matches(cell, "[-]*"), "'-'")], "''"),
            f"COALESCE(NULLIF(LTRIM({whole}, '0'), ''), '0')",
            f"RTRIM(RTRIM('.' || {decimals}, '0'), '.')",
        ]
        branches = [
            *self._table(cell, {"true": "1", "false": "0"} | self.vocabulary.powers),
            (f"LENGTH({whole}) NOT BETWEEN 1 AND 40", cell),
            (any_of(powers), "NULL"),
            (f"{tail} = '' AND LENGTH({decimals}) <= 20", " || ".join(parts)),
        ]
        return self._let("code", case(branches, cell))

    @cached_property
    def key(self) -> str:
        vocabulary = self.vocabulary
        if not vocabulary.split_codes:
            return self.code
        branches = [
            (self._dialect.among_texts(self.category, vocabulary.split_keys), self.category),
            (self._dialect.among_texts(self.code, sorted(vocabulary.split_codes)), "NULL"),
        ]
        return self._let("key", case(branches, self.code))

    @cached_property
    def respelt(self) -> str:
        """The category, with a number spelt as in the history: 7.0 becomes 007, as in `ColumnFormats.respelled`."""
        dialect = self._dialect
        cell = self.category
        is_whole = [
            dialect.matches(cell, "[-0-9]*"),
            dialect.matches(cell, "*[0-9][.]0"),
            f"LTRIM(SUBSTR({cell}, 2), {_DIGITS}) = '.0'",
        ]
        plain = self._let("plain", case([(all_of(is_whole), f"SUBSTR({cell}, 1, LENGTH({cell}) - 2)")], cell))
        seen = self.vocabulary.seen_numbers
        categories = [each for alike in seen.values() for each in alike]
        branches = [
            (dialect.among_texts(cell, categories), cell),
            (f"NOT {dialect.matches(self.tidy, '*[0-9]')}", cell),
            (dialect.among_texts(plain, categories), plain),
            *self._table(self.code, {code: alike[0] for code, alike in seen.items() if len(alike) == 1}),
            (f"{self.code} IS NULL OR {dialect.among_texts(self.code, seen)}", "NULL"),
        ]
        return self._let("respelt", case(branches, plain))

    @cached_property
    def is_foreign(self) -> str:
        """Whether the cell has a character that may not have been folded."""
        return self._dialect.has_other_than(self.folded, ranges_of(self.vocabulary.alphabet))

    @cached_property
    def is_word(self) -> str:
        """Whether the cell is sure not to be a number with a sign, a currency or a unit."""
        matches = self._dialect.matches
        has_digits = matches(self.tidy, "*[0-9]*")
        starts_with_a_letter = matches(self.tidy, "[A-Za-z]*")
        starts_with_a_currency = matches(self.tidy, "[A-Z][A-Z][A-Z][^A-Za-z]*")
        return f"(NOT {has_digits} OR ({starts_with_a_letter} AND NOT {starts_with_a_currency}))"

    @cached_property
    def may_mean_empty(self) -> str:
        """Whether the cell is one like "n/a" or "#REF!", which is empty among numbers but a category among text."""
        is_listed = self._dialect.among_texts(self._dialect.lower(self.tidy), sorted(NO_VALUE - {""}))
        return f"({is_listed} OR {self._dialect.matches(self.tidy, '#*')})"

    def _among_codes(self) -> list[tuple[str, str]]:
        """A `coded` column reads "n/a" as empty, and may read "1,000" or "$7" as a number."""
        dialect = self._dialect
        is_whole = f"LTRIM(LTRIM({self.tidy}, '-'), {_DIGITS}) IN ('', '.0')"
        seen_words = [spelling for spelling in self.vocabulary.seen if not is_number(spelling)]
        is_sure = any_of([is_whole, self.is_word, dialect.among_texts(self.tidy, seen_words)])
        return [
            (dialect.matches(self.tidy, "#*"), "NULL"),
            (self.may_mean_empty, "''"),
            (f"NOT {is_sure}", "NULL"),
        ]

    def _table(self, cell: str, results: Mapping[str, str]) -> list[tuple[str, str]]:
        text = self._dialect.text
        return [(f"{cell} = {text(spelling)}", text(result)) for spelling, result in results.items()]

    def _replaced(self, sql: str, pairs: Iterable[tuple[str, str]]) -> str:
        text = self._dialect.text
        for old, new in pairs:
            sql = self._steps.shallow(self.vocabulary.column, f"REPLACE({sql}, {text(old)}, {text(new)})")
        return sql

    def _let(self, stage: str, sql: str) -> str:
        return self._steps.let(f"{stage} {self.vocabulary.column}", sql)
