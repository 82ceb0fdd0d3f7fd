"""Simulated payments with 20 columns, for the benchmarks of large desks. About 1% are charged back."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
from scipy.special import expit

import onesided

START = datetime(2025, 1, 1, tzinfo=UTC)
LONGEST_DELAY = 60


def payments(rows, seed):
    """The cases, their true risks, their outcomes, and the days until a bad one shows."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 13)).round(3)
    shop = (2000 * rng.random(rows) ** 2).astype(int)
    cases = pl.DataFrame(x, schema=[f"x{j}" for j in range(13)]).with_columns(
        amount=rng.lognormal(3.5, 1, rows).round(2),
        shop=pl.Series(shop).cast(pl.String).str.pad_start(5, "s"),
        **{f"t{j}": rng.choice(list("abcdefgh"), rows) for j in range(5)},
    )
    shop_effect = np.random.default_rng(0).normal(0, 0.5, 2000)[shop]
    risk = expit(-5.2 + x[:, :6] @ np.linspace(0.7, 0.1, 6) + shop_effect)
    return cases, risk, rng.random(rows) > risk, LONGEST_DELAY * rng.beta(1, 3, rows)


def new_desk(address):
    cases, _, good, delay = payments(30_000, 0)
    at = [START - timedelta(LONGEST_DELAY + i % 90) for i in range(len(good))]
    known_at = [day + timedelta(LONGEST_DELAY if good[i] else delay[i]) for i, day in enumerate(at)]
    policy = onesided.FastPLOT(gain="0.04 * amount", loss="amount", amount="amount", good_after=f"{LONGEST_DELAY}d")
    return onesided.Desk.create(address, policy.fit(cases, good, at=at, known_at=known_at), simulated=True)
