"""How the library tells its user that something is wrong."""

import difflib
import warnings
from collections.abc import Iterable
from itertools import islice


class InputError(ValueError):
    """The input cannot be used. The message names the cause, and no state has changed."""


class StorageError(RuntimeError):
    """A desk's database could not be reached or written. The call may be repeated."""


class Notice(UserWarning):
    """The input was used, but there is something that the user should know about it."""


def notify(message: str) -> None:
    """Issue a `Notice`."""
    warnings.warn(message, Notice, stacklevel=2)


def printable(text: str) -> str:
    r"""Without anything that a terminal would obey, so that a cell cannot recolour or rewrite what is shown.

    >>> print(printable("a\x1b[31m"))
    a\x1b[31m
    """
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def listed(values: Iterable[object], most: int = 12) -> str:
    """The first few values, quoted, for a message.

    >>> listed("abc", most=2)
    "'a', 'b', ..."
    """
    shown = [repr(value) for value in islice(values, most + 1)]
    return ", ".join(shown[:most] + ["..."] * (len(shown) > most))


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that does not exist, with the nearest one that does.

    >>> print(unknown("column", "incme", ["age", "Income"]))
    There is no column 'incme'. Did you mean 'Income'?
    """
    folded = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.casefold(), folded, n=1)
    if not nearest:
        nearest = [candidate for candidate in folded if name and name.casefold() in candidate]
    if "," in name and all(part.strip().casefold() in folded for part in name.split(",")):
        return InputError(f"There is no {what} {name!r}. To name several, repeat the flag, or give a list.")
    hint = f"Did you mean {folded[nearest[0]]!r}?" if nearest else f"There are: {listed(folded.values())}."
    return InputError(f"There is no {what} {name!r}. {hint}")
