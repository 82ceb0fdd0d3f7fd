"""How the cases so far were written, so that later ones are read in the same way."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from onesided.io.parsing.labels import as_code, category, is_number
from onesided.io.parsing.typed import Style
from onesided.utils.errors import InputError, listed

_WHOLE = re.compile(r"^(-?\d+)\.0$")
_MAX_SPELLINGS = 2000
"""The most spellings remembered per column. Any further category keeps the spelling that it comes with."""


@dataclass(frozen=True, eq=False)
class ColumnFormats:
    """Each numeric column's style, and in each text column the first spelling of each category, by its `category`.

    The history settles how numbers and codes are written. Otherwise one request could change how the next is read.
    """

    styles: dict[str, Style] = field(default_factory=dict)
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)

    def with_styles(self, styles: Mapping[str, Style]) -> "ColumnFormats":
        """Add the styles not yet known. A known one stays, so that one odd file cannot change how later ones read."""
        new = {
            n: s for n, s in styles.items() if n not in self.styles or (s.convention and not self.styles[n].convention)
        }
        return ColumnFormats(self.styles | new, self.spellings) if new else self

    def respelled(self, name: str, cells: list[str], *, history: bool = False) -> tuple[list[str], "ColumnFormats"]:
        """Rewrite the cells in their known spellings. Also return the formats with any new spellings added."""
        known = self.spellings.get(name, {})
        texts = {
            cell: cell if category(cell) in known else self._as_known_code(name, cell) for cell in dict.fromkeys(cells)
        }
        formats = self.with_spellings(name, texts.values(), history=history)
        known = formats.spellings.get(name, {})
        spelling = {cell: known.get(category(text), text) for cell, text in texts.items()}
        return list(map(spelling.__getitem__, cells)), formats

    def with_spellings(self, name: str, cells: Iterable[str], *, history: bool = False) -> "ColumnFormats":
        """Add new spellings. Those of numbers are taken only from the history, or else from a column's first cells."""
        known = self.spellings.get(name, {})
        new = dict[str, str]()
        for cell in cells:
            if known and not history and is_number(cell):
                continue
            if category(cell) not in known and len(known) + len(new) < _MAX_SPELLINGS:
                new.setdefault(category(cell), cell)
        return ColumnFormats(self.styles, self.spellings | {name: known | new}) if new else self

    def _as_known_code(self, name: str, cell: str) -> str:
        """Undo what turning a code into a number does to it: it gains ".0", or loses its leading zeros."""
        if not cell[-1:].isdigit():
            return cell
        plain = _WHOLE.sub(r"\1", cell)
        known = self.spellings.get(name, {})
        if plain in known:
            return plain
        alike = self._codes.get(name, {}).get(as_code(cell), [plain])
        if len(alike) > 1 and plain == as_code(cell):
            advice = "Export the column as text, so that it keeps its zeros."
            raise InputError(
                f"Column {name!r} has {cell!r}, which could be any of {listed(alike)}. {advice}", column=name
            )
        return alike[0] if len(alike) == 1 else plain

    @cached_property
    def exact(self) -> tuple[str, ...]:
        """The columns that have one number in more than one spelling."""
        return tuple(name for name, codes in self._codes.items() if any(len(alike) > 1 for alike in codes.values()))

    @cached_property
    def _codes(self) -> dict[str, dict[str, list[str]]]:
        """For each column, the spellings of each number."""
        codes = {name: defaultdict[str, list[str]](list) for name in self.spellings}
        for name, known in self.spellings.items():
            for text in filter(is_number, known.values()):
                codes[name][as_code(text)].append(text)
        return dict(codes)
