"""A table of early signals on past cases."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from onesided.data.cases import Cases
from onesided.data.codes import with_words_apart
from onesided.data.intake import to_cases
from onesided.history.reading import days_of, typed_cases
from onesided.io.parsing.columns import as_dicts
from onesided.io.parsing.labels import find, fold
from onesided.io.reading import read
from onesided.options.groups import ReadOptions
from onesided.utils.arrays import Floats, Integers, Rows
from onesided.utils.errors import InputError


class PastSignals(NamedTuple):
    """Signals in order of time. `case` is the place of each one's case among the labelled cases."""

    case: Integers
    at: Floats
    cells: Cases

    def only(self, rows: Rows) -> "PastSignals":
        return PastSignals(self.case[rows], self.at[rows], self.cells[rows])


def read_signals(
    options: Mapping[str, Any], ids: list[str | None], decided: Floats | None
) -> tuple[PastSignals, list[str]]:
    """Read the table that the option `signals` names, for the cases with these `ids`. Also returns notices."""
    id = options.get("id")
    day = options.get("signal_date") or options.get("date")
    if not (id and day and decided is not None):
        raise InputError("--signals needs --id and --date, so that each signal has a case and an age.")
    reading = {name: options[name] for name in ("decimal", "dates", "encoding") if name in options}
    table = read(options["signals"], ReadOptions(**reading), ({day: "date"}, {}), verbatim=[id])
    try:
        id = find(id, table.found.columns)
        day = find(day, table.found.columns)
    except InputError as error:
        raise InputError(f"The signals: {error} They need the column in --id, and that in --signal-date.") from None
    names = [name for name in table.found.columns if name not in (id, day)]
    if not names or fold(str(options["target"])) in map(fold, names):
        raise InputError("The signals must have a column besides their id and date, and must not have the target.")
    with_words = [name for name in names if table.has_faulty_rows(name)]
    notices = table.checked(table.found.columns.keys() - with_words)
    at = days_of(table, day)
    cells = typed_cases(table, set(names) - set(with_words))
    if with_words:
        split = with_words_apart({name: table.found.columns[name] for name in with_words}, {})
        cells = cells.beside(to_cases(as_dicts(split)))
    place = {key.strip(): i for i, key in enumerate(ids) if key}
    case = np.array(
        [place.get((key or "").strip(), -1) for key in table.found.columns[id].cast(pl.String)], dtype=np.intp
    )
    wrong = (case >= 0) & ~(at >= decided[case])
    if wrong.any():
        where = table.cells.place(int(wrong.argmax()))
        raise InputError(
            f"The signals: {day!r} is empty, or before its case was decided, in {where}.",
            column=day,
            rows=np.flatnonzero(wrong),
        )
    if (case < 0).all():
        raise InputError(f"None of the {len(case):,} signals has the id of a case in the table.")
    if (case < 0).any():
        notices.append(
            f"{(case < 0).sum():,} of {len(case):,} signals belong to no case in the table, and are left out."
        )
    order = at.argsort(kind="stable")
    return PastSignals(case, at, cells).only(order[case[order] >= 0]), notices
