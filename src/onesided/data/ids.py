"""Ids that a spreadsheet has taken for numbers."""

import re
from collections.abc import Container, Iterable

_MAX_DIGITS = 20
_WHOLE_NUMBER = re.compile(rf"0*(\d{{1,{_MAX_DIGITS}}})(?:\.0)?")


def spellings_of(id: str) -> list[str]:
    """What an id may have been before a spreadsheet took its zeros off or added ".0"."""
    match = _WHOLE_NUMBER.fullmatch(id)
    return [match[1].zfill(width) for width in range(len(match[1]), _MAX_DIGITS + 1)] if match else []


def ids_respelt(unknown: Iterable[str], held: Container[str]) -> dict[str, str]:
    """Find the held id, if any, that each unknown one is another spelling of."""
    return {id: original for id in unknown for original in spellings_of(id) if original in held}
