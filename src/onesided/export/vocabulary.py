"""The categories of one column, and the tables with which another system finds them however they are spelt."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, groupby
from typing import TypeVar

from onesided.data.formats import ColumnFormats
from onesided.io.parsing.labels import as_code, category, fold, is_number
from onesided.utils.errors import InputError

MIN_TOKEN = 6
"""The length of the shortest token."""
_ASCII = frozenset(map(chr, range(0x20, 0x7F)))
_CASED_BLOCKS = (range(0xA1, 0x250), range(0x370, 0x530), range(0x1E00, 0x1E9C), range(0x1EA0, 0x1EFA))
"""Latin, Greek and Cyrillic."""
_CASELESS_BLOCKS = (
    range(0x5D0, 0x5EB),  # Hebrew
    range(0x621, 0x64B),  # Arabic
    range(0x2010, 0x2028),  # Dashes and quotation marks
    range(0x20A0, 0x20C0),  # Currencies
    range(0x3041, 0x3100),  # Kana
    range(0x4E00, 0x9FA6),  # Chinese characters
    range(0xAC00, 0xD7A4),  # Hangul
)
_Result = TypeVar("_Result")


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """What matters in one column of text.

    Attributes:
        named: The categories that the model or a rule names.
        formats: The policy's, which hold the spellings that it has seen.
        compared: Whether a rule puts the cell in order, or compares it with another, so that every category matters.
        coded: As in `Schema`.
        exact: As in `Schema`.
    """

    column: str
    named: frozenset[str]
    formats: ColumnFormats
    compared: bool
    coded: bool
    exact: bool

    def key(self, spelling: str) -> str:
        """What `Spelling.key` makes of a cell."""
        code = as_code(spelling)
        return category(spelling) if code in self.split_codes else code

    def grouped(self, result_of: Callable[[str], _Result], default: _Result) -> dict[_Result, list[str]]:
        """Sort the keys by what a function of the library's cell gives for them. Those with `default` are left out."""
        groups = defaultdict[_Result, list[str]](list)
        for key, cell in self._cells.items():
            groups[result_of(cell)].append(key)
        groups.pop(default, None)
        return groups

    @cached_property
    def seen(self) -> list[str]:
        return sorted(self.formats.spellings.get(self.column, {}).values())

    @cached_property
    def seen_numbers(self) -> dict[str, list[str]]:
        """The categories that the policy has seen and that are numbers, by their code."""
        categories = defaultdict[str, list[str]](list)
        for spelling in filter(is_number, self.seen):
            categories[as_code(spelling)].append(category(spelling))
        return dict(categories)

    @cached_property
    def has_tokens(self) -> bool:
        """Whether the letter case of a cell can matter."""
        return self.compared or any(len(each) >= MIN_TOKEN and re.search(r"\d", each) for each in self.named)

    @cached_property
    def has_codes(self) -> bool:
        """Whether it can matter which number a cell is."""
        return self.compared or any(map(is_number, self.named))

    @cached_property
    def split_codes(self) -> frozenset[str]:
        """The numbers whose spellings are different categories, such as the versions 1.1 and 1.10."""
        categories = defaultdict[str, set[str]](set)
        for spelling in filter(is_number, self._spellings):
            cell = self._respelled(spelling) or spelling
            categories[as_code(spelling)].add(category(cell))
        return frozenset(code for code, alike in categories.items() if self.exact or len(alike) > 1)

    @cached_property
    def split_keys(self) -> list[str]:
        """The spellings of the `split_codes` that are known. An export gives up on any other."""
        return [key for key in self._cells if as_code(key) in self.split_codes]

    @cached_property
    def accents(self) -> dict[str, str]:
        """The accented letters in use, by their spelling as a bare letter and marks. Longer spellings come first."""
        in_use = _letters_of([*self._spellings, *self.seen])
        letters = [letter for letter in _plain(_CASED_BLOCKS) if in_use.issuperset(letter.casefold())]
        apart = {unicodedata.normalize("NFD", letter): letter for letter in letters}
        return {spelling: apart[spelling] for spelling in sorted(apart, key=len, reverse=True) if len(spelling) > 1}

    @cached_property
    def alphabet(self) -> frozenset[str]:
        """The characters of the folded categories that matter. A cell with any other is none of those."""
        return _letters_of([*self._spellings, *(self.seen if self.compared else ())])

    @cached_property
    def capitals(self) -> dict[str, str]:
        """How the letters beyond ASCII fold, as far as they fold into the `alphabet`."""
        folded = {letter: letter.casefold() for letter in _plain(_CASED_BLOCKS)}
        return {letter: low for letter, low in folded.items() if low != letter and self.alphabet.issuperset(low)}

    @cached_property
    def unusual(self) -> dict[str, str]:
        """The known spellings with a character outside `plain_ranges`, each with its folded form."""
        plain = _ASCII.union(_plain(_CASED_BLOCKS + _CASELESS_BLOCKS))
        spaced = (" ".join(spelling.split()) for spelling in (*self._spellings, *self.seen))
        return {spelling: fold(spelling) for spelling in spaced if not plain.issuperset(spelling)}

    @cached_property
    def powers(self) -> dict[str, str]:
        """The known categories that are numbers with an exponent, such as 1e5, each with its code."""
        numbers = map(category, filter(is_number, (*self._spellings, *self.seen)))
        return {number: as_code(number) for number in numbers if re.search(r"\de", number)}

    @cached_property
    def _spellings(self) -> list[str]:
        """The ways in which the policy has seen the named categories spelt, and then those in which they are named."""
        codes = set(map(as_code, self.named))
        return [*(spelling for spelling in self.seen if as_code(spelling) in codes), *sorted(self.named)]

    @cached_property
    def _cells(self) -> dict[str, str]:
        """For each key that matters, the cell that the library makes of it. A key that it refuses is left out."""
        cells: dict[str, str] = {}
        for spelling in self._spellings:
            cell = self._respelled(spelling)
            if cell is not None:
                cells.setdefault(self.key(spelling), cell)
        return dict(sorted(cells.items()))

    def _respelled(self, spelling: str) -> str | None:
        """The cell that the library makes of a spelling, as 7 becomes the 007 of the history; None if it refuses it."""
        if not is_number(spelling):
            return spelling
        try:
            (cell,), _ = self.formats.respelled(self.column, [spelling])
        except InputError:
            return None
        return cell


@cache
def plain_ranges() -> list[tuple[str, str]]:
    """The first and last of each run of characters that fold one at a time, whatever stands beside them."""
    return ranges_of(_ASCII.union(_plain(_CASED_BLOCKS + _CASELESS_BLOCKS)))


def ranges_of(characters: Iterable[str]) -> list[tuple[str, str]]:
    """The first and last of each run of consecutive characters.

    >>> ranges_of("cabx")
    [('a', 'c'), ('x', 'x')]
    """
    runs = groupby(enumerate(sorted(characters)), lambda pair: ord(pair[1]) - pair[0])
    listed = ([character for _, character in run] for _, run in runs)
    return [(run[0], run[-1]) for run in listed]


@cache
def _plain(blocks: tuple[range, ...]) -> list[str]:
    """The letters, stops and symbols of some blocks that normalising leaves as they are."""
    characters = map(chr, chain(*blocks))
    return [c for c in characters if unicodedata.category(c)[0] in "LPS" and unicodedata.is_normalized("NFKC", c)]


def _letters_of(spellings: Iterable[str]) -> frozenset[str]:
    return _ASCII.union(*map(fold, spellings))
