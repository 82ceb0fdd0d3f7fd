"""A self-contained HTML page, which needs no script, font or network request."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import jinja2

from onesided.utils.errors import printable


@dataclass(frozen=True)
class Chart:
    """An inline chart. `svg` is the only text on a page that is not escaped; `caption` is also its alt text."""

    svg: str
    caption: str


@dataclass(frozen=True)
class Bars:
    """Labelled bars. They are HTML, so that a long name wraps and any script has its font."""

    values: dict[str, float]


@dataclass(frozen=True)
class Section:
    """A heading over parts: each a paragraph, a list of points, a `text.Table`, `Bars`, or a tuple (row) of charts."""

    heading: str
    parts: Sequence[Any]


def html(title: str, answer: Sequence[str], sections: Sequence[Section]) -> str:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {
        "kind": lambda part: type(part).__name__,
        "plain": lambda s: printable(s.replace("\n", " ")),
    }
    template = environment.from_string(files("onesided.report").joinpath("page.html").read_text(encoding="utf-8"))
    return template.render(title=title, answer=answer, sections=[section for section in sections if section.parts])
