"""Simulated books and small models that several tests share."""

import io
import sqlite3
import zipfile
from contextlib import closing
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import pdist
from scipy.special import expit

from onesided import Context, TrainingRows
from onesided.data.intake import to_cases
from onesided.storage import short_form

needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch, the extra 'torch'")


def loans(count, seed=0):
    """Cases and outcomes. A higher score is better, and an empty income is a bad sign."""
    rng = np.random.default_rng(seed)
    score, income = rng.normal(650, 60, count), rng.lognormal(10.5, 0.4, count)
    region, hidden = rng.choice(["north", "south", "east"], count), rng.random(count) < 0.15
    p_good = expit(1 + (score - 650) / 40 - 2.5 * hidden + 0.5 * (region == "south"))
    income = pl.Series(np.where(hidden, np.nan, income), nan_to_null=True)
    return pl.DataFrame({"score": score, "income": income, "region": region}), rng.random(count) < p_good


def dated_loans(count, seed=0, *, days=720, level=1.5, bad_after=lambda rng, n: 360 * rng.beta(2, 3, n)):
    """A book in date order. Bad loans show within 360 days; good ones end then, or a fifth of them sooner."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, count))
    p_good = expit(level + x + 0.5 * z)
    good, day = rng.random(count) < p_good, np.sort(rng.integers(days // 10, size=count)) * 10
    wait = np.where(good, np.minimum(360, 1800 * rng.random(count)), bad_after(rng, count)).astype(int)
    made = np.datetime64("2020-01-01") + day
    return pl.DataFrame({"x": x, "z": z, "made": made, "ended": made + wait, "good": good, "truth": p_good})


def segment_book(rows, seed):
    """Cases, their chances of being good, and which of them are in the building trade."""
    rng = np.random.default_rng(seed)
    x, inside = rng.normal(size=(rows, 3)), rng.random(rows) < 0.3
    return pl.DataFrame(x).with_columns(trade=np.where(inside, "building", "other")), expit(1.5 + x[:, 0]), inside


def stream(policy, cases, good, batch=32):
    """Decide in batches, and report the outcomes of the accepted at once."""
    frames = []
    for start in range(0, len(cases), batch):
        decisions = policy.decide(cases[start : start + batch])
        policy.observe(decisions.ids[decisions.accept], good[start : start + batch][decisions.accept])
        frames.append(decisions.to_frame())
    return pl.concat(frames)


def unpacked(archive):
    """All that a ledger's archive holds, with its JSON first."""
    if archive.startswith(short_form.MARK):
        return [short_form.index_in(archive)]
    with zipfile.ZipFile(io.BytesIO(archive)) as members:
        return list(map(members.read, members.namelist()))


def tables_holding(path, text):
    """The tables of a SQLite desk in which a text can be read, also inside their archives."""
    found = []
    with closing(sqlite3.connect(path)) as desk:
        for (table,) in desk.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            for cell in (cell for row in desk.execute(f"SELECT * FROM {table}") for cell in row):
                readable = isinstance(cell, bytes) and table != "snapshot"
                content = unpacked(cell)[0].decode() if readable else str(cell)
                found += [table] * (text in content)
    return found


def lesson(data, good, *, weight=None, position=None, threshold=0.0, seed=0):
    """The arguments of `Model.fit`."""
    cases, count = to_cases(data), len(good)
    weight = np.ones(count) if weight is None else weight
    position = np.zeros(count, dtype=int) if position is None else position
    rows = TrainingRows(cases, np.asarray(good, dtype=float), weight, position)
    return rows, Context(np.random.default_rng(seed), cases, cases[:0], threshold, int(position.max(initial=0)), count)


def lipschitz_fit(x, good, bad):
    """The 1-Lipschitz logits at the points `x` that minimise the cross-entropy of these weights."""
    first, second = np.triu_indices(len(x), 1)
    steps, reach = np.eye(len(x))[first] - np.eye(len(x))[second], pdist(x)
    limits = {"type": "ineq", "fun": lambda f: np.r_[reach - steps @ f, reach + steps @ f]}

    def loss(f):
        return (good @ np.logaddexp(0, -f) + bad @ np.logaddexp(0, f)) / (good + bad).sum()

    return minimize(loss, np.zeros(len(x)), constraints=limits, method="SLSQP", tol=1e-12).x


@dataclass(frozen=True)
class Shares:
    """A user's own model: the share of good outcomes among the cases with the same value of one column."""

    column: str
    tallies: tuple = ()

    def fit(self, rows, context):
        values = rows.cases.column(self.column)
        good, bad = rows.weight * rows.target, rows.weight * (1 - rows.target)
        return Shares(self.column, tuple((v, good[values == v].sum(), bad[values == v].sum()) for v in set(values)))

    def logit(self, cases):
        logits = {value: np.log((good + 1e-9) / (bad + 1e-9)) for value, good, bad in self.tallies}
        return np.array([logits.get(value, 0.0) for value in cases.column(self.column)])
