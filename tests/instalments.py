"""A simulated book of instalment loans, whose cash is worked out the slow way: month by month."""

import numpy as np
import polars as pl
from scipy.special import expit

MONTH = 365.25 / 12
TERMS = {"amount": "amount", "interest": "rate", "term": "term"}
LOAN_COLUMNS = ["x", "amount", "rate", "term"]


def day(number):
    return np.datetime64("2024-01-01") + np.asarray(number).astype("timedelta64[D]")


def cash_flows(amount, rate, term, paid, *, recovery=1.0, lag=0):
    """The cash in each month from the first. After `paid` instalments and `lag` months, a share of the rest comes."""
    monthly = rate / 12
    instalment = amount / sum((1 + monthly) ** -month for month in range(1, term + 1))
    flows, balance = [0.0] * (paid + lag + 1), amount
    for month in range(1, paid + 1):
        balance += balance * monthly - instalment
        flows[month] = instalment
    flows[-1] += recovery * balance
    return flows


def present_value(amount, flows, cost_of_funds):
    return sum(cash / (1 + cost_of_funds / 12) ** month for month, cash in enumerate(flows)) - amount


def instalment_loans(count, days, *, recovery=0.4, lag=4, prepaid=0.025, cost_of_funds=0.05, seed=0):
    """About a sixth are bad, and stop paying in any month alike. Of the others, a share repays each month."""
    rng = np.random.default_rng(seed)
    x, amount = rng.normal(size=count), rng.integers(10, 100, count) * 100.0
    rate, term = rng.uniform(0.08, 0.24, count).round(4), rng.choice([24, 36], count)
    good = rng.random(count) < expit(1.9 + x)
    repaid = np.minimum(rng.geometric(prepaid, count), term) if prepaid else term
    paid = np.where(good, repaid, rng.integers(term))
    endings = [{} if each else {"recovery": recovery, "lag": lag} for each in good]
    flows = [cash_flows(*loan, **ending) for *loan, ending in zip(amount, rate, term, paid, endings, strict=True)]
    made = np.sort(rng.integers(days, size=count))
    return pl.DataFrame(
        {
            "id": np.arange(count),
            "x": x,
            "amount": amount,
            "rate": rate,
            "term": term,
            "good": good,
            "made": made,
            "ended": made + np.round([(len(each) - 1) * MONTH for each in flows]).astype(int),
            "profit": np.array(list(map(sum, flows))) - amount,
            "worth": [present_value(*loan, cost_of_funds) for loan in zip(amount, flows, strict=True)],
        }
    )


def fit_as_of(policy, book, today, *, profit=True):
    done, still_open = book.filter(pl.col("ended") <= today), book.filter(pl.col("ended") > today)
    return policy.fit(
        done.select(LOAN_COLUMNS),
        done["good"],
        profit=done["profit"] if profit else None,
        ids=done["id"],
        at=day(done["made"]),
        known_at=day(done["ended"]),
        pending=still_open.select(LOAN_COLUMNS),
        pending_ids=still_open["id"],
        pending_at=day(still_open["made"]),
    )
