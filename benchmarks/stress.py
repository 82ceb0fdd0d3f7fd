"""Ten times the usual size, each in a process of its own under a cap on time and memory.

python benchmarks/stress.py [rows] [columns] [categories] [pending] [calls]
"""

import multiprocessing
import resource
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from speed import simulated

import onesided

MAX_SECONDS, MAX_BYTES = 1200, 6 * 2**30


def backtest(folder, *shape):
    cases, good, _ = simulated(*shape)
    cases.with_columns(good=good).write_csv(path := folder / "loans.csv")
    options = {"target": "good", "good": True, "loss": 4, "history": 0.1, "delay": 1000, "seeds": 1, "jobs": 1}
    figures = onesided.backtest(path, policy="fast-plot", report=folder / "page.html", **options).policies["fast-plot"]
    return f"{figures['regret'] / (figures['regret'] + figures['profit']):.1%} of the reference's profit lost"


def rows(folder):
    """A backtest and its page: 400,000 rows"""
    return backtest(folder, 400_000)


def columns(folder):
    """A backtest and its page: 20,000 rows of 500 columns"""
    return backtest(folder, 20_000, 400, 100)


def categories(folder):
    """A backtest and its page: 100,000 rows, six columns of 50,000 categories"""
    return backtest(folder, 100_000, 14, 6, 50_000)


def pending(folder):
    """A desk with a maturity and 100,000 open cases: opened, 10,000 decisions, 50,000 outcomes"""
    cases, good, _ = simulated(130_000)
    start, still_open = np.datetime64("2020-01-01"), np.arange(20_000, 120_000)
    made = start + np.arange(120_000) // 100
    policy = onesided.FastPLOT(loss=4, maturity="2y", budget=500).fit(
        cases[:20_000],
        good[:20_000],
        at=made[:20_000],
        known_at=made[:20_000] + np.arange(20_000) % 700,
        pending=cases[still_open],
        pending_ids=still_open,
        pending_at=made[still_open],
    )
    onesided.Desk.create(folder / "desk.db", policy).close()
    with onesided.Desk.open(folder / "desk.db") as desk:
        desk.decide(cases[120_000:], at=start + 1200)
        desk.observe(still_open[:50_000], good[still_open[:50_000]], at=start + 1230)
        return f"{desk.status()['pending']:,} pending, {len(desk.verify())} faults in the ledger"


def calls(_):
    """A million calls on one case each: predict_proba, and decide on cases that are rejected"""
    cases, good, _ = simulated(5000)
    policy = onesided.FastPLOT(loss=1e6, budget=0).fit(cases, good)
    dicts, peaks = cases.to_dicts(), []
    for i in range(1_000_000):
        (policy.decide if i % 2 else policy.predict_proba)(dicts[i % 4999])
        if i in (100_000, 999_999):
            peaks.append(peak())
    return f"grew by {1024 * (peaks[1] - peaks[0]):.1f} MB after the first tenth"


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def capped(work):
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_SECONDS, MAX_SECONDS))
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore", category=onesided.Notice):
        began, result = time.perf_counter(), work(Path(folder))
    return f"{work.__doc__}\n  {time.perf_counter() - began:.0f} s, {peak():.2f} GB; {result}"


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rows, columns, categories, pending, calls)}
    for name in sys.argv[1:] or parts:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(pool.submit(capped, parts[name]).result(), flush=True)
