"""The public tables, each with a break-even, a segment, its encodings and the reference's estimates."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from encoding import encode
from reference import cross_fitted

import onesided


@dataclass(frozen=True)
class Source:
    file: str
    target: str
    good: object
    break_even: float
    segment: pl.Expr
    drop: tuple = ()
    header: bool = True  # Without one, the columns are c0, c1 and so on.


# A break-even is the table's share of good cases, so that accepting everyone earns as little as accepting nobody.
# German credit comes with its own costs, 5 to 1.
SOURCES = {
    "adult": Source(
        "adult.test.gz", "c14", ">50K", 0.24, pl.col("c6").is_in(["Exec-managerial", "Prof-specialty"]), ("c2",), False
    ),
    "bank": Source("bank-additional-full.csv.gz", "y", "yes", 0.11, ~pl.col("age").is_between(30, 60), ("duration",)),
    "taiwan": Source(
        "default-of-credit-card-clients.csv.gz",
        "default payment next month",
        0,
        0.78,
        pl.col("EDUCATION") == 1,
        ("ID",),
    ),
    "hmeq": Source("hmeq.csv", "BAD", 0, 0.8, pl.col("JOB").is_in(["Office", "ProfExe"])),
    "german": Source("german.data", "c20", 1, 5 / 6, pl.col("c3") == "A43", header=False),
}
SMALL = "german"


@dataclass(frozen=True)
class Table:
    break_even: float
    views: dict  # The cases, as "raw" columns and in each encoding.
    good: np.ndarray
    reference: np.ndarray
    segment: np.ndarray

    def take(self, rows):
        views = {name: view[rows] for name, view in self.views.items()}
        return replace(
            self, views=views, good=self.good[rows], reference=self.reference[rows], segment=self.segment[rows]
        )


def load(folder, name):
    source = SOURCES[name]
    frame = onesided.read_table(folder / source.file, header=source.header)
    if not source.header:
        frame.columns = [f"c{index}" for index in range(frame.width)]
    cases, good = frame.drop(source.target, *source.drop), (frame[source.target] == source.good).to_numpy()
    segment = frame.select(source.segment.fill_null(False)).to_series().to_numpy()
    views = {"raw": cases, **encode(cases)}
    return Table(source.break_even, views, good, cross_fitted(views, good), segment)
