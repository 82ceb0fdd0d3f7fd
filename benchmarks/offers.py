"""What starter amounts and trials by lot buy, and whether the verdicts on them can be trusted.

    python benchmarks/offers.py sooner rising intervals             # simulated
    ONESIDED_DATA=folder python benchmarks/offers.py lending-club

docs/benchmarks.md has the method and the results.
"""

import argparse
import datetime as dt
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from pack import FEATURES, RULE, START, fitted_on_lending_club, lending_club, quietly, repeated

import onesided
from onesided.report import text
from onesided.utils.arrays import expit

FIRST_DAY = np.datetime64("2020-01-01")
TERM = 360
GAIN, LOSS = 0.15, 0.6
"""As shares of the amount. A loan breaks even at a bad rate of 20%."""
COLUMNS = ["score", "trade", "amount"]
STARTER = 2500


def applicants(rng, count, day):
    return pl.DataFrame(
        {
            "score": rng.normal(size=count),
            "trade": rng.choice(["office", "builder"], count),
            "amount": 500 * np.ceil(rng.lognormal(np.log(10_000), 0.5, count) / 500),
            "made": FIRST_DAY + np.broadcast_to(day, count),
            "luck": rng.random(count),
            "life": (TERM * (0.1 + 0.9 * rng.beta(2, 3, count))).astype(int),
        }
    )


def risk(loans, lent, builders, rise=0.0):
    """The true chance of ending bad. A builder's log odds are `builders`, plus `rise` for each doubling of the loan."""
    level = np.where(loans["trade"] == "builder", builders + rise * np.log2(lent / STARTER), -2.4)
    return expit(level - 0.5 * loans["score"].to_numpy())


def ending(loans, chance):
    good = loans["luck"].to_numpy() >= chance
    return loans.with_columns(good=good, ended=loans["made"].to_numpy() + np.where(good, TERM, loans["life"]))


