"""The common form into which every file format is read, before its columns are typed."""

from dataclasses import dataclass, field

import polars as pl

from onesided.utils.arrays import Integers


@dataclass(eq=False)
class Cells:
    """A file's named columns. They are text, unless the format itself says what a column holds.

    Attributes:
        lines: Where each row is in the file, counted in `unit` from 1.
        sources: The name given to each of the file's columns, by its position.
        facts: The detected format, separator and so on, for `onesided inspect`.
        skipped: The number and the content of each row that was left out, though not empty.
    """

    frame: pl.DataFrame
    lines: Integers | None = None
    unit: str = "row"
    sources: dict[int, str] = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)
    skipped: list[tuple[int, str]] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def place(self, row: int) -> str:
        return f"{self.unit} {row + 1 if self.lines is None else self.lines[row]}"
