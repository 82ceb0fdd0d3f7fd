"""Writes the files of a new format version: python tests/freeze.py tests/frozen/v2

Those of a released version are never written again, since they stand for what users have stored.
"""

import datetime as dt
import json
import sys
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
from helpers import Shares, dated_loans, stream
from instalments import LOAN_COLUMNS, TERMS, day, fit_as_of, instalment_loans
from scipy.special import expit

import onesided
from onesided import PLOT, AdOpt, Desk, EpsilonGreedy, FastPLOT, Greedy, LocalPLOT, Network, NeuralUCB
from onesided.training import thinning

START = dt.date(2024, 1, 1)
SMALL = Network(hidden=4, optimistic_steps=50)


def loans(count, seed, slump=0.0):
    """Simulated. The interaction gives trees something to learn, and a `slump` in the south the watch."""
    rng = np.random.default_rng(seed)
    score, region = rng.normal(650, 60, count).round(), rng.choice(["north", "south"], count)
    south = region == "south"
    good = rng.random(count) < expit(1.5 + np.where(south, 1, -1) * (score - 650) / 40 - slump * south)
    return pl.DataFrame({"score": score, "region": region}), good


def own_model(name):
    """What `load` must be given."""
    if name == "torch":
        import torch

        return onesided.TorchModel(module=torch.nn.LazyLinear(1), steps=20)
    return Shares("region") if name == "own-model" else None


def policies():
    return {
        "fast-plot": FastPLOT(loss=2, budget=50, audit_rate=0.05, must_reject={"poor": "score < 500"}),
        "fast-plot-ageing": FastPLOT(good_after="90d", prior="min(score / 850, 1)"),
        "fast-plot-network": FastPLOT(model=SMALL),
        "plot": PLOT(model=SMALL),
        "local-plot": LocalPLOT(radius=50),
        "points": FastPLOT(model=onesided.PointsScorecard(), monotone={"score": "up"}, special={"score": [650]}),
        "greedy": Greedy(model=onesided.Scorecard()),
        "epsilon-greedy": EpsilonGreedy(),
        "neural-ucb": NeuralUCB(model=SMALL),
        "ad-opt": AdOpt(model=SMALL, epochs=1),
        **{name: Greedy(model=own_model(name)) for name in ("own-model", "torch")},
    }


def trained(policy, size, slump):
    cases, good = loans(size, 0)
    written = cases.with_columns(pl.format("{},0", pl.col("score").cast(int)))
    policy.fit(written, good, rejected=loans(20, 1)[0], at=START, known_at=START + dt.timedelta(30))
    if not policy.good_after:  # Under a maturity, outcomes that take no time at all would spell disaster.
        stream(policy, *loans(size if slump else 32, 2, slump))
    made = policy.decide(loans(32, 3)[0], ids=[f"open-{i}" for i in range(32)], at=START + dt.timedelta(60))
    return made.ids[made.accept].tolist()


def piloted(path):
    """A desk with all that a loan book can bring: a maturity each, ids, weights, signals and a paced budget."""
    book = dated_loans(1500, level=0.5).with_columns(shop=pl.format("s{}", pl.int_range(1500) % 90), term=360)
    cases, done = book.select("x", "z", "shop", "term"), book["ended"] < book["made"].max()
    policy = FastPLOT(maturity="term", incumbent="x > 0", budget=20, budget_pace="12m", good_after="360d").fit(
        cases.filter(done),
        book["good"].filter(done),
        at=book["made"].filter(done),
        known_at=book["ended"].filter(done),
        weights=np.full(done.sum(), 2),
        pending=cases.filter(~done),
        pending_ids=np.flatnonzero(~done),
        pending_at=book["made"].filter(~done),
    )
    with Desk.create(path, policy) as desk:
        made = desk.decide(cases[:40], at="2022-01-01")
        desk.signal(made.ids[made.accept], [{"days late": 0}] * made.accept.sum(), at="2022-02-01")
        desk.observe([], [], at="2022-02-02")
        desk.configure(budget=30)
        desk.reverse(desk.batches().filter(kind="signal")["batch"][0])
        desk.observe([], [], at="2022-02-20")
        desk.observe([], [], at="2024-01-01")
        desk.configure(good_after="1000d")
        desk.save(path.with_suffix(".saved"))


def lent(path):
    """A desk that values loans by their terms and keeps a bad rate, cuts offers, and loses sight of some accepts."""
    book = instalment_loans(600, days=1200)
    policy = FastPLOT(
        **TERMS, cost_of_funds=0.04, max_bad_rate=0.15, cut_off=0.6, budget=5000, incumbent="x > 0", trial_amount=1000
    )
    fit_as_of(policy, book, 1200)
    with Desk.create(path, policy, simulated=True) as desk:
        made = desk.decide(book.select(LOAN_COLUMNS)[:40], ids=[f"new-{i}" for i in range(40)], at=day(1201))
        desk.record(None, True, ids=made.ids[made.accept][-1:], amount=500, by="underwriting", at=day(1202))
        desk.observe([], [], as_of=day(1230), pending_ids=book.filter(pl.col("ended") > 1200)["id"])
        desk.observe(made.ids[made.accept][:1], [False], profit=[-9000], at=day(1300))
        desk.save(path.with_suffix(".saved"))