class Pilot:
    """A lender who has never lent to builders, and tries them under a budget. 400 applicants come each month."""

    def __init__(self, desk, rng, truth, loans):
        self.desk = desk
        self.rng = rng
        self.truth = truth
        self.loans = loans
        self.decided = []

    def run_month(self):
        day = 30 * len(self.decided)
        today = FIRST_DAY + day
        due = self.loans.filter(pl.col("ended").is_between(today - 30, today, "right"))
        self.desk.observe(due["id"], due["good"], at=due["ended"] if len(due) else None, as_of=today)
        new = applicants(self.rng, 400, day).with_columns(id=pl.int_range(pl.len()) + 1000 * (day + 10))
        made = self.desk.decide(new[COLUMNS], ids=new["id"], at=today)
        lent = ending(new, self.truth(new, made.amount.clip(min=1))).filter(made.accept)
        self.loans = pl.concat([self.loans, lent.select(self.loans.columns)])
        self.decided.append(new.with_columns(p_accept=made.p_accept, lent=made.amount))

    def verdict(self):
        return self.desk.tables()["pilot"].row(-1, named=True)

    def until_verdict(self, months):
        """Run on until there is a verdict, looking every other month. Returns its row."""
        for _ in range(months // 2):
            self.run_month()
            self.run_month()
            row = self.verdict()
            if row["verdict"] != "wait":
                break
        return row

    @property
    def builders(self):
        return pl.concat(self.decided).filter(trade="builder")


@contextmanager
def pilot(seed, trial_amount, truth, budget=600_000):
    rng = np.random.default_rng(seed)
    past = applicants(rng, 6000, np.sort(rng.integers(-900, 0, 6000))).with_row_index("id")
    loans = past.filter(trade="office")
    loans = ending(loans, truth(loans, loans["amount"].to_numpy())).cast({"id": pl.Int64})
    done = loans.filter(pl.col("ended") <= FIRST_DAY - 30)
    waiting = loans.filter(pl.col("ended") > FIRST_DAY - 30)
    policy = onesided.FastPLOT(
        gain=f"{GAIN} * amount",
        loss=f"{LOSS} * amount",
        amount="amount",
        maturity=f"{TERM}d",
        incumbent="trade != 'builder'",
        keep_incumbent=True,
        budget=budget,
        budget_pace="12m",
        trial_amount=trial_amount,
        seed=seed,
    ).fit(
        done[COLUMNS],
        done["good"],
        at=done["made"],
        known_at=done["ended"],
        pending=waiting[COLUMNS],
        pending_ids=waiting["id"],
        pending_at=waiting["made"],
        rejected=past.filter(trade="builder")[COLUMNS],
    )
    with tempfile.TemporaryDirectory() as folder, onesided.Desk.create(Path(folder) / "pilot.db", policy) as desk:
        yield Pilot(desk, rng, truth, loans)


def month_of_verdict(seed, trial_amount):
    with pilot(seed, trial_amount, partial(risk, builders=-2.4)) as run:
        row = run.until_verdict(48)
        return row["verdict"], len(run.decided), row["cases"]


def sooner(seeds):
    rows = []
    for size in (None, 5000, STARTER):
        found, months, trials = map(np.array, repeated(partial(quietly, month_of_verdict), seeds, size))
        months = np.where(found == "widen", months, np.inf)
        shares = [f"{np.mean(found == name):.0%}" for name in ("widen", "stop")]
        rows.append([f"{size or 'The request'}", *shares, f"{np.median(months):.0f}", f"{np.median(trials):.0f}"])
    print(text.table(["A trial is offered", "Widen", "Stop", "Median month", "Trials by then"], rows))


def next_steps(seed):
    """Builders repay small loans, but lose money at the amounts that they ask for. The lender follows the pack."""
    with pilot(seed, STARTER, partial(risk, builders=-2.6, rise=0.9), budget=1_500_000) as run:
        first = run.until_verdict(24)
        run.desk.configure(trial_amount=None)
        second = run.until_verdict(24)
        return first["next_step"], second["next_step"]


def rising(seeds):
    stages = zip(("At 2,500", "Then in full"), repeated(partial(quietly, next_steps), seeds), strict=True)
    rows = [[stage, step, f"{steps.count(step) / seeds:.0%}"] for stage, steps in stages for step in sorted(set(steps))]
    print(text.table(["Trials", "Next step", "Share of pilots"], rows, left=(0, 1)))


def intervals_hold(seed, trial_amount, builders, months):
    """Whether the verdict's interval holds the segment's true profit a case, and evaluate's what it would have earned."""
    truth = partial(risk, builders=builders)
    with pilot(seed, trial_amount, truth) as run:
        for _ in range(months):
            run.run_month()
        row = run.verdict()
        found = onesided.evaluate(run.desk, "trade == 'builder'")
        everyone = run.builders
    offer = np.minimum(everyone["amount"].to_numpy(), trial_amount or np.inf)
    chance = truth(everyone, offer)
    had_a_chance = everyone["p_accept"].to_numpy() > 0
    per_case = (offer * (GAIN - chance * (GAIN + LOSS)))[had_a_chance].mean()
    earned = offer * np.where(everyone["luck"].to_numpy() >= chance, GAIN, -LOSS)
    by_lot = had_a_chance & (everyone["p_accept"].to_numpy() < 1)
    return (
        row["profit_per_case_low"] <= per_case <= row["profit_per_case_high"],
        found.audited.low <= earned[by_lot].sum() <= found.audited.high if found.audited.cases else np.nan,
        had_a_chance.mean(),
    )


def intervals(seeds):
    rows = []
    for size, builders, months in [(STARTER, -2.4, 12), (STARTER, -0.9, 12), (None, -1.5, 18)]:
        figures = repeated(partial(quietly, intervals_hold), seeds, size, builders, months)
        rows.append([f"{size or 'The request'}", f"{expit(builders):.0%}", str(months)])
        rows[-1] += [f"{np.nanmean(each):.0%}" for each in figures]
    print(text.table(["A trial is offered", "Typical bad rate", "Month", "Verdict", "Evaluate", "Had a chance"], rows))


def trials_on_lending_club(seed, trial_amount):
    loans = lending_club()
    options = {"interest": "int_rate %", "term": "term months", "budget_pace": "18m", "trial_amount": trial_amount}
    policy, taken = fitted_on_lending_club(loans, seed=seed, **options)
    decided = []
    for today in pl.date_range(START, dt.date(2011, 12, 1), "1mo", eager=True):
        new = loans.filter(made=today)
        made = policy.decide(new[FEATURES], ids=new["id"], at=today)
        as_lent = new.with_columns(profit=pl.col("profit") * made.amount / pl.col("funded_amnt"))
        taken = pl.concat([taken, as_lent.filter(made.accept)])
        decided.append(as_lent.with_columns(explored=made.explored, p_accept=made.p_accept).filter(~pl.col("passes")))
        due = taken.filter(ended=today)
        policy.observe(due["id"], due["good"], profit=due["profit"], at=today)
    beyond = pl.concat(decided)
    tried = beyond.filter("explored")
    candidates = beyond.filter(pl.col("p_accept") > 0)
    requests = (each["funded_amnt"].median() for each in (tried, candidates, beyond))
    return len(tried), *requests, len(candidates) / len(beyond) * 100, tried["profit"].sum()


def on_lending_club(seeds):
    print(f"Today's rule is {RULE}.")
    rows = []
    for size in (None, STARTER):
        figures = repeated(partial(quietly, trials_on_lending_club), min(seeds, 4), size)
        rows.append([f"{size or 'The request'}", *(f"{np.mean(each):,.0f}" for each in figures)])
    header = ["Offer", "Trials", "Their median\nrequest", "Of all with\na chance", "Of all beyond\nthe rule"]
    print(text.table([*header, "% with\na chance", "Trials' profit"], rows))


PARTS = {"sooner": sooner, "rising": rising, "intervals": intervals, "lending-club": on_lending_club}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](arguments.seeds)


if __name__ == "__main__":
    main()
