"""How much profit FastPLOT and Greedy lose on real and simulated tables, and what each ingredient is worth.

    ONESIDED_DATA=folder python benchmarks/quality.py [--seeds 3] [--rows 8000] [--ablate]

A loss is the share of the reference's profit that a policy failed to earn.
"""

import argparse
import os
import warnings
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import polars as pl
from scipy import special

import onesided
from onesided.data.intake import to_cases
from onesided.history.reference import cross_fitted
from onesided.models.scorecard.boosted.tuning import BoostingTuning
from onesided.models.scorecard.tuning import ScorecardTuning
from onesided.policies.fast_plot.tuning import RuleTuning
from onesided.report import text

SITUATIONS = {
    "steady": "the history holds everyone",
    "cold": "no history",
    "banned": "the history rejected the segment",
    "burnt": "as banned, but for 30 loans to the segment that mostly failed",
    "recovered": "the segment did badly in the history, and is fine now",
    "slump": "the segment does badly in the second quarter of the stream",
    "fading": "the segment's odds fall steadily, to a seventh by the end",
    "late": "as banned, and outcomes come a quarter of the stream late",
}
SWITCHES = {
    "the value of outcomes": ({"worth": 0}, {}, {}),
    "caution": ({"caution": 0}, {}, {}),
    "probes": ({"probing": 0}, {}, {}),
    "spells": ({}, {"max_rounds": 0}, {}),
    "fading of outdated labels": ({}, {"fade": 0}, {}),
    "products": ({}, {"max_paired": 0}, {}),
    "trees": ({}, {}, {"trees_from": np.inf}),
}
BATCH = 32


def real_tables(folder, rows):
    """Name, cases, outcomes, break-even and segment."""
    bank = onesided.read_table(folder / "bank-additional-full.csv.gz").drop("duration")
    taiwan = onesided.read_table(folder / "default-of-credit-card-clients.csv.gz").drop("ID")
    adult = onesided.read_table(folder / "adult.test.gz", header=False)
    adult = adult.rename({name: f"c{i}" for i, name in enumerate(adult.columns)}).drop("c2")
    german = onesided.read_table(folder / "german.data", header=False)
    german = german.rename({name: f"c{i}" for i, name in enumerate(german.columns)})
    for name, table, target, good, break_even, segment in (
        ("Bank at 0.12", bank, "y", "yes", 0.12, pl.col("job") == "admin."),
        ("Bank at 0.4", bank, "y", "yes", 0.4, pl.col("age") < 33),
        ("Taiwan at 0.7", taiwan, "default payment next month", 0, 0.7, pl.col("EDUCATION") == 1),
        ("Adult at 0.3", adult, "c14", ">50K", 0.3, pl.col("c6").is_in(["Prof-specialty", "Sales"])),
        ("German at 0.7", german, "c20", 1, 0.7, pl.col("c3") == "A43"),
    ):
        table = table.sample(min(rows, len(table)), seed=0, shuffle=True)
        cases, outcomes = table.drop(target), (table[target] == good).to_numpy()
        members = table.select(segment).to_series().to_numpy()
        yield name, cases, outcomes, cross_fitted(to_cases(cases), outcomes), break_even, members


def simulated_tables(rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 60))
    bent = 1.2 + np.sin(1.5 * x[:, 0]) + 0.8 * x[:, 1] * x[:, 2] - 0.7 * np.maximum(x[:, 3], 0) + 0.6 * x[:, 4]
    for name, cells, score, break_even, members in (
        ("Curved, 8 columns", x[:, :8], bent, 0.7, (x[:, 4] > 0) & (x[:, 5] > -0.3)),
        ("Weak, 60 columns", x, 0.5 + x @ rng.normal(0, 0.16, 60), 0.6, x[:, 0] > 0.4),
    ):
        yield (
            name,
            pl.DataFrame(cells),
            rng.random(rows) < special.expit(score),
            special.expit(score),
            break_even,
            members,
        )


