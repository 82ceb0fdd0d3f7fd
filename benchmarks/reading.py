"""read_table against polars' own read_csv, on clean files of 30 columns."""

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import onesided


def loans(rows):
    rng = np.random.default_rng(0)
    columns = {f"count_{j}": rng.integers(10 ** (1 + j % 5), size=rows) for j in range(10)}
    columns |= {f"amount_{j}": rng.lognormal(8, 1, rows).round(2) for j in range(12)}
    columns |= {f"kind_{j}": rng.choice(["rent", "own", "mortgage", "other"], rows) for j in range(6)}
    days = np.datetime64("2015-01-01") + rng.integers(3000, size=rows)
    gaps = pl.when(pl.col("count_0") > 0).then(pl.col("amount_0", "count_1"))
    return pl.DataFrame(columns).with_columns(gaps, opened=days, loan_id=pl.format("A-{}", pl.int_range(rows)))


def least_seconds(read, path):
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        read(path)
        seconds.append(time.perf_counter() - started)
    return min(seconds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for rows in (100_000, 1_000_000):
            loans(rows).write_csv(path := Path(folder) / "loans.csv")
            theirs, ours = least_seconds(pl.read_csv, path), least_seconds(onesided.read_table, path)
            print(f"{rows:,} rows: {ours:.2f} s, {ours / theirs:.1f} times polars' {theirs:.2f} s")
