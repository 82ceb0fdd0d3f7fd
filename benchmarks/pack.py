"""Whether the committee's pack tells the truth about a young book.

    python benchmarks/pack.py intervals verdicts                    # simulated
    ONESIDED_DATA=folder python benchmarks/pack.py lending-club --pages FOLDER

docs/benchmarks.md has the method and the results.
"""

import argparse
import datetime as dt
import os
import tempfile
import warnings
from pathlib import Path
from statistics import NormalDist

import joblib
import numpy as np
import polars as pl
from scipy.optimize import brentq

import onesided
from onesided.data.intake import to_cases
from onesided.metrics.book import Book
from onesided.metrics.outcomes import outcomes
from onesided.metrics.pilot import TIMING_SD
from onesided.metrics.verdicts import Trials, verdict
from onesided.report import desk_page, text
from onesided.training.status import Status
from onesided.utils.arrays import expit

MONTH = 30.4375
TERM = 36 * MONTH
GAIN, LOSS = 1.0, 5.0


def simulated(rng, count, first, last, *, level=-2.2, off=0.0):
    """Loans of 36 months, made from month `first` to `last`. The truth is `off` from the estimates, in log odds."""
    score = rng.normal(size=count)
    at = 18_000 + np.sort(rng.uniform(first, last, count)) * MONTH
    bad = rng.random(count) < expit(level + off - 0.7 * score)
    repaid = np.minimum(rng.exponential(80 * MONTH, count), TERM)
    ended = at + np.where(bad, TERM * (0.08 + 0.92 * rng.beta(1.6, 2.4, count)), repaid)
    return pl.DataFrame({"score": score, "at": at, "ended": ended, "bad": bad, "p_good": expit(0.7 * score - level)})


def as_of(loans, month, **facts):
    """The book as it is known at the end of this month."""
    now = 18_000 + month * MONTH
    loans = loans.filter(pl.col("at") <= now)
    ended = (loans["ended"] <= now).to_numpy()
    bad = loans["bad"].to_numpy()
    cases = to_cases(loans.select("score"))
    return Book.of(
        cases,
        cases,
        accept=np.ones(len(loans), dtype=bool),
        status=np.where(ended, np.where(bad, Status.BAD, Status.GOOD), Status.PENDING),
        p_good=loans["p_good"].to_numpy(),
        gain=np.full(len(loans), GAIN),
        loss=np.full(len(loans), LOSS),
        profit=np.where(ended, np.where(bad, -LOSS, GAIN), np.nan),
        at=loans["at"].to_numpy(),
        known_at=np.where(ended, loans["ended"].to_numpy(), np.nan),
        now=now,
        maturity=TERM,
        **facts,
    )


def holds_the_truth(seed, history, count, month):
    """Whether the interval holds the final profit of a book that has lent for `month` months. Also gives its error."""
    rng = np.random.default_rng(seed)
    past = simulated(rng, history, -48, 0)
    new = simulated(rng, count, 0, min(month, 24), off=rng.normal(0, 0.3))
    timing = as_of(pl.concat([past, new]), month).timing
    book = as_of(new, month, known_timing=timing)
    found = outcomes(book, book.accept)
    truth = np.where(new["bad"], -LOSS, GAIN).sum()
    return found["profit_low"] <= truth <= found["profit_high"], (found["profit"] - truth) / count


def off_for(bad_rate):
    """By how many log odds the truth must differ from the estimates, for this bad rate."""
    scores = np.array([NormalDist().inv_cdf((rank + 0.5) / 2000) for rank in range(2000)])
    return brentq(lambda off: expit(-2.2 + off - 0.7 * scores).mean() - bad_rate, -5, 5)


def first_verdict(seed, a_month, bad_rate, months=36):
    """The first verdict other than wait in a pilot with this true bad rate, and its month. The model expects 12%."""
    rng = np.random.default_rng(seed)
    timing = as_of(simulated(rng, 4000, -60, 0), 0).timing
    tried = simulated(rng, a_month * months, 0, months, off=off_for(bad_rate))
    for month in range(1, months + 1):
        book = as_of(tried, month, known_timing=timing)
        trials = Trials(book.score, book.gain, book.loss, book.weight)
        shifts = trials.shift_interval(book.bad, book.shown, book.timing_error(book.accept, TIMING_SD))
        found = verdict(*map(trials.profit_per_case, shifts))
        if found != "wait":
            return found, month
    return "wait", np.nan


def repeated(function, seeds, *arguments):
    return zip(*joblib.Parallel(-1)(joblib.delayed(function)(seed, *arguments) for seed in range(seeds)), strict=True)


def intervals(seeds):
    rows = []
    for history, count, month in [(8000, 3000, 6), (8000, 3000, 18), (8000, 300, 18), (1000, 6000, 30), (0, 6000, 30)]:
        held, errors = repeated(holds_the_truth, seeds, history, count, month)
        rows.append([f"{history:,}", f"{count:,}", str(month), f"{np.mean(held):.0%}", f"{np.mean(errors):+.3f}"])
    print(text.table(["History", "Loans", "Month", "Held", "Mean error a loan"], rows))


