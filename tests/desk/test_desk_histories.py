"""Any sequence of a desk's verbs keeps its promises. Set DESK_HISTORIES=300 for a long run with fresh draws."""

import json
import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import tables_holding
from hypothesis import HealthCheck, Phase, settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from numpy.testing import assert_allclose, assert_array_equal
from plain_books import Books, Card
from scipy.special import expit

from onesided import Desk, FastPLOT, Greedy, InputError, Network, PointsScorecard
from onesided.training import thinning

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::onesided.Notice")]

START = date(2020, 1, 1)
RULES = {
    "poor": ("score < 580", lambda case: case["score"] < 580),
    "purpose two": ("purpose in (2, 99)", lambda case: case["purpose"] == 2),
    "rich": ("income > 70000", lambda case: case["income"] is None or case["income"] > 70_000),
}
"""Each rule as a formula, and as plain Python that says whether it holds or is left undecided."""
POLICIES = [FastPLOT] * 3 + [
    lambda **options: FastPLOT(model=PointsScorecard(), **options),
    lambda **options: FastPLOT(model=Network(steps=10), **options),
    Greedy,
]
OPTIONS = st.fixed_dictionaries(
    {
        "budget": st.sampled_from([None, 0, 12, 60]),
        "approval": st.booleans(),
        "refer_band": st.sampled_from([None, (0.72, 0.8)]),
        "incumbent": st.sampled_from([None, "score > 630"]),
        "trial_amount": st.sampled_from([None, 4]),
    }
)
SILENCE = {"good_after": "90d", "late_reports": "20y"}
TIMING = st.sampled_from([{}, {"maturity": "90d"}, SILENCE, SILENCE])
USUALLY_HELD = thinning.MOST
SEEDS, SIZES = st.integers(0, 999), st.sampled_from([1, 5, 40])


def applicants(count, seed, *, words=False):
    """Cases and their outcomes. An address comes a few times, and some columns are awkward."""
    rng = np.random.default_rng(seed)
    score = rng.normal(660, 50, count).round()
    cases = [
        {
            "score": float(score[i]),
            "income": None if rng.random() < 0.1 else float(rng.integers(20_000, 80_000)) + 0.25,
            "purpose": [1, 2, 7, "other"][rng.integers(3 + words)],
            "sex": str(rng.choice(["f", "m"])),
            "address": f"flat-{rng.integers(120)}-of-the-street",
            "huge": float(rng.choice([-1e308, 0, 1e-300, 1e308])),
            "never": None,
            "amount": float(rng.choice([3, 6, 12])),
        }
        for i in range(count)
    ]
    return cases, rng.random(count) < expit(1.3 + (score - 660) / 50)


def respelt(case, how):
    """The same case as another client would write it."""
    income = case["income"]
    written = [income, "n/a"] if income is None else [str(income), f"{income:,}", str(income).replace(".", ",")]
    sex = case["sex"].upper() if how % 2 else f" {case['sex']}"
    return case | {"income": written[how % len(written)], "score": str(case["score"]), "sex": sex}


