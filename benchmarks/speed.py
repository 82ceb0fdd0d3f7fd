"""FastPLOT's time and memory, each beside something else in the same run.

    python benchmarks/speed.py [one] [bulk] [stream] [first] [million] [odd]

It needs scikit-learn, pandas and vowpalwabbit. With ONESIDED_DATA set, `one`, `bulk` and `stream` use real tables too.
"""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

import onesided
from onesided.policies.base import planner_of

BATCH = 32
SQUARE_CB = "--cb_explore_adf --squarecb --gamma_scale 1000 -q ca --quiet"


def simulated(rows, numeric=14, textual=6, values=8):
    rng = np.random.default_rng(0)
    x, codes = rng.normal(size=(rows, numeric)), rng.integers(values, size=(rows, textual))
    score = 1.5 + x[:, :6] @ np.linspace(0.8, 0.1, 6) + 0.5 * x[:, 0] * x[:, 1] + np.sin(codes[:, :2]).sum(1) / 2
    texts = pl.DataFrame(codes, schema=[f"t{j}" for j in range(textual)]).select(
        ("v" + pl.all().cast(pl.String)).name.keep()
    )
    return pl.DataFrame(x).hstack(texts), rng.random(rows) < expit(score), 0.8


def tables():
    yield "simulated", *simulated(20_000)
    if folder := os.environ.get("ONESIDED_DATA"):
        for name, file, target, good, break_even, drop in (
            ("Taiwan", "default-of-credit-card-clients.csv.gz", "default payment next month", 0, 0.8, "ID"),
            ("Bank", "bank-additional-full.csv.gz", "y", "yes", 0.25, "duration"),
        ):
            table = onesided.read_table(Path(folder) / file).sample(20_000, seed=0, shuffle=True)
            yield name, table.drop(target, drop), (table[target] == good).to_numpy(), break_even


def ours(cases, good, break_even):
    """The seconds of each decide and each observe."""
    policy, seconds = onesided.FastPLOT(gain=1 - break_even, loss=break_even), []
    for start in range(0, len(cases), BATCH):
        part, began = cases[start : start + BATCH], time.perf_counter()
        decided = policy.decide(part)
        between = time.perf_counter()
        policy.observe(decided.ids[decided.accept], good[start : start + BATCH][decided.accept])
        seconds.append((between - began, time.perf_counter() - between))
    return np.array(seconds)


def square_cb(cases, good, break_even):
    """The seconds for the same stream. Writing its features as text is not counted."""
    import vowpalwabbit

    scaled = cases.with_columns((number := pl.selectors.numeric()).sub(number.mean()).truediv(number.std()))
    lines = [
        " ".join(f"c{j}={cell}" if isinstance(cell, str) else f"c{j}:{cell:.4g}" for j, cell in enumerate(row))
        for row in scaled.iter_rows()
    ]
    rng, began = np.random.default_rng(0), time.perf_counter()
    model = vowpalwabbit.Workspace(SQUARE_CB)
    for start in range(0, len(lines), BATCH):
        examples = [[f"shared |c {line}", "|a reject", "|a accept"] for line in lines[start : start + BATCH]]
        chances = [model.predict(example) for example in examples]
        for example, chance, outcome in zip(examples, chances, good[start:], strict=False):
            accept = int(rng.random() < chance[1])
            example[1 + accept] = f"0:{accept * (break_even - outcome)}:{chance[accept]} {example[1 + accept]}"
            model.learn(example)
    return time.perf_counter() - began


def one():
    import vowpalwabbit
    from pandas import DataFrame
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    print("One dict, median, against a scikit-learn pipeline (target: 80 times faster) and SquareCB (2 times slower)")
    for name, cases, good, break_even in tables():
        texts = cases.select(pl.selectors.string()).columns
        encoder = make_column_transformer(
            (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), cases.drop(texts).columns),
            (OneHotEncoder(handle_unknown="ignore"), texts),
        )
        dicts = cases.to_dicts()
        pipeline = make_pipeline(encoder, LogisticRegression(max_iter=500)).fit(DataFrame(dicts), good)
        policy = onesided.FastPLOT(gain=1 - break_even, loss=break_even).fit(cases, good)
        workspace = vowpalwabbit.Workspace(SQUARE_CB)

        def by_square_cb(case, model=workspace):
            line = " ".join(f"c{j}={x}" if isinstance(x, str) else f"c{j}:{x}" for j, x in enumerate(case.values()))
            return model.predict([f"shared |c {line}", "|a reject", "|a accept"])

        calls = (policy.decide, lambda case, model=pipeline: model.predict_proba(DataFrame([case])), by_square_cb)
        seconds = {call: [] for call in calls}
        for start in range(0, 1000, 100):
            for call, record in seconds.items():
                for case in dicts[start : start + 100]:
                    began = time.perf_counter()
                    call(case)
                    record.append(time.perf_counter() - began)
        fast, slow, rival = (1e6 * np.median(record) for record in seconds.values())
        print(
            f"  {name:10}{fast:4.0f} us (99th percentile {1e6 * np.quantile(seconds[policy.decide], 0.99):.0f}); "
            f"pipeline {slow:5.0f} us: {slow / fast:.0f} times faster; "
            f"SquareCB {rival:.0f} us: {fast / rival:.1f} times"
        )


