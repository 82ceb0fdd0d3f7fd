"""What `decide` returns."""

from dataclasses import dataclass, field, fields
from typing import Any, cast
from uuid import UUID

import numpy as np
import polars as pl

from onesided.io.writing import to_csv
from onesided.utils.arrays import Flags, Floats, Integers, Objects
from onesided.utils.forks import require_polars_threads

BELOW_CUT_OFF = "below cut_off"
ABOVE_MAX_BAD_RATE = "above max_bad_rate"
SETTLERS: tuple[str, ...] = (
    "model",
    "exploration",
    "caution",
    "incumbent",
    "floor",
    "budget",
    "audit",
    "refer_band",
    "recorded",
    BELOW_CUT_OFF,
    ABOVE_MAX_BAD_RATE,
)
"""What `settled_by` can hold, other than the name of a rule."""


@dataclass(frozen=True, eq=False)
class Decisions:
    """Arrays with one entry per case, in the order of the cases.

    Attributes:
        ids: As given, or generated. Outcomes are reported under these.
        accept: The decision.
        p_good: The model's own estimate that the case is good, with no bonus.
        explored: Accepted, though the baseline would not have accepted it.
        settled_by: "model" where the decision follows from `p_good` and the break-even, "exploration" for
            an accept that does not, and "caution" for a rejection that does not. Or else the guard that overruled
            the policy: a rule's name, "incumbent", "floor", "budget", "audit", "refer_band", "below cut_off" or
            "above max_bad_rate".
        p_accept: The chance that the policy would accept this case; NaN where that is unknown.
        version: The model version that gave `p_good`; 0 if there was none yet.
        referred: Not accepted, but left for an underwriter, whose decision comes through `record`.
        expected_profit: What accepting the case is expected to earn, by `p_good` and its gain and loss.
        amount: What it is offered: its request, or less for a trial, and 0 if it is not accepted. NaN if no option
            names an amount.
    """

    ids: Objects
    accept: Flags
    p_good: Floats
    explored: Flags
    settled_by: Objects
    p_accept: Floats
    version: Integers = field(default=cast(Any, None))
    referred: Flags = field(default=cast(Any, None))
    expected_profit: Floats = field(default=cast(Any, None))
    amount: Floats = field(default=cast(Any, None))

    def __post_init__(self) -> None:
        for name, unknown in (("version", 0), ("referred", False), ("expected_profit", np.nan), ("amount", np.nan)):
            if getattr(self, name) is None:
                object.__setattr__(self, name, np.full(len(self.accept), unknown))

    def __len__(self) -> int:
        return len(self.accept)

    def to_csv(self) -> str:
        """`to_frame` as CSV. Ids are escaped so that a spreadsheet cannot run them, and NaN becomes an empty cell."""
        require_polars_threads()
        return to_csv(self.to_frame().fill_nan(None))

    def to_frame(self) -> pl.DataFrame:
        """A polars frame with a row per case. If ids are of mixed types, or huge, they become text."""
        columns = {column.name: getattr(self, column.name) for column in fields(self)}
        columns["settled_by"] = pl.Series(self.settled_by.tolist(), dtype=pl.String)
        ids = columns.pop("ids").tolist()
        if ids and all(map(_fits_int64, ids)):
            id_column = pl.Series(list(map(int, ids)))
        else:
            id_column = pl.Series(list(map(str, ids)), dtype=pl.String)
        return pl.DataFrame({"id": id_column, **columns})


def _fits_int64(id: Any) -> bool:
    return not isinstance(id, str | UUID) and abs(int(id)) < 2**63