def signed(path):
    """A desk whose active version is a table of points that a person has edited."""
    model = onesided.PointsScorecard(bins={"score": [600, 700], "region": [["north", "south"]]})
    with Desk.create(path, Greedy(model=model, approval=True).fit(*loans(200, 0))) as desk:
        desk.promote(desk.train(points=desk.points_table().with_columns(pl.col("points") + 1)))


def booked(path):
    """A desk for appointments, whose outcomes show on the day that they are due, good and bad alike."""
    rng = np.random.default_rng(0)
    cases = pl.DataFrame({"x": rng.normal(size=900), "days ahead": rng.integers(1, 40, 900)})
    good, made = rng.random(900) < expit(1 + cases["x"].to_numpy()), np.sort(rng.integers(200, size=900))
    due = made + cases["days ahead"].to_numpy()
    with Desk.create(path, Greedy()) as desk:
        desk.record(cases, np.ones(900), ids=range(900), at=day(made))
        for start, stop in ((0, 5), (5, 230)):
            (rows,) = ((start <= due) & (due < stop)).nonzero()
            desk.observe(rows, good[rows], at=day(due[rows]), as_of=day(stop))


def silent(path):
    """A desk whose explored cases are presumed good, lose their reserves, and get them back."""
    with Desk.create(path, FastPLOT(good_after="30d", late_reports="5d", budget=20)) as desk:
        desk.decide(loans(10, 0)[0], at=day(0))
        desk.observe([], [], as_of=day(60))
        desk.configure(late_reports="90d")


def large(path):
    """A payments desk that has thinned its store, and called a case back."""
    with mock.patch.object(thinning, "MOST", 20), Desk.create(path, Greedy(good_after="30d")) as desk:
        ids = desk.record(loans(300, 0)[0], np.ones(300), at=day(0))
        desk._session._replica.backlog = 10**6  # Only a snapshot holds the totals of the cases that have left.
        desk.observe(ids[:3], [False] * 3, at=day(5))
        desk.save(path.with_suffix(".saved"))


def used(desk):
    """Every kind of entry and event."""
    cases, good = loans(60, 4)
    ids = np.array([f"A-{i}" for i in range(60)], dtype=object)
    desk.decide(cases[:10], ids=ids[:10], at=day(40), shadow=True)
    desk.record(cases[:10], np.ones(10), ids=ids[:10], at=day(40))
    accept = np.r_[np.ones(10, dtype=bool), desk.decide(cases[10:], ids=ids[10:], at=day(41)).accept]
    desk.observe(ids[:4], good[:4], profit=np.where(good[:4], 1, -2), at=day(50))
    desk.observe(ids[:1], ~good[:1], correct=True, at=day(51))
    desk.withdraw(ids[4:6], at=day(52))
    desk.record(None, False, ids=ids[9:10], at=day(53))
    desk.record(None, True, ids=ids[9:10], at=day(54), correct=True)
    desk._session._replica.backlog = 10**6  # So that the next entry leaves a snapshot.
    desk.configure(budget=20, must_reject={"poor": "score < 500"})
    desk.observe(ids[6:8], good[6:8], at=day(60))
    desk.reverse(desk.batches()["batch"][-1], by="operations", note="the wrong file")
    desk.configure(loss=2, late_reports="5d", by="risk committee")
    desk.promote(desk.train() - 1, by="validation", note="as agreed", force=True)
    desk.record(cases[:2], [True, False], ids=["wrong-1", "wrong-2"], at=day(61))
    desk.reverse(desk.batches()["batch"][-1])
    desk.erase(ids[2])
    desk.observe([], [], at=day(130))
    desk.observe([], [], at=day(137))
    return ids[10:][accept[10:]].tolist()


def freeze(folder):
    folder.mkdir()
    cases, expected = loans(8, 5)[0], {}
    for name, policy in policies().items():
        pending = trained(
            policy,
            600 if name in ("fast-plot", "greedy", "points") else 64,
            slump=4 * (name not in ("greedy", "points")),
        )
        policy.save(folder / f"{name}.onesided")
        expected[name] = {"pending": pending, "p_good": policy.predict_proba(cases)[:, 1].tolist()}
    for name, options in {"desk": {}, "desk-ageing": {"good_after": "90d"}}.items():
        policy = FastPLOT(budget=50, budget_period="1m", **options).fit(
            *loans(64, 0), at=START - dt.timedelta(200), known_at=START - dt.timedelta(150)
        )
        with Desk.create(folder / f"{name}.db", policy, table_options={"id": "loan"}) as desk:
            expected[name] = {"pending": used(desk), "p_good": desk.predict_proba(cases)[:, 1].tolist()}
            expected[name] |= {
                "status": desk.status(),
                "rows": desk.to_frame().write_csv(),
                "A-0": desk.explain_decision("A-0"),
            }
        (folder / f"{name}.db-lock").unlink(missing_ok=True)
    desks = {"pilot": piloted, "loans": lent, "signed": signed, "appointments": booked, "silent": silent}
    desks["payments"] = large
    for name, write in desks.items():
        write(folder / f"{name}.desk")
        (folder / f"{name}.desk-lock").unlink(missing_ok=True)
    lines = (
        f"{json.dumps(key)}: {json.dumps(value)}" for key, value in {"cases": cases.to_dicts(), **expected}.items()
    )
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=onesided.Notice):
        freeze(Path(sys.argv[1]))
