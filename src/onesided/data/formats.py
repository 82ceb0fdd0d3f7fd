"""How the cases so far were written, so that later ones are read in the same way."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from onesided.parsing.labels import fold
from onesided.parsing.typed import Style

_MAX_SPELLINGS = 2000
"""The most spellings remembered per column. Any further category keeps the spelling that it comes with."""


@dataclass(frozen=True, eq=False)
class ColumnFormats:
    """Each numeric column's style, and in each text column the first spelling of each category, by its `fold`."""

    styles: dict[str, Style] = field(default_factory=dict)
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)

    def with_styles(self, styles: Mapping[str, Style]) -> "ColumnFormats":
        """Add the styles not yet known. A known one stays, so that one odd file cannot change how later ones read."""
        new = {
            n: s for n, s in styles.items() if n not in self.styles or (s.convention and not self.styles[n].convention)
        }
        return ColumnFormats(self.styles | new, self.spellings) if new else self

    def respelled(self, name: str, cells: list[str]) -> tuple[list[str], "ColumnFormats"]:
        """Rewrite the cells in their known spellings. Also return the formats with any new spellings added."""
        known, new, spelling = self.spellings.get(name, {}), dict[str, str](), dict.fromkeys(cells, "")
        for cell in spelling:
            if (key := fold(cell)) not in known and len(known) + len(new) < _MAX_SPELLINGS:
                new.setdefault(key, cell)
            spelling[cell] = known[key] if key in known else new.get(key, cell)
        formats = ColumnFormats(self.styles, self.spellings | {name: known | new}) if new else self
        return list(map(spelling.__getitem__, cells)), formats
