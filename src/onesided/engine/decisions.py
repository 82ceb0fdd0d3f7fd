"""What `decide` returns."""

from dataclasses import dataclass, fields

import polars as pl

from onesided.io.writing import to_csv
from onesided.utils.arrays import Flags, Floats, Objects

SETTLERS = ("model", "exploration", "caution", "incumbent", "floor", "budget", "audit", "recorded")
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
            the policy: a rule's name, "incumbent", "floor", "budget" or "audit".
        p_accept: The chance that the policy would accept this case; NaN where that is unknown.
    """

    ids: Objects
    accept: Flags
    p_good: Floats
    explored: Flags
    settled_by: Objects
    p_accept: Floats

    def __len__(self) -> int:
        return len(self.accept)

    def to_csv(self) -> str:
        """The same as CSV, in which no id can act as a spreadsheet's formula, and an unknown number is empty."""
        return to_csv(self.to_frame().fill_nan(None))

    def to_frame(self) -> pl.DataFrame:
        """A polars frame with a row per case. If ids are of mixed types, or huge, they become text."""
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        ids = columns.pop("ids").tolist()
        whole = bool(ids) and not any(isinstance(id, str) or abs(int(id)) >= 2**63 for id in ids)
        columns["settled_by"] = pl.Series(self.settled_by.tolist(), dtype=pl.String)
        id_column = pl.Series(list(map(int, ids))) if whole else pl.Series(list(map(str, ids)), dtype=pl.String)
        return pl.DataFrame({"id": id_column, **columns})
