"""A self-contained HTML page, which needs no script, font or network request."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2

from onesided.utils.errors import printable

_MAX_FINDINGS = 3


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
    """A heading over parts: paragraphs, lists of points, `text.Table`s, `Bars`, or tuples of charts."""

    heading: str
    parts: Sequence[Any]


class KeyFigure(NamedTuple):
    """A large figure on the first screen, with up to two small lines below it."""

    label: str
    value: str
    detail: str = ""
    note: str = ""


class Answer(NamedTuple):
    """The first screen. Of the findings that need `attention`, it shows three, and a later section has them all."""

    headline: str
    figures: Sequence[KeyFigure] = ()
    chart: Chart | None = None
    attention: Sequence[str] = ()


def html(title: str, answer: Answer, sections: Sequence[Section]) -> str:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {
        "kind": lambda part: type(part).__name__,
        "plain": lambda s: printable(s.replace("\n", " ")),
    }
    template = environment.from_string(files("onesided.report").joinpath("page.html").read_text(encoding="utf-8"))
    sections = [section for section in sections if section.parts]
    if len(answer.attention) > _MAX_FINDINGS:
        sections.insert(0, Section("Also needs attention", [list(answer.attention[_MAX_FINDINGS:])]))
    answer = answer._replace(attention=answer.attention[:_MAX_FINDINGS])
    return template.render(title=title, answer=answer, sections=sections)