def verdicts(seeds):
    rows = []
    for a_month, bad_rate in [(10, 1 / 6), (100, 1 / 6), (30, 0.08), (30, 0.3)]:
        found, months = (np.array(each) for each in repeated(first_verdict, seeds, a_month, bad_rate))
        shares = [f"{np.mean(found == name):.1%}" for name in ("widen", "stop")]
        rows.append([str(a_month), f"{bad_rate:.1%}", *shares, f"{np.nanmedian(months):.0f}"])
    print(text.table(["Trials a month", "True bad rate", "Widen", "Stop", "Median month"], rows))


FEATURES = ["funded_amnt", "term", "int_rate", "grade", "annual_inc", "dti", "inq_last_6mths", "revol_util", "purpose"]
RULE = "dti < 22 and inq_last_6mths <= 2 and annual_inc >= 30000"
START = dt.date(2010, 7, 1)
STAKES = {"By terms": None, "Wide": (0.2, 0.45), "Thin": (0.1, 0.5)}
"""The gain and the loss as shares of the amount, unless they follow from each loan's terms."""


def lending_club():
    """Its loans with the date on which each one's outcome showed: a charge-off five months after the last payment."""
    loans = onesided.read_table(Path(os.environ["ONESIDED_DATA"]) / "lending-club-2007-2011.csv.gz")
    good = pl.col("loan_status").cast(pl.String).str.ends_with("Fully Paid")
    paid = pl.col("last_pymnt_d").fill_null(pl.col("issue_d")).cast(pl.Date)
    passes = (pl.col("dti") < 22) & (pl.col("inq_last_6mths") <= 2) & (pl.col("annual_inc") >= 30_000)
    return loans.select(
        *FEATURES,
        id=pl.int_range(pl.len()),
        made=pl.col("issue_d").cast(pl.Date),
        ended=pl.when(good).then(paid).otherwise(paid.dt.offset_by("5mo")),
        good=good,
        profit=pl.col("total_pymnt") - pl.col("funded_amnt"),
        passes=passes.fill_null(False),
    )


def fitted_on_lending_club(loans, **options):
    """A policy with a budget that has seen the earlier loans which pass today's rule. Also returns the open ones."""
    past = loans.filter(pl.col("made") < START)
    done = past.filter("passes", pl.col("ended") < START)
    waiting = past.filter("passes", pl.col("ended") >= START)
    policy = onesided.FastPLOT(amount="funded_amnt", incumbent=RULE, budget=2e6, **options).fit(
        done[FEATURES],
        done["good"],
        profit=done["profit"],
        ids=done["id"],
        at=done["made"],
        known_at=done["ended"],
        pending=waiting[FEATURES],
        pending_ids=waiting["id"],
        pending_at=waiting["made"],
        rejected=past.filter(~pl.col("passes"))[FEATURES],
    )
    return policy, waiting


def lending_club_pilot(name, pages):
    """Decide 18 months of loans, report each month's outcomes, and set the pack beside the truth at two months."""
    loans = lending_club()
    stakes = {"interest": "int_rate %", "term": "term months"}
    if STAKES[name]:
        gain, loss = STAKES[name]
        stakes = {"gain": f"{gain} * funded_amnt", "loss": f"{loss} * funded_amnt", "maturity": "term months"}
        loans = loans.with_columns(profit=pl.when("good").then(gain).otherwise(-loss) * pl.col("funded_amnt"))
    policy, waiting = fitted_on_lending_club(loans, **stakes)
    rows = []
    taken = loans.clear().with_columns(explored=False)
    with tempfile.TemporaryDirectory() as folder, onesided.Desk.create(Path(folder) / "pilot.db", policy) as desk:
        for month, today in enumerate(pl.date_range(START, dt.date(2013, 6, 1), "1mo", eager=True), 1):
            new = loans.filter(made=today)
            if len(new):
                decided = desk.decide(new[FEATURES], ids=new["id"], at=today)
                taken = pl.concat([taken, new.with_columns(explored=decided.explored).filter(decided.accept)])
            due = pl.concat([waiting, taken.drop("explored")]).filter(ended=today)
            desk.observe(due["id"], due["good"], profit=due["profit"], at=today)
            if month in (18, 36):
                tables = desk.tables()
                whole = tables["cut_offs"].filter(choice="as decided").row(0, named=True)
                explored = tables["pilot"].row(-1, named=True)
                money = [whole[key] for key in ("profit_so_far", "profit", "profit_low", "profit_high")]
                money += [taken["profit"].sum(), explored["profit"], taken.filter("explored")["profit"].sum()]
                rows.append([name, str(month), *(f"{each / 1e6:.2f}" for each in money), explored["verdict"]])
                if pages:
                    page = desk_page.page(desk, currency="$")
                    (pages / f"{name} {month}.html").write_text(page, encoding="utf-8")
    return rows


def quietly(function, *arguments):
    with warnings.catch_warnings(action="ignore", category=onesided.Notice):
        return function(*arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=["intervals", "verdicts", "lending-club"])
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--pages", type=Path, help="A folder for the pages of the Lending Club pilot.")
    arguments = parser.parse_args()
    if "intervals" in arguments.parts:
        intervals(arguments.seeds)
    if "verdicts" in arguments.parts:
        verdicts(arguments.seeds)
    if "lending-club" in arguments.parts:
        runs = joblib.Parallel(-1)(
            joblib.delayed(quietly)(lending_club_pilot, name, arguments.pages) for name in STAKES
        )
        header = ["Stakes", "Month", "So far", "Expected", "Low", "High", "True", "Explored", "True", "Verdict"]
        print(text.table(header, [row for rows in runs for row in rows]))


if __name__ == "__main__":
    main()
