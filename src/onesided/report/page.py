"""A self-contained HTML page, which needs no script, font or network request."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, NamedTuple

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
    caption: str = ""


@dataclass(frozen=True)
class Section:
    """A heading over parts: paragraphs, lists of points, `text.Table`s, `Bars`, `Code`, or tuples of charts."""

    heading: str
    parts: Sequence[Any]


class Answer(NamedTuple):
    """The first screen: a sentence that sums it up, then a label with some sentences for each question."""

    headline: str
    lines: Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Code:
    """A formula, set apart so that it can be copied."""

    text: str


def html(title: str, answer: Answer, sections: Sequence[Section]) -> str:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {
        "kind": lambda part: type(part).__name__,
        "plain": lambda s: printable(s.replace("\n", " ")),
    }
    template = environment.from_string(files("onesided.report").joinpath("page.html").read_text(encoding="utf-8"))
    return template.render(title=title, answer=answer, sections=[section for section in sections if section.parts])