def bulk():
    import lightgbm

    print("predict_proba on a million rows against LightGBM with as many trees, one thread each (target: 1.5 times)")
    for name, cases, good, break_even in tables():
        policy = onesided.FastPLOT(gain=1 - break_even, loss=break_even).fit(cases, good)
        trees = len(planner_of(policy).state.model.scorecard.trees.roots)
        many = cases.sample(1_000_000, with_replacement=True, seed=0)
        # LightGBM gets its cases as a ready array of numbers, and we get the frame with its text.
        coded = pl.selectors.string().rank("dense")
        few, matrix = (each.with_columns(coded).to_numpy(order="c").astype(float) for each in (cases, many))
        settings = {"objective": "binary", "verbose": -1, "num_threads": 1}
        booster, seconds = lightgbm.train(settings, lightgbm.Dataset(few, good), trees), []
        for call in (partial(policy.predict_proba, many), partial(booster.predict, matrix, num_threads=1)):
            seconds.append(min(timeit.repeat(call, number=1, repeat=3)))
        mine, theirs = seconds
        print(f"  {name:10}{trees:4} trees: {mine:.2f} s against {theirs:.2f} s: {mine / theirs:.2f} times")


def first():
    print("Importing, fitting 2,000 rows and deciding twice, in a new process (target: 3 times the later one)")
    with tempfile.TemporaryDirectory() as cache:
        seconds = []
        for label in ("After a fresh install", "Later"):
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            began = time.time()
            done = subprocess.run(
                [sys.executable, __file__, "starting"], env=environment, check=True, capture_output=True
            )
            decided, quick = map(float, done.stdout.split())
            seconds.append(decided - began)
            print(f"  {label}: {seconds[-1]:.1f} s, and {quick - decided:.1f} s for the next hundred dicts")
    print(f"  {seconds[0] / seconds[1]:.1f} times")


def starting():
    """Print the clock's time after two decisions, and after the hundred in which the quick path starts."""
    cases, good, _ = simulated(2000)
    policy = onesided.FastPLOT(loss=4).fit(cases, good)
    for part in (cases[:2], cases[2:102]):
        for case in part.to_dicts():
            policy.decide(case)
        print(time.time())


def stream():
    print("20,000 rows in batches of 32, median of 3, against Vowpal Wabbit's SquareCB (target: at most 1.5 times)")
    for name, *table in tables():
        runs, theirs = zip(*((ours(*table), square_cb(*table)) for _ in range(3)), strict=True)
        total, other = np.median([run.sum() for run in runs]), np.median(theirs)
        decide, observe = 1000 * np.median(runs, axis=0).max(axis=0)
        print(
            f"  {name:10}{total:5.1f} s against {other:4.1f} s: {total / other:.1f} times; "
            f"slowest decide {decide:.0f} ms, observe {observe:.0f} ms"
        )


def measured(*shape):
    table = simulated(*shape)
    ours(*simulated(3000))
    seconds = ours(*table)
    return seconds.sum(), seconds.max(axis=0), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def alone(label, *shape):
    """Run in a process of its own, whose peak memory is then that of the run and its table."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        total, (decide, observe), memory = pool.submit(measured, *shape).result()
    print(f"  {label:36}{total:6.1f} s, {memory:.2f} GB; slowest decide {decide:.3f} s, observe {observe:.2f} s")
    return total


def million():
    print("A million rows against 100,000 (target: at most 12 times, under 2 GB)")
    small, large = (alone(f"{rows:,} rows", rows) for rows in (100_000, 1_000_000))
    print(f"  {large / small:.1f} times")


def odd():
    print("20,000 rows of unusual shapes")
    alone("20 columns", 20_000)
    alone("300 numeric columns", 20_000, 300, 2)
    alone("1,000 numeric columns", 20_000, 1000, 2)
    alone("categories of 5,000 values", 20_000, 14, 2, 5000)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=onesided.Notice):
        parts = {part.__name__: part for part in (one, bulk, stream, first, million, odd)}
        if sys.argv[1:] == ["starting"]:
            sys.exit(starting())
        ours(*simulated(3000))  # Compiles the kernels.
        for part in sys.argv[1:] or parts:
            parts[part]()
