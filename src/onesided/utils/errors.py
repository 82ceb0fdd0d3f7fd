"""How the library tells its user that something is wrong."""

import difflib
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any


class InputError(ValueError):
    """The input cannot be used. The message names the cause, and no state has changed.

    Attributes:
        column: The column or argument that is at fault, if it is a single one.
        rows: The rows that are at fault, counted from 0. It is empty if the fault is not in particular rows.
        value: What the first of those rows holds.
    """

    def __init__(self, *args: object, column: str | None = None, rows: Iterable[int] = (), value: Any = None) -> None:
        super().__init__(*args)
        self.column = column
        self.rows = tuple(map(int, rows))
        self.value = value


class RowError(InputError):
    """A fault in some rows. The message is about the first, and `reasons` gives one for each.

    `describe(i, place)` words the fault of `rows[i]`. Its `place` is such as "row 3", or "" to leave that out.
    `allowed_by` names the switch, if any, with which such rows are taken all the same.
    """

    def __init__(
        self,
        rows: Iterable[int],
        describe: Callable[[int, str], str],
        column: str | None,
        value: Any,
        allowed_by: str | None = None,
    ):
        super().__init__(column=column, rows=rows, value=value)
        self._describe = describe
        self.allowed_by = allowed_by
        self.args = (describe(0, f"row {self.rows[0] + 1}") + self._remedy(f"{allowed_by}=True"),)

    def reasons(self) -> Iterator[tuple[int, str]]:
        """Yield each faulty row with its fault, for a command that names the rows in its own way and takes flags."""
        remedy = self._remedy(f"--{self.allowed_by}")
        return ((row, self._describe(i, "") + remedy) for i, row in enumerate(self.rows))

    def among(self, rows: Sequence[int]) -> "RowError":
        """Renumber the error's rows for the whole table, of which only `rows` were checked."""
        return RowError((rows[row] for row in self.rows), self._describe, self.column, self.value, self.allowed_by)

    def _remedy(self, switch: str) -> str:
        return f" If that is meant, pass {switch}." if self.allowed_by else ""

    def __reduce__(self) -> tuple[Any, ...]:
        return InputError, self.args, {"column": self.column, "rows": self.rows, "value": self.value}


def refuse_rows(
    wrong: Any,
    values: Any,
    describe: Callable[[Any, str], str],
    column: str | None = None,
    *,
    allowed_by: str | None = None,
) -> None:
    """Raise a `RowError` if any row is `wrong`. `describe` is given a row's value, and " in row 3" or "".

    >>> refuse_rows([False, True], [5, -1], lambda value, where: f"The amount is {value}{where}.")
    Traceback (most recent call last):
    onesided.utils.errors.RowError: The amount is -1 in row 2.
    """
    rows = wrong.nonzero()[0] if hasattr(wrong, "nonzero") else [row for row, flag in enumerate(wrong) if flag]
    if len(rows):
        raise RowError(
            rows,
            lambda i, place: describe(values[rows[i]], place and f" in {place}"),
            column,
            values[rows[0]],
            allowed_by,
        )


@contextmanager
def rows_among(rows: Any) -> Iterator[None]:
    """Renumber a `RowError` for the whole table, if it comes from a block that checks only `rows` of it."""
    try:
        yield
    except RowError as error:
        raise error.among(rows) from None


class StorageError(RuntimeError):
    """A desk's database could not be reached or written. The call may be repeated."""


class Notice(UserWarning):
    """The input was used, but there is something that the user should know about it.

    Attributes:
        code: What the notice is about, such as "overdrawn". The wording may change, and the code does not.
        data: The names and figures in the message that a program may want, such as {"by": 120.0}.
    """

    def __init__(self, *args: object, code: str = "", data: Mapping[str, Any] | None = None) -> None:
        super().__init__(*args)
        self.code = code
        self.data = dict(data or {})


def notify(code: str, message: str, **data: Any) -> None:
    """Issue a `Notice`."""
    issue(Notice(message, code=code, data=data))


def issue(notice: Notice) -> None:
    """Issue a notice that was made earlier, or in another process."""
    warnings.warn(notice, stacklevel=2)


def distinct(notices: Iterable[Notice]) -> list[Notice]:
    """Leave out the notices that say what an earlier one said."""
    return list({str(notice): notice for notice in notices}.values())


class OnceOnly:
    """A notifier that issues only the first notice with each code."""

    def __init__(self) -> None:
        self._given: set[tuple[str, Hashable]] = set()

    def notify(self, code: str, message: str, *, once_per: Hashable = None, **data: Any) -> None:
        """Issue a notice, unless it has been. A new value of `once_per`, such as another column, issues it again."""
        if (code, once_per) not in self._given:
            notify(code, message, **data)
            self._given.add((code, once_per))


def printable(text: str) -> str:
    r"""Escape control characters, so that a cell cannot recolour or rewrite what a terminal shows.

    >>> print(printable("a\x1b[31m"))
    a\x1b[31m
    """
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def listed(values: Iterable[object], most: int = 12) -> str:
    """Quote and join the first few values, for a message.

    >>> listed("abc", most=2)
    "'a', 'b', ..."
    """
    shown = [repr(value) for value in islice(values, most + 1)]
    return ", ".join(shown[:most] + ["..."] * (len(shown) > most))


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """Build the error for a name that does not exist, suggesting the nearest one that does.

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
