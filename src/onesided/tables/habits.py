"""How the cases so far were written, so that later ones are read in the same way."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from onesided._base.archive import storable
from onesided.tables.spelling.labels import fold
from onesided.tables.spelling.typed import Style

_MOST_SPELLINGS = 2000
"""Per column. Any further category keeps the spelling that it comes with."""


@storable
@dataclass(frozen=True, eq=False)
class Habits:
    """Each numeric column's style, and in each text column the first spelling of each category, by its `fold`."""

    styles: dict[str, Style] = field(default_factory=dict)
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)

    def with_styles(self, styles: Mapping[str, Style]) -> "Habits":
        """A style is learned once: one odd file must not change how all later ones are read."""
        new = {
            n: s for n, s in styles.items() if n not in self.styles or (s.convention and not self.styles[n].convention)
        }
        return Habits(self.styles | new, self.spellings) if new else self

    def respelled(self, name: str, cells: list[str]) -> tuple[list[str], "Habits"]:
        """The cells in their known spellings, and the habits with any new ones."""
        known = self.spellings.get(name, {})
        try:
            return [known[fold(cell)] for cell in cells], self
        except KeyError:
            grown = dict(known)
        for cell in dict.fromkeys(cells):
            if len(grown) < _MOST_SPELLINGS:
                grown.setdefault(fold(cell), cell)
        return [grown.get(fold(cell), cell) for cell in cells], Habits(self.styles, self.spellings | {name: grown})
