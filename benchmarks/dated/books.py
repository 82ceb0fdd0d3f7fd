"""Public tables as books that unfold in time, and the old lenders who decided their first part."""

from dataclasses import dataclass

import lightgbm
import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import onesided

HISTORIES = ("everyone", "cut-off", "knock-out")
MONTH = 365.25 / 12


@dataclass(frozen=True)
class Book:
    """Cases in order of decision. Times are days since 1970, and `gain` and `loss` are shares of `amount`."""

    cases: pl.DataFrame
    good: np.ndarray
    decided: np.ndarray
    known: np.ndarray
    gain: float
    loss: float
    maturity: int
    score_columns: tuple
    knock_out: pl.Expr

    @property
    def break_even(self):
        return self.loss / (self.gain + self.loss)

    @property
    def past(self):
        """How many cases the old lender decided: three in ten, up to the end of a day."""
        return int(self.decided.searchsorted(self.decided[len(self.good) * 3 // 10], side="right"))

    def numbers(self):
        """The cases as LightGBM takes them, and the places of the categories."""
        texts = [j for j, dtype in enumerate(self.cases.dtypes) if dtype == pl.String]
        return self.cases.with_columns(pl.col(pl.String).rank("dense")).cast(pl.Float64).to_numpy(), texts

    def reference(self):
        """P(good) by LightGBM that knows the date, and the outcome of every case outside the case's own fold."""
        model = lightgbm.LGBMClassifier(n_estimators=250, learning_rate=0.03, num_leaves=8, min_child_samples=60)
        model.set_params(colsample_bytree=0.6, n_jobs=1, verbose=-1, random_state=0)
        fold = np.random.default_rng(0).integers(5, size=len(self.good))
        folds = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(5)]
        cells = np.column_stack([self.numbers()[0], self.decided])
        return cross_val_predict(model, cells, self.good, cv=folds, method="predict_proba")[:, 1]

    def funded(self, history):
        """Whom the old lender accepted. Its score was fitted on the history's own outcomes, which flatters it."""
        past = self.cases[: self.past]
        if history == "everyone":
            return np.ones(len(past), dtype=bool)
        if history == "knock-out":
            return ~past.select(self.knock_out.fill_null(False)).to_series().to_numpy()
        ranks = past.select(pl.col(self.score_columns).rank() / pl.len()).fill_null(0.5).to_numpy()
        score = LogisticRegression().fit(ranks, self.good[: len(past)]).decision_function(ranks)
        return score >= np.median(score)


def days(dates):
    return dates.cast(pl.Date).cast(pl.Int64).to_numpy()


def lending_club(folder, rng, rows):
    """The months are real, and each loan gets a day in its own. A charge-off shows 120 days after the last payment."""
    table = onesided.read_table(folder / "lending-club-2007-2011.csv.gz").sample(rows, seed=int(rng.integers(1000)))
    table = table.with_columns(day=days(table["issue_d"]) + rng.integers(28, size=rows)).sort("day")
    good = table["loan_status"].str.ends_with("Fully Paid").to_numpy()
    decided, last_paid = table["day"].to_numpy(), days(table["last_pymnt_d"].fill_null(table["issue_d"])) + 28
    columns = "term int_rate grade emp_length home_ownership annual_inc verification_status purpose addr_state dti "
    columns += "delinq_2yrs inq_last_6mths open_acc pub_rec revol_bal revol_util total_acc"
    cases = table.select(*columns.split(), amount="funded_amnt")
    ban = (pl.col("home_ownership") == "RENT") & (pl.col("annual_inc") < 70_000)
    known = np.maximum(last_paid, decided) + 120 * ~good
    return Book(cases, good, decided, known, 0.1, 0.5, 1500, ("annual_inc", "inq_last_6mths", "revol_util"), ban)


def bank(folder, rng, rows):
    """The file is in order of time and names the months, over which its calls are spread. An answer takes ten days."""
    table = onesided.read_table(folder / "bank-additional-full.csv.gz")
    number = table["month"].str.to_titlecase().str.replace("$", " 1 2000").str.to_date("%b %d %Y").dt.month()
    table = table.with_columns(since=12 * (number.diff() < 0).fill_null(False).cum_sum() + number - 1)
    table = table.with_columns(day=(pl.col("since") + pl.int_range(pl.len()).over("since") / pl.len().over("since")))
    table = table[np.sort(rng.choice(len(table), rows, replace=False))]
    decided = np.datetime64("2008-01-01").astype(int) + (table["day"].to_numpy() * MONTH).astype(int)
    cases = table.drop("y", "duration", "since", "day").with_columns(amount=1)
    ban = pl.col("marital") == "single"
    return Book(cases, (table["y"] == "yes").to_numpy(), decided, decided + 10, 7, 1, 10, ("age", "campaign"), ban)


def taiwan(folder, rng, rows):
    """The table has no dates, so it is dealt out over three years. Defaults are given delays of up to a year."""
    table = onesided.read_table(folder / "default-of-credit-card-clients.csv.gz")
    table = table.sample(rows, seed=int(rng.integers(1000)), shuffle=True)
    good = (table["default payment next month"] == 0).to_numpy()
    decided = np.datetime64("2005-01-01").astype(int) + np.arange(rows) * 1095 // rows
    known = decided + np.where(good, 365, 30 + 335 * rng.beta(2, 3, rows)).astype(int)
    cases = table.drop("ID", "default payment next month").rename({"LIMIT_BAL": "amount"})
    ban = (pl.col("EDUCATION") == 1) & (pl.col("AGE") < 40)
    return Book(cases, good, decided, known, 0.1, 0.4, 365, ("amount", "PAY_0", "PAY_AMT1"), ban)


BOOKS = {"Lending Club": lending_club, "Bank Marketing": bank, "Taiwan": taiwan}
