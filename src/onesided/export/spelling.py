"""How an export finds a cell's category, however it is spelt. This is written once, for every target language.

The library matches categories with `tidy`, `fold`, `category` and `as_code`, which know all of Unicode. A database or
a PMML engine can only match and replace characters. So an export works out a cell's *key* in stages. Each stage gives
what the library's function does, or else gives up.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Generic, Protocol, TypeVar

from onesided.export.vocabulary import MIN_TOKEN, Vocabulary, plain_ranges
from onesided.io.parsing.labels import is_number
from onesided.io.parsing.survey import NO_VALUE

SPACES = "\t\n\r\u00a0\u202f\u3000"
INVISIBLE = "\u00ad\u200b\u200e\u200f\u2060\ufeff"
UNMATCHED = "{} is spelt in a way that the export cannot match"
"""The cause that an export gives where it gives up on a column."""
Expression = TypeVar("Expression")


class TextFunctions(Protocol[Expression]):
    """What a target language must be able to do with one column's text."""

    def spaced_cell(self) -> Expression:
        """The cell without `INVISIBLE` characters, with one space for each run of `SPACES`, and none at its ends."""

    def given_up(self) -> Expression:
        """The result for a cell that cannot be read. All later stages hand it on."""

    def text(self, value: str) -> Expression: ...

    def named(self, stage: str, value: Expression) -> Expression:
        """Have a text worked out only once, and return a reference to it."""

    def case(self, branches: Sequence[tuple[Expression, Expression]], otherwise: Expression) -> Expression:
        """The result beside the first condition that holds."""

    def looked_up(self, cell: Expression, table: Mapping[str, str], otherwise: Expression) -> Expression: ...

    def replaced(self, cell: Expression, letters: Mapping[str, str]) -> Expression: ...

    def lower(self, cell: Expression) -> Expression:
        """Lower the letters of ASCII. Other letters may be lowered too."""

    def without_final_stop(self, cell: Expression) -> Expression: ...

    def as_code(self, cell: Expression) -> Expression:
        """Write a number without spare zeros, and give up on one with an exponent. Other text stays as it is."""

    def among(self, cell: Expression, values: Iterable[str]) -> Expression: ...

    def matches(self, cell: Expression, pattern: str) -> Expression:
        """Whether a whole text fits a pattern. That has letters, digits, [classes], and * for any characters."""

    def has_other_than(self, cell: Expression, ranges: Iterable[tuple[str, str]]) -> Expression: ...

    def is_whole(self, cell: Expression) -> Expression:
        """Whether a text is only digits, perhaps with a minus in front and ".0" behind."""

    def all_of(self, conditions: Sequence[Expression]) -> Expression: ...

    def any_of(self, conditions: Sequence[Expression]) -> Expression: ...

    def negated(self, condition: Expression) -> Expression: ...


class Spelling(Generic[Expression]):
    """One column's cell at each stage. An empty cell is "" at all of them."""

    def __init__(self, vocabulary: Vocabulary, functions: TextFunctions[Expression]) -> None:
        self.vocabulary = vocabulary
        self._write = functions

    @cached_property
    def tidy(self) -> Expression:
        """The cell without stray spaces, and with each accent joined to its letter."""
        write = self._write
        return write.named("tidy", write.replaced(write.spaced_cell(), self.vocabulary.accents))

    @cached_property
    def folded(self) -> Expression:
        """The cell in lower case, without a final full stop. It gives up on a character outside `plain_ranges`."""
        write = self._write
        lowered = write.lower(write.replaced(self.tidy, self.vocabulary.capitals))
        is_strange = write.has_other_than(self.tidy, plain_ranges())
        folded = write.case([(is_strange, write.given_up())], write.without_final_stop(lowered))
        return write.named("folded", write.looked_up(self.tidy, self.vocabulary.unusual, folded))

    @cached_property
    def category(self) -> Expression:
        """The folded cell, unless it is a token, in which letter case matters."""
        branches = self._among_codes() if self.vocabulary.coded else []
        if self.vocabulary.has_tokens:
            branches.append((self._is_token(), self.tidy))
        return self._write.named("category", self._write.case(branches, self.folded))

    @cached_property
    def code(self) -> Expression:
        """The category, with a number in its shortest spelling."""
        if not self.vocabulary.has_codes:
            return self.category
        write = self._write
        known = {"true": "1", "false": "0"} | self.vocabulary.powers
        return write.named("code", write.looked_up(self.category, known, write.as_code(self.category)))

    @cached_property
    def key(self) -> Expression:
        """The code; or the category, where the policy keeps several spellings of that code apart."""
        write = self._write
        vocabulary = self.vocabulary
        if not vocabulary.split_codes:
            return self.code
        branches = [
            (write.among(self.category, vocabulary.split_keys), self.category),
            (write.among(self.code, sorted(vocabulary.split_codes)), write.given_up()),
        ]
        return write.named("key", write.case(branches, self.code))

    @cached_property
    def is_word(self) -> Expression:
        """Whether the cell is sure not to be a number with a sign, a currency or a unit."""
        write = self._write
        has_digits = write.matches(self.tidy, "*[0-9]*")
        starts_with_a_letter = write.matches(self.tidy, "[A-Za-z]*")
        starts_with_a_currency = write.matches(self.tidy, "[A-Z][A-Z][A-Z][^A-Za-z]*")
        starts_like_a_word = write.all_of([starts_with_a_letter, write.negated(starts_with_a_currency)])
        return write.any_of([write.negated(has_digits), starts_like_a_word])

    @cached_property
    def may_mean_empty(self) -> Expression:
        """Whether the cell is one like "n/a" or "#REF!", which is empty among numbers but a category among text."""
        write = self._write
        is_listed = write.among(write.lower(self.tidy), sorted(NO_VALUE - {""}))
        return write.any_of([is_listed, write.matches(self.tidy, "#*")])

    def _is_token(self) -> Expression:
        write = self._write
        patterns = ("[^ ]" * MIN_TOKEN + "*", "*[0-9]*", "*[a-z]*[A-Z]*")
        fits = [write.matches(self.tidy, pattern) for pattern in patterns]
        has_another_character = write.matches(self.tidy, "*[^A-Za-z0-9_+/=-]*")
        return write.all_of([*fits, write.negated(has_another_character)])

    def _among_codes(self) -> list[tuple[Expression, Expression]]:
        """A `coded` column reads "n/a" as empty, and may read "1,000" or "$7" as a number."""
        write = self._write
        seen_words = [spelling for spelling in self.vocabulary.seen if not is_number(spelling)]
        is_sure = write.any_of([write.is_whole(self.tidy), self.is_word, write.among(self.tidy, seen_words)])
        return [
            (write.matches(self.tidy, "#*"), write.given_up()),
            (self.may_mean_empty, write.text("")),
            (write.negated(is_sure), write.given_up()),
        ]
