"""A file for a desk, and the search for its faulty rows."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from onesided.desk import Desk
from onesided.desk.calls import Plan
from onesided.desk.desk import session_of
from onesided.desk.session import Session, Written
from onesided.io.parsing.labels import find, fold
from onesided.io.reading import Table, read
from onesided.options.declare import from_options
from onesided.options.groups import ReadOptions
from onesided.utils.errors import InputError, RowError, notify, rows_among

_MAX_FAULTS = 20
Rows = list[int]


@dataclass(frozen=True, eq=False)
class Feed:
    """A file, with its `options`: those `given` now, and those that the desk remembers. `written` gathers its loads."""

    desk: Desk
    table: Table
    options: Mapping[str, Any]
    given: Mapping[str, Any]
    skip_bad: bool
    dry_run: bool = False
    written: list[Written] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        desk: Desk,
        source: Any,
        given: Mapping[str, Any],
        skip_bad: bool,
        *,
        typed: bool = True,
        dry_run: bool = False,
    ) -> "Feed":
        """Read a file for a desk. With `typed`, its columns are read in the types and formats that the policy knows."""
        options = session_of(desk).head().settings["table_options"] | dict(given)
        with session_of(desk).reading() as (_, replica):
            history = replica.policy.__onesided_columns__() if typed else ({}, {})
        dated: dict[str, Any] = {options[name]: "date" for name in ("date", "outcome_date") if options.get(name)}
        history = {**dated, **history[0]}, history[1]  # Their numbers count days, whatever the columns are called.
        reading = from_options(ReadOptions, options)
        stated = (options.get("id"), options.get("by", "by"), options.get("reason", "reason"))
        verbatim = [name for name in stated if name and (name == options.get("id") or not _is_among(name, history[0]))]
        table = read(source, reading, history, verbatim=verbatim)
        for notice in table.checked(used=()):
            notify("reading", notice)
        return cls(desk, table, options, given, skip_bad, dry_run)

    @property
    def session(self) -> Session:
        return session_of(self.desk)

    def load(self, plan: Callable[..., Plan], *arguments: Any, outcomes: int = 0) -> Any:
        """Carry out a plan as a batch from this file, or only plan it in a dry run. Returns its answer."""
        note = {"file": self.table.name}
        self.written.append(self.session.load(plan, *arguments, note=note, dry_run=self.dry_run, outcomes=outcomes))
        return self.written[-1].plan.answer

    def column(self, option: str) -> pl.Series | None:
        name = self.options.get(option)
        try:
            return self.table.found.columns[find(name, self.table.found.columns)] if name else None
        except InputError as error:
            raise InputError(f"{self.table.name}: {error} Name it with --{option.replace('_', '-')}.") from None

    def optional(self, option: str) -> pl.Series | None:
        """Return the column that `option` names, or None if this file lacks it, even though the history had it."""
        name = self.options.get(option)
        return self.column(option) if name and _is_among(name, self.table.found.columns) else None

    @property
    def ids(self) -> list[str]:
        ids = self.column("id")
        if ids is None:
            raise InputError("Name the column of ids with --id. Outcomes are matched by it, and repeats are found.")
        return [id or "" for id in ids.cast(pl.String)]

    def taken(self, rows: Rows, attempt: Callable[[Rows], Any], faults: dict[int, str] | None = None) -> Rows:
        """Return the `rows` on which `attempt` raises nothing. Without `skip_bad`, any fault refuses the file."""
        faults = dict(faults or {})
        with warnings.catch_warnings(action="ignore"):
            for row, fault in _faults([row for row in rows if row not in faults], attempt):
                faults[row] = fault
                if len(faults) > _MAX_FAULTS and not self.skip_bad:
                    break
        lines = [f"{self.table.cells.place(row)}: {fault}" for row, fault in sorted(faults.items())]
        if faults and not (self.skip_bad and len(faults) < len(rows)):
            hint = "" if self.skip_bad else " Mend them, or pass --skip-bad to take the other rows."
            heading = f"{self.table.name}: nothing was recorded, because of faults in its rows.{hint}"
            raise InputError("\n".join([heading, *lines[:_MAX_FAULTS], *["..."] * (len(lines) > _MAX_FAULTS)]))
        for line in lines:
            notify("skipped-row", f"Skipped {line}")
        return [row for row in rows if row not in faults]


def _is_among(name: str, names: Iterable[str]) -> bool:
    return fold(name) in map(fold, names)


def _faults(rows: Rows, attempt: Callable[[Rows], Any]) -> Iterator[tuple[int, str]]:
    """Yield each faulty row with its fault. An attempt stops at one kind of fault, so it is repeated on the rest."""
    while rows:
        try:
            with rows_among(rows):
                attempt(rows)
            return
        except RowError as error:
            yield from error.reasons()
            rows = sorted(set(rows) - set(error.rows))


def picked(values: Sequence[Any] | pl.Series | None, rows: Rows) -> Any:
    return None if values is None else values[rows] if isinstance(values, pl.Series) else [values[i] for i in rows]
