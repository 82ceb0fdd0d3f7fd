"""Plain text that survives being pasted into an email.

The tables do not use rich. Keeping its output plain, unwrapped and independent of the terminal takes as many lines as
`table` has, and it is 80 times as slow: 610 ms against 7 ms for 1,000 rows of 8 cells, with rich 15.
"""

import math
import textwrap
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from onesided.utils.arrays import Floats
from onesided.utils.errors import printable

WIDTH = 100


def table(header: Sequence[str], rows: Sequence[Sequence[str]], left: Collection[int] = (0,)) -> str:
    """Align columns: those in `left` to the left, the others to the right. A newline splits a heading.

    >>> print(table(["Policy", "Profit"], [["greedy", "1,200"]]))
    Policy  Profit
    ------  ------
    greedy   1,200
    """
    rows = [list(map(printable, row)) for row in rows]
    headings = [heading.split("\n") for heading in header]
    height = max(map(len, headings))
    top = list(zip(*([""] * (height - len(lines)) + lines for lines in headings), strict=True))
    widths = [max(map(len, column)) for column in zip(*top, *rows, strict=True)]
    lines = [*top, ["-" * width for width in widths], *rows]
    aligned = (
        [cell.ljust(widths[j]) if j in left else cell.rjust(widths[j]) for j, cell in enumerate(line)] for line in lines
    )
    return "\n".join("  ".join(line).rstrip() for line in aligned)


class Table(NamedTuple):
    """A table that can be printed as text or rendered in an HTML page."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Collection[int] = (0,)

    def __str__(self) -> str:
        return table(*self)


def paragraph(text: str) -> str:
    return textwrap.fill(printable(text), WIDTH, break_on_hyphens=False)


def bullets(heading: str, items: Sequence[str]) -> str:
    filled = (
        textwrap.fill(printable(i), WIDTH, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False)
        for i in items
    )
    return "\n".join([heading, *filled])


def amount(value: float | None, scale: float = 1000) -> str:
    """Format money or a count, with decimals only if `scale`, the largest figure shown beside it, is small.

    >>> amount(-1234.5), amount(0.256, scale=3), amount(None)
    ('-1,234', '0.26', '-')
    """
    if value is None:
        return "-"
    decimals = max(0, 2 - math.floor(math.log10(scale))) if scale > 0 else 0
    return f"{value:z,.{decimals}f}"


def spread(values: Floats, form: str) -> str:
    """Format the mean, with the standard deviation in brackets if there are several values.

    >>> spread(np.array([1.0, 3.0]), ".1f")
    '2.0 (1.4)'
    """
    mean = format(values.mean(), "z" + form)
    return f"{mean} ({np.std(values, ddof=1):{form}})" if len(values) > 1 else mean


def share(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def day(moment: str | None) -> str:
    """The date of a time that is written in ISO's form."""
    return moment[:10] if moment else "-"
