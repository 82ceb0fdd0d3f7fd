"""What early signals are worth: the profit lost with them, over that lost without.

    ONESIDED_DATA=folder python benchmarks/signals.py [--seeds 3]

The Taiwan table has no dates, so its rows are dealt at random into monthly cohorts. Each account is decided on April's
columns, May's to September's repayment status come as signals, and October's default is the outcome. The other books
are simulated. docs/benchmarks.md has the results.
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
from onesided.report import text

START = np.datetime64("2020-01-01")


def in_months(months):
    return START + np.round(np.asarray(months) * 365.25 / 12).astype(int)


def taiwan(start, rng):
    """Return the table, its signals and the options. The old lender had a year, and then come 18 months."""
    table = onesided.read_table(Path(os.environ["ONESIDED_DATA"]) / "default-of-credit-card-clients.csv.gz")
    month = rng.integers(0 if start != "cold" else 12, 30, size=len(table))
    later = ["PAY_5", "PAY_4", "PAY_3", "PAY_2", "PAY_0"]
    signals = pl.concat(
        table.select("ID", status=column, day=in_months(month + age)) for age, column in enumerate(later, start=1)
    )
    april = table.select("ID", "LIMIT_BAL", "SEX", "EDUCATION", "MARRIAGE", "AGE", "PAY_6", "BILL_AMT6", "PAY_AMT6")
    good = table["default payment next month"] == 0
    rule = {"cold": None, "banned": "PAY_6 <= 0 and LIMIT_BAL <= 200000"}[start]
    options = {"gain": 1, "loss": 3, "maturity": "184d", "incumbent": rule, "history": str(in_months(12))}
    return april.with_columns(good=good, day=in_months(month), ended=in_months(month + 6)), signals, options


def loans(start, rng, *, same_slopes, count=24_000):
    """Loans of 36 months. For four years the old lender banned a trade that is riskier, or has other risk factors."""
    month = rng.integers(0 if start != "cold" else 48, 72, size=count // (3 if start == "cold" else 1))
    x, trade = rng.normal(size=(len(month), 4)), rng.random(len(month)) < 0.3
    score = x[:, 0] + 0.5 * x[:, 1]
    truth = special.expit(1.9 + np.where(trade, score - 1 if same_slopes else 0.2 * x[:, 0] + x[:, 2], score))
    good = rng.random(len(month)) < truth
    lasts = np.where(good, 36, np.ceil(4 + 32 * rng.beta(1.5, 2.5, len(month))))
    table = pl.DataFrame(x).with_columns(ID=np.arange(len(month)), trade=trade, truth=truth, good=good)
    # Six in ten of the loans that will go bad have missed a payment by month 3, and one good loan in twenty has.
    first_missed = np.where(rng.random(len(month)) < np.where(good, 0.05, 0.6), rng.integers(1, 4, len(month)), 99)
    signals = pl.concat(table.select("ID", status=first_missed <= age, day=in_months(month + age)) for age in (1, 2, 3))
    rule = {"cold": None, "banned": "trade == 0"}[start]
    options = {"gain": 1, "loss": 5, "maturity": "36m", "incumbent": rule, "history": str(in_months(48))}
    return (
        table.with_columns(day=in_months(month), ended=in_months(month + lasts)),
        signals,
        options | {"drop": "truth"},
    )


def lost(book, start, kind, seed):
    """The percent of the reference's profit that FastPLOT loses. In the simulation the reference is the truth."""
    rng = np.random.default_rng(seed)
    table, signals, options = book(start, rng)
    if kind == "noise":
        signals = signals.with_columns(status=rng.permutation(signals["status"].to_numpy()))
    options |= {"target": "good", "good": True, "id": "ID", "date": "day", "outcome_date": "ended", "batch": 500}
    with warnings.catch_warnings(action="ignore", category=onesided.Notice):
        given = None if kind == "none" else signals
        result = onesided.backtest(table, signals=given, policy="fast-plot", seeds=1, seed=seed, jobs=1, **options)
    (run,) = result.books["fast-plot"]
    p_good = table["truth"].gather(run["row"]) if "truth" in table.columns else run["reference"]
    expected = p_good * run["gain"] - (1 - p_good) * run["loss"]
    profit = expected if "truth" in table.columns else run["profit"]
    return 100 * (1 - profit.filter(run["accept"]).sum() / profit.filter(expected > 0).sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    books = {"Taiwan": taiwan} if os.environ.get("ONESIDED_DATA") else {}
    books["Loans: a riskier trade"] = partial(loans, same_slopes=True)
    books["Loans: other risk factors"] = partial(loans, same_slopes=False)
    cells = [(name, start) for name in books for start in ("cold", "banned")]
    runs = [(books[name], start, kind, s) for name, start in cells for kind in ("none", "real", "noise") for s in seeds]
    losses = np.reshape(joblib.Parallel(-1)(joblib.delayed(lost)(*run) for run in runs), (len(cells), 3, -1)).mean(2)
    rows = [
        [name, start, *(f"{each:.1f}" for each in loss), *(f"{each / loss[0]:.2f}" for each in loss[1:])]
        for (name, start), loss in zip(cells, losses, strict=True)
    ]
    header = ["Book", "Start", "% lost: none", "Signals", "Noise", "Signals / none", "Noise / none"]
    print(text.table(header, rows, left=(0, 1)))


if __name__ == "__main__":
    main()
