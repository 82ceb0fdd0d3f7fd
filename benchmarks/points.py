"""The points scorecard's Gini beside that of optbinning's scorecard, on cases that neither has seen.

ONESIDED_DATA=folder python benchmarks/points.py        # needs optbinning
"""

import os
import warnings
from pathlib import Path

import numpy as np
import optbinning
import pandas as pd
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import onesided
from onesided.report import text

AT_APPLICATION = (
    "loan_amnt term int_rate grade emp_length home_ownership annual_inc verification_status purpose addr_state dti "
    "delinq_2yrs inq_last_6mths mths_since_last_delinq open_acc pub_rec revol_bal revol_util total_acc"
)


def splits(folder):
    """Yield each table's name, cases and outcomes, with the rows to train on in each split."""
    club = onesided.read_table(folder / "lending-club-2007-2011.csv.gz").drop_nulls(["loan_status", "issue_d"])
    good, early = club["loan_status"].str.contains("Fully Paid"), club["issue_d"].dt.year() < 2011
    yield "Lending Club, 2011 from the years before", club[AT_APPLICATION.split()], good.to_numpy(), [early.to_numpy()]
    tables = {
        "Taiwan": ("default-of-credit-card-clients.csv.gz", "default payment next month"),
        "HMEQ": ("hmeq.csv", "BAD"),
    }
    for name, (file, target) in tables.items():
        table = onesided.read_table(folder / file)
        drawn = [np.random.default_rng(seed).random(len(table)) < 0.7 for seed in range(3)]
        yield f"{name}, 30% held out", table.drop(target, "ID", strict=False), (table[target] == 0).to_numpy(), drawn


def with_optbinning(cases, good, unseen):
    frame, unseen = (pd.DataFrame({column.name: column.to_numpy() for column in each}) for each in (cases, unseen))
    texts = [name for name, dtype in cases.schema.items() if dtype == pl.String]
    binning = optbinning.BinningProcess(cases.columns, categorical_variables=texts)
    empirical = {"metric_missing": "empirical", "metric_special": "empirical"}
    card = optbinning.Scorecard(binning, LogisticRegression(max_iter=1000)).fit(frame, 1 - good, **empirical)
    return card.predict_proba(unseen)[:, 0]


def with_ours(model):
    return lambda cases, good, unseen: onesided.Greedy(model=model).fit(cases, good).predict_proba(unseen)[:, 1]


if __name__ == "__main__":
    models = {
        "PointsScorecard": with_ours(onesided.PointsScorecard()),
        "optbinning": with_optbinning,
        "BoostedScorecard": with_ours(onesided.BoostedScorecard()),
    }
    rows = []
    with warnings.catch_warnings(action="ignore"):
        for name, cases, good, seen in splits(Path(os.environ["ONESIDED_DATA"])):
            aucs = [
                [roc_auc_score(good[~s], fit(cases.filter(s), good[s], cases.filter(~s))) for s in seen]
                for fit in models.values()
            ]
            rows.append([name, *(f"{2 * np.mean(each) - 1:.3f}" for each in aucs)])
    print(text.table(["Gini", *models], rows))
