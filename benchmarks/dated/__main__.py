"""Profit lost on public books, replayed in order of time with late outcomes, against a team with LightGBM.

    ONESIDED_DATA=folder python benchmarks/dated [--seeds 3] [--ablate]        # needs scikit-learn

docs/benchmarks.md has the method, and docs/benchmarks.md the files that the folder must hold.
"""

import argparse
import os
import time
import warnings
from functools import partial
from pathlib import Path

import joblib
import numpy as np
from books import BOOKS, HISTORIES
from lenders import with_lightgbm, with_policy

import onesided
from onesided.models.scorecard.boosted.tuning import BoostingTuning
from onesided.policies.fast_plot.tuning import RuleTuning
from onesided.report import text

LENDERS = {
    "FastPLOT": partial(with_policy, onesided.FastPLOT),
    "Greedy": partial(with_policy, onesided.Greedy),
    "FastPLOT, points": partial(with_policy, partial(onesided.FastPLOT, model=onesided.PointsScorecard())),
    "LightGBM": with_lightgbm,
    "LightGBM, testing": partial(with_lightgbm, test_share=0.05, half_life=0.3),
}
SWITCHES = {
    "trees": ({"trees_from": np.inf}, {}),
    "the level's walk": ({"level_paces": (0,)}, {}),
    "the columns' walk": ({"column_paces": (0,), "score_paces": (0,)}, {}),
    "the old lender's score": ({"old_score_mean": 0, "old_score_sd": 1e-3}, {}),
    "the value of outcomes": ({}, {"worth": 0}),
    "probes": ({}, {"probing": 0}),
}


def without(model, rule):
    """FastPLOT with some of its model's constants changed, and some of its own."""
    boosted = onesided.BoostedScorecard(_tuning=BoostingTuning(**model))
    return partial(with_policy, partial(onesided.FastPLOT, model=boosted, _tuning=RuleTuning(**rule)))


def run(lenders, folder, name, rows, seed):
    """For each history and lender: the percent of the reference's profit that it lost, and its seconds."""
    book, results = BOOKS[name](folder, np.random.default_rng(seed), rows), []
    profit = (book.cases["amount"].to_numpy() * np.where(book.good, book.gain, -book.loss))[book.past :]
    with warnings.catch_warnings(action="ignore"):
        best = profit @ (book.reference() >= book.break_even)[book.past :]
        for history in HISTORIES:
            for lender in lenders:
                started = time.process_time()
                accepted = lender(book, book.funded(history), seed)[book.past :]
                results.append((100 * (1 - profit @ accepted / best), time.process_time() - started))
    return np.reshape(results, (len(HISTORIES), len(lenders), 2))


def ratio(ours, theirs):
    """The geometric mean over the cells. Below 1%, a ratio would measure the reference's own noise."""
    return f"{np.exp(np.log(np.maximum(ours, 1) / np.maximum(theirs, 1)).mean()):.2f}"


def main():
    parser = argparse.ArgumentParser("dated", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--ablate", action="store_true", help="instead, switch off each ingredient in turn")
    arguments = parser.parse_args()
    if not (folder := os.environ.get("ONESIDED_DATA")):
        parser.error("set ONESIDED_DATA to the folder of tables that docs/benchmarks.md describes")

    lenders = [LENDERS["FastPLOT"], *(without(*each) for each in SWITCHES.values())]
    lenders = lenders if arguments.ablate else list(LENDERS.values())
    runs = [(lenders, Path(folder), name, arguments.rows, seed) for name in BOOKS for seed in range(arguments.seeds)]
    results = np.array(joblib.Parallel(-1)(joblib.delayed(run)(*each) for each in runs))
    lost, seconds = np.moveaxis(results.reshape(len(BOOKS), -1, *results.shape[1:]).mean(axis=1), -1, 0)
    if arguments.ablate:
        rows = [
            [name, *(ratio(book[:, j], book[:, 0]) for book in lost), ratio(lost[..., j], lost[..., 0])]
            for j, name in enumerate(SWITCHES, start=1)
        ]
        print(text.table(["Loss without, over loss with", *BOOKS, "All"], rows))
        return
    rows = [
        [name, history, *(f"{each:.1f}" for each in lost[i, j])]
        for i, name in enumerate(BOOKS)
        for j, history in enumerate(HISTORIES)
    ]
    rows.append(["Seconds a run", "", *(f"{each:.1f}" for each in seconds.mean(axis=(0, 1)))])
    print(text.table(["% lost", "History", *LENDERS], rows, left=(0, 1)))
    print("FastPLOT over the better LightGBM of each cell:", ratio(lost[..., 0], lost[..., 3:].min(axis=-1)))
    print("With points over with the default model:", ratio(lost[..., 2], lost[..., 0]))
    print("FastPLOT over Greedy:", *(f"{name} {ratio(*book.T[:2])};" for name, book in zip(BOOKS, lost, strict=True)))


if __name__ == "__main__":
    main()