class DeskHistory(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.desk = Path(tempfile.mkdtemp()), None
        self.books, self.day, self.issued = Books(), 400, 0
        self.signals, self.freed, self.past = {}, [], {}

    @initialize(make=st.sampled_from(POLICIES), options=OPTIONS, timing=TIMING, held=st.sampled_from([8, 8, 1000]))
    def create(self, make, options, timing, held):
        thinning.MOST = held
        cases, good = applicants(260, seed=1000)
        made = [START + timedelta(i) for i in range(260)]
        ended = [day + timedelta(90 if good[i] else 10 + i % 70) for i, day in enumerate(made)]
        self.past = {f"past-{i}": case for i, case in enumerate(cases)}
        policy = make(loss=3, amount="amount", **options, **timing).fit(
            cases, good, ids=list(self.past), at=made, known_at=ended
        )
        self.takes_signals = not isinstance(policy.model, Network)
        self.desk = Desk.create(self.folder / "desk.db", policy)

    def teardown(self):
        thinning.MOST = USUALLY_HELD
        try:
            if self.desk:
                assert self.desk.verify() == []
                self.check_stored_decisions(self.books.cards)
                self.desk.tables()
                self.desk.close()
        finally:
            shutil.rmtree(self.folder)

    @property
    def now(self):
        return START + timedelta(self.day)

    @property
    def options(self):
        return self.desk._session.current().policy

    @property
    def entry(self):
        """The number of the last call's own entry."""
        with self.desk._database.reading() as connection:
            return connection.exec_driver_sql("SELECT max(number) FROM entries WHERE kind != 'thin'").scalar()

    def new_ids(self, count):
        """Ids that a reversal has freed come first."""
        ids, self.freed = self.freed[:count], self.freed[count:]
        self.issued += count
        return ids + [f"A-{number}" for number in range(self.issued - count + len(ids), self.issued)]

    def some(self, seed, most=20, **facts):
        return [str(id) for id in np.random.default_rng(seed).permutation(self.books.ids(**facts))[:most]]

    # The loads.

    @rule(count=SIZES, seed=SEEDS, words=st.sampled_from([False, False, True]))
    def decide(self, count, seed, words):
        cases, ids, left = applicants(count, seed, words=words)[0], self.new_ids(count), self.desk.budget_left
        sent = [respelt(case, seed + i) for i, case in enumerate(cases)]
        made = self.desk.decide(sent, ids=ids, at=self.now)
        flags = zip(made.accept.tolist(), made.explored.tolist(), made.referred.tolist(), strict=True)
        cards = [Card(case, *each) for case, each in zip(cases, flags, strict=True)]
        limit = self.options.trial_amount or np.inf
        cards = [replace(card, reserve=min(card.cells["amount"], limit)) if card.explored else card for card in cards]
        assert made.amount.tolist() == [card.reserve or card.accept * card.cells["amount"] for card in cards]
        self.books.enter(self.entry, dict(zip(ids, cards, strict=True)))

        if left is not None:
            assert self.desk.budget_left >= min(left, 0) - 1e-9
        elif self.options.approval:
            assert not made.explored.any()
        if self.options.incumbent and (left is not None or self.options.approval):
            assert not any(card.referred and card.cells["score"] <= 630 for card in cards)
        for name in self.options.must_reject:
            assert not any(card.accept and RULES[name][1](card.cells) for card in cards)
        assert_array_equal(self.desk.decide(cases, ids=ids, at=self.now).accept, made.accept)
        self.check_stored_decisions(ids[:3], protected=self.options.protected)

    @rule(count=SIZES, seed=SEEDS)
    def record(self, count, seed):
        (cases, accept), ids = applicants(count, seed), self.new_ids(count)
        self.desk.record(pl.DataFrame(cases), accept, ids=ids, at=self.now)
        self.books.enter(self.entry, dict(zip(ids, map(Card, cases, accept.tolist()), strict=True)))

    @rule(seed=SEEDS, accept=st.booleans())
    def override(self, seed, accept):
        """An underwriter closes referrals, takes up declines, or declines open accepts."""
        ids = [id for id in self.some(seed, 4, accept=not accept, ending=None) if id not in self.books.erased]
        if ids:
            self.desk.record(None, [accept] * len(ids), ids=ids, at=self.now, correct=True)
            ending = None if accept else "withdrawn"
            self.books.amend(self.entry, ids, accept=accept, explored=False, referred=False, ending=ending)

    @rule(seed=SEEDS, amount=st.sampled_from([3.5, 5.5, 40.5]), by_cell=st.booleans())
    def counter_offer(self, seed, amount, by_cell):
        """An underwriter changes what an open case is lent, by preference a trial. Its reserve follows."""
        ids = [*self.some(seed, explored=True, ending=None), *self.some(seed, accept=True, ending=None)]
        rows = {row["id"]: row for row in self.desk.to_frame().filter(pl.col("kind") != "shadow").to_dicts()}
        ids = [id for id in ids if id not in self.books.erased and rows[id]["report"] != "presumed"]
        if not ids or rows[ids[0]]["offer"] == amount:
            return
        id = ids[0]
        card = self.books.cards[id]
        left = self.desk.budget_left
        sent = {"cases": [card.cells | {"amount": amount}]} if by_cell else {"cases": None, "amount": amount}
        if card.reserve and left is not None and amount - card.reserve > max(left, 0):
            with pytest.raises(InputError, match="too little of the budget is left"):
                self.desk.record(**sent, accept=[True], ids=[id], at=self.now, correct=True)
            return
        self.desk.record(**sent, accept=[True], ids=[id], at=self.now, by="underwriter", correct=True)
        self.books.amend(self.entry, [id], reserve=amount if card.reserve else 0)
        assert self.desk.decide([card.cells], ids=[id], at=self.now).amount == amount
        assert (id in self.desk.notices()["id"]) == (amount < card.cells["amount"])

    @rule(seed=SEEDS, ending=st.sampled_from(["good", "bad"]), correct=st.booleans())
    def observe(self, seed, ending, correct):
        before = {"good": "bad", "bad": "good"}[ending] if correct else None
        ids, entry = self.some(seed, 20 if ending == "good" else 6, accept=True, ending=before), self.entry
        assert self.desk.observe(ids, [ending == "good"] * len(ids), correct=correct, at=self.now) == len(ids)
        if self.entry > entry:
            self.books.amend(self.entry, ids, ending=ending)

    @rule(seed=SEEDS)
    def withdraw(self, seed):
        if ids := self.some(seed, 3, accept=True, ending=None):
            assert self.desk.withdraw(ids, at=self.now) == len(ids)
            self.books.amend(self.entry, ids, ending="withdrawn")

    @rule(seed=SEEDS, late=st.sampled_from([0, 30, "RA"]))
    def signal(self, seed, late):
        ids = [id for id in self.some(seed, accept=True, ending=None) if id not in self.books.erased]
        known = set().union(*self.signals.values())
        if self.takes_signals and (new := {(id, self.day, late) for id in ids} - known):
            assert self.desk.signal(ids, [{"late": late}] * len(ids), at=self.now) == len(new)
            self.signals[batch := self.desk.batches()["batch"][-1]] = new
            self.books.enter(batch, {})

    @rule(days=st.sampled_from([1, 20, 100]))
    def wait(self, days):
        self.day += days

    # Taking things back.

    @precondition(lambda self: self.books.batches)
    @rule(back=st.integers(0, 4))
    def reverse(self, back):
        batch = sorted(self.books.batches)[-1 - back % len(self.books.batches)]
        if self.books.can_reverse(batch):
            self.desk.reverse(batch)
            gone = [id for id, (before, _) in self.books.batches[batch].items() if before is None]
            closed = [id for id, (before, _) in self.books.batches[batch].items() if not (before and before.accept)]
            self.books.reverse(batch)
            self.freed += [id for id in gone if id not in self.books.erased]
            self.signals.pop(batch, None)
            self.forget_signals(closed)

    @rule(
        verb=st.sampled_from(["decide", "record", "override", "counter_offer", "observe", "withdraw", "signal"]),
        seed=SEEDS,
    )
    def a_batch_and_its_reversal_change_nothing(self, verb, seed):
        self.observe(seed, "bad", correct=True)  # So that no learning is left over from before.
        arguments = {"decide": (40, seed, False), "record": (40, seed), "override": (seed, seed % 2 == 0)}
        arguments |= {"observe": (seed, "bad", False), "withdraw": (seed,), "signal": (seed, 90)}
        arguments["counter_offer"] = (seed, 5.5, False)
        before, entry = self.standing(), self.entry
        getattr(self, verb)(*arguments[verb])
        if self.entry > entry:
            self.reverse(0)
            assert self.standing() == before

    def standing(self):
        status = self.desk.status()
        counts = {name: value for name, value in status.items() if name in (*self.books.counts(), "pending")}
        scores = self.desk.predict_proba(applicants(20, seed=2000)[0])[:, 1].tolist()
        return counts, status["presumed_good"], status["time"], self.desk.budget_left, scores

    def forget_signals(self, ids):
        self.signals = {batch: {each for each in sent if each[0] not in ids} for batch, sent in self.signals.items()}

    @rule(flat=st.integers(0, 119))
    def erase(self, flat):
        address = f"flat-{flat}-of-the-street"
        rows = self.desk.to_frame().filter(pl.col("case").str.contains(address))
        ids = {*rows["id"], *(id for id, case in self.past.items() if case["address"] == address)}
        theirs = self.desk.to_frame().filter(pl.col("id").is_in(ids))["case"]
        addresses = {address, *(json.loads(case).get("address") for case in theirs)}
        others = [case for case in applicants(30, seed=2000)[0] if case["address"] not in addresses]
        before = self.desk.predict_proba(others)
        self.desk.erase(sorted(ids))
        self.books.erased |= ids
        self.freed = [id for id in self.freed if id not in ids]
        self.forget_signals(ids)
        assert tables_holding(self.folder / "desk.db", address) == []
        assert_allclose(self.desk.predict_proba(others), before, atol=1e-6)

    # Options and versions.

    @rule(options=OPTIONS)
    def configure(self, options):
        self.desk.configure(**options)

    @rule(name=st.sampled_from(list(RULES)))
    def add_or_remove_a_rule(self, name):
        before = set(self.options.must_reject)
        self.desk.configure(must_reject={name: None if name in before else RULES[name][0]})
        assert set(self.options.must_reject) == before ^ {name}

    @rule(change=st.sampled_from([{"loss": 2}, {"loss": 3}, {"drop": ["sex"]}, {"protected": ["sex"]}]))
    def change_the_model(self, change):
        try:
            self.desk.configure(**change)
        except InputError:
            assert self.options.approval
            assert "protected" in change

    @rule(back=st.integers(0, 3))
    def train_and_promote(self, back):
        version = max(self.desk.train() - back, 1)
        with suppress(InputError):
            self.desk.promote(version)
            assert self.desk.status()["version"] == version

    @rule()
    def reopen(self):
        before = self.standing()
        self.desk.close()
        self.desk = Desk.open(self.folder / "desk.db")
        assert self.standing() == before

    @rule(seed=SEEDS)
    def other_requests_change_no_answer(self, seed):
        cases = applicants(6, seed)[0]
        ids, sent = [f"shadow-{self.entry}-{i}" for i in range(7)], [respelt(c, i) for i, c in enumerate(cases)]
        alone = self.desk.decide(cases[:1], ids=ids[6], at=self.now, shadow=True)
        together = self.desk.decide(sent, ids=ids[:6], at=self.now, shadow=True)
        assert together.p_good[0] == pytest.approx(alone.p_good[0], abs=1e-6)
        if not {alone.settled_by[0], together.settled_by[0]} & {"exploration", "caution", "budget"}:
            assert together.accept[0] == alone.accept[0]
        ambiguous = cases[0] | {"income": "70,000"}
        with pytest.raises(InputError, match="could be 70000 or 70"):
            self.desk.decide([*sent, ambiguous], ids=[f"{id}-again" for id in ids], at=self.now)

    # What always holds.

    @invariant()
    def the_books_agree(self):
        status, expected = self.desk.status(), self.books.counts()
        status["open"] = status["pending"] + status["presumed_good"]
        assert {name: status[name] for name in expected} == expected
        assert status["presumed_good"] == self.desk.to_frame().filter(report="presumed")["id"].n_unique()
        state = self.desk._session.current().planner.state
        assert state.account.reserved == pytest.approx(self.books.reserved() * state.account.reserve_factor)
        assert len(state.store.signals) == sum(map(len, self.signals.values()))
        assert set(self.desk.referrals()["id"]) == set(self.books.ids(referred=True)) - self.books.erased
        assert np.isfinite(self.desk.predict_proba(applicants(5, seed=2000)[0])).all()

    def check_stored_decisions(self, ids, protected=()):
        """Each is scored again to the same figure, and its reasons are true of the case."""
        for id in set(ids) - self.books.erased:
            cells, trail = self.books.cards[id].cells, self.desk.explain_decision(id, rescore=True)["decisions"]
            made = [each for each in trail if each["kind"] == "decision"]
            for decision in made:
                assert decision["rescored"] == pytest.approx(decision["p_good"], abs=1e-6)
            for reason in made[-1]["reasons"] if made and trail[-1] is made[-1] else ():
                name = reason["name"].partition(" (")[0]
                assert name not in protected
                if name in RULES:
                    assert RULES[name][1](cells)
                elif name == "today's rule requires":
                    assert cells["score"] <= 630
                elif name in cells:
                    assert reason["value"] in (cells[name], str(cells[name]))


TestDeskHistory = DeskHistory.TestCase
TestDeskHistory.settings = settings(
    max_examples=int(os.environ.get("DESK_HISTORIES", 8)),
    stateful_step_count=25,
    derandomize="DESK_HISTORIES" not in os.environ,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
