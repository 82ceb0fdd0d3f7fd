"""FastPLOT's time and memory, each beside something else in the same run.

    python benchmarks/speed.py [one] [stream] [million] [odd]        # needs scikit-learn, pandas and vowpalwabbit

With ONESIDED_DATA set, `one` and `stream` use real tables too.
"""

import multiprocessing
import os
import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

import onesided

BATCH = 32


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
        began = time.perf_counter()
        decided = policy.decide(cases[start : start + BATCH])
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
    model = vowpalwabbit.Workspace("--cb_explore_adf --squarecb --gamma_scale 1000 -q ca --quiet")
    for start in range(0, len(lines), BATCH):
        examples = [[f"shared |c {line}", "|a reject", "|a accept"] for line in lines[start : start + BATCH]]
        chances = [model.predict(example) for example in examples]
        for example, chance, outcome in zip(examples, chances, good[start:], strict=False):
            accept = int(rng.random() < chance[1])
            example[1 + accept] = f"0:{accept * (break_even - outcome)}:{chance[accept]} {example[1 + accept]}"
            model.learn(example)
    return time.perf_counter() - began


def one():
    from pandas import DataFrame
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    print("One dict, median: decide against a scikit-learn pipeline's predict_proba (target: 20 times faster)")
    for name, cases, good, break_even in tables():
        texts = cases.select(pl.selectors.string()).columns
        encoder = make_column_transformer(
            (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), cases.drop(texts).columns),
            (OneHotEncoder(handle_unknown="ignore"), texts),
        )
        dicts = cases.to_dicts()
        pipeline = make_pipeline(encoder, LogisticRegression(max_iter=500)).fit(DataFrame(dicts), good)
        policy = onesided.FastPLOT(gain=1 - break_even, loss=break_even).fit(cases, good)
        seconds = {policy.decide: [], (lambda case, model=pipeline: model.predict_proba(DataFrame([case]))): []}
        for start in range(0, 1000, 100):
            for call, record in seconds.items():
                for case in dicts[start : start + 100]:
                    began = time.perf_counter()
                    call(case)
                    record.append(time.perf_counter() - began)
        fast, slow = (1e6 * np.median(record) for record in seconds.values())
        print(f"  {name:10}{fast:6.0f} us against {slow:6.0f} us: {slow / fast:.0f} times faster")


def stream():
    print("20,000 rows in batches of 32, median of 3, against Vowpal Wabbit's SquareCB (target: at most 3 times)")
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
        ours(*simulated(3000))  # Compiles the kernels.
        for part in sys.argv[1:] or ("one", "stream", "million", "odd"):
            {"one": one, "stream": stream, "million": million, "odd": odd}[part]()