def lost(make_policy, table, situation, seed):
    """Percent of the reference's profit lost in one run."""
    _, cases, good, reference, break_even, member = table
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(good))
    cases, good, reference, member = cases[order], good[order], reference[order], member[order]
    past = 0 if situation == "cold" else len(good) // 5
    progress = (np.arange(len(good)) - past) / (len(good) - past)

    kept = np.ones(len(good))  # The chance that a good case of the segment stays good.
    if situation in ("recovered", "slump"):
        kept[progress < 0 if situation == "recovered" else (progress >= 0.25) & (progress < 0.5)] = 0.5
    if situation == "fading":
        kept = special.expit(special.logit(reference) - 2 * progress.clip(0)) / reference
    funded = ~member[:past] | (situation not in ("banned", "burnt", "late"))
    if situation == "burnt":
        trial = np.flatnonzero(member[:past])[:30]
        funded[trial], kept[trial] = True, 0.35
    kept = np.where(member, kept, 1)
    good, reference = good & (rng.random(len(good)) < kept), reference * kept

    policy = make_policy(gain=1 - break_even, loss=break_even, seed=seed)
    policy.fit(cases[:past].filter(funded), good[:past][funded], rejected=cases[:past].filter(~funded))
    wait = (len(good) - past) // BATCH // 4 if situation == "late" else 0
    reports, accepted = [], []
    for start in range(past, len(good), BATCH):
        decided = policy.decide(cases[start : start + BATCH])
        accepted.append(decided.accept)
        reports.append((decided.ids[decided.accept], good[start : start + BATCH][decided.accept]))
        if len(reports) > wait:
            policy.observe(*reports.pop(0))
    payoff = good[past:] - break_even
    return 100 * (1 - payoff[np.concatenate(accepted)].sum() / payoff[reference[past:] >= break_even].sum())


def without(rule, scorecard, model):
    """FastPLOT with some constants changed: its own, its scorecard's, and those of the rest of its model."""
    boosted = onesided.BoostedScorecard(_tuning=BoostingTuning(scorecard=ScorecardTuning(**scorecard), **model))
    return partial(onesided.FastPLOT, model=boosted, _tuning=RuleTuning(**rule))


def losses(make_policy, tables, seeds):
    """Mean losses by table and situation. Below 1%, a ratio would measure the reference's own noise."""

    def cell(table, situation):
        with warnings.catch_warnings(action="ignore", category=onesided.Notice):
            return np.mean([lost(make_policy, table, situation, seed) for seed in range(seeds)])

    means = joblib.Parallel(-1)(joblib.delayed(cell)(table, name) for table in tables for name in SITUATIONS)
    return np.maximum(means, 1).reshape(len(tables), len(SITUATIONS))


def ratios(ours, theirs):
    """Geometric means by situation, then over all."""
    logs = np.log(ours / theirs)
    return [f"{np.exp(value):.2f}" for value in (*logs.mean(axis=0), logs.mean())]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rows", type=int, default=8000)
    parser.add_argument("--ablate", action="store_true", help="also switch off each ingredient in turn")
    arguments = parser.parse_args()
    folder = os.environ.get("ONESIDED_DATA")
    tables = [*(real_tables(Path(folder), arguments.rows) if folder else ()), *simulated_tables(arguments.rows)]

    ours, greedy = (losses(policy, tables, arguments.seeds) for policy in (onesided.FastPLOT, onesided.Greedy))
    rows = [
        [table[0], *(f"{a:.0f} / {b:.0f}" for a, b in zip(mine, other, strict=True)), ratios(mine[None], other)[-1]]
        for table, mine, other in zip(tables, ours, greedy, strict=True)
    ]
    print(text.table(["% lost: FastPLOT / Greedy", *SITUATIONS, "ratio"], [*rows, ["ratio", *ratios(ours, greedy)]]))
    if arguments.ablate:
        rows = [
            [name, *ratios(losses(without(*switch), tables, arguments.seeds), ours)]
            for name, switch in SWITCHES.items()
        ]
        print("", text.table(["Loss without, over loss with", *SITUATIONS, "all"], rows), sep="\n")


if __name__ == "__main__":
    main()
