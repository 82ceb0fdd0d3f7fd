"""Building and writing XML. Users' text goes only into attributes and contents, and is escaped there."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from xml.sax.saxutils import quoteattr

from onesided.utils.errors import InputError

_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True, eq=False)
class Element:
    """An element, which has either other elements or text in it."""

    tag: str
    attributes: dict[str, str]
    children: tuple["Element", ...] = ()
    content: str | None = None

    def lines(self, indent: str = "") -> Iterator[str]:
        attributes = "".join(f" {name}={quoteattr(value)}" for name, value in self.attributes.items())
        start = f"{indent}<{self.tag}{attributes}"
        if self.content is not None:
            # A parser may hand over plain text in pieces, of which PMML4S keeps only the last. CDATA comes whole.
            content = self.content.replace("]]>", "]]]]><![CDATA[>")
            yield f"{start}><![CDATA[{content}]]></{self.tag}>"
        elif self.children:
            yield f"{start}>"
            for child in self.children:
                yield from child.lines(indent + "  ")
            yield f"{indent}</{self.tag}>"
        else:
            yield f"{start}/>"


def element(tag: str, /, *children: Element, **attributes: str | float) -> Element:
    return Element(tag, {name: _written(value) for name, value in attributes.items()}, children)


def text_element(tag: str, content: str | float, /, **attributes: str) -> Element:
    return Element(tag, attributes, content=_written(content))


def constant(value: str | float) -> Element:
    return text_element("Constant", value, dataType="string" if isinstance(value, str) else "double")


def field(name: str) -> Element:
    return element("FieldRef", field=name)


def apply(function: str, *arguments: Element | str | float) -> Element:
    """Call one of PMML's built-in functions. A text or a number among the arguments is a constant.

    >>> print(*apply("lowercase", field("<job>")).lines(), sep="\\n")
    <Apply function="lowercase">
      <FieldRef field="&lt;job&gt;"/>
    </Apply>
    """
    expressions = [each if isinstance(each, Element) else constant(each) for each in arguments]
    return element("Apply", *expressions, function=function)


def _written(value: str | float) -> str:
    if not isinstance(value, str):
        return repr(float(value)).removesuffix(".0")
    if _NOT_IN_XML.search(value):
        raise InputError(f"XML cannot hold the control character in {value!r}.")
    return value
