"""Changing the parts of a stored value, wherever in it they lie."""

from collections.abc import Callable
from dataclasses import replace
from operator import is_
from typing import Any

from onesided.storage.names import NAME_OF, STORED


def rewritten(value: Any, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to each instance of a stored class, innermost first. The rest stay the same objects."""
    if isinstance(value, tuple | list):
        items = [rewritten(item, change) for item in value]
        return value if all(map(is_, items, value)) else type(value)(items)
    if isinstance(value, dict):
        items = [rewritten(item, change) for item in value.values()]
        return value if all(map(is_, items, value.values())) else dict(zip(value, items, strict=True))
    name = NAME_OF.get(f"{type(value).__module__}.{type(value).__qualname__}")
    if name is None:
        return value
    fields = {attribute: getattr(value, attribute) for attribute in STORED[name].attributes.values()}
    changed = rewritten(fields, change)
    return change(value if changed is fields else replace(value, **changed))
