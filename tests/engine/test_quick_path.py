"""One dict takes the quick path, and a list of one dict the general one. The two must never differ."""

import copy
import datetime as dt
import enum
import warnings
from dataclasses import fields
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from helpers import loans
from numpy.testing import assert_allclose

import onesided
from onesided import FastPLOT, Greedy, InputError, PointsScorecard, Scorecard
from onesided.engine import quick as quick_path
from onesided.engine.planner import Planner


@pytest.fixture(autouse=True)
def _no_warm_up(monkeypatch):
    monkeypatch.setattr(quick_path, "_WARM_UP", 0)


DAY = dt.date(2024, 1, 1)
ODD = [
    *(None, np.nan, np.inf, -np.inf, 10**400, 2**60, -0.0, True, 1, 1.0, -9, 1e300, np.float32(0.1), np.int64(3)),
    *("", " ", "1", "1.0", "12,5", "n/a", " NORTH ", "north.", "atlantis", "2024-02-30", "2024-03-01", "01/02/2024"),
    *(
        Decimal("2.5"),
        enum.Enum("Region", {"NORTH": "north"}, type=str).NORTH,
        b"x",
        [1],
        {},
        DAY,
        dt.datetime(2024, 3, 1, 9, 30, 0, 1),
        np.str_("south"),
        np.datetime64("2024"),
    ),
]
SETTINGS = {
    "plain": {},
    "formulas": {"gain": "0.1 * score", "loss": "score / 4", "exposure": "score", "budget": 5000},
    "rules": {"must_reject": {"low": "score < 560"}, "must_accept": {"high": "score > 760"}, "refer_band": (0.7, 0.72)},
    "incumbent": {"incumbent": "score > 640", "keep_incumbent": True, "budget": 20, "budget_period": "1w"},
    "audit": {"audit_rate": 0.2, "explore_floor": 0.3, "protected": "region"},
    "approval": {"approval": True, "special": {"income": [-9]}, "incumbent": "score > 600"},
    "ageing": {"maturity": "300d"},
    "silence": {"good_after": "20d", "late_reports": "5d", "budget": 50},
    "prior": {"prior": "score / 1000"},
    "points": {"model": PointsScorecard()},
    "scorecard": {"model": Scorecard()},
}

# How many of each setting's 400 calls the quick path hands to the planner. A third of the calls are made odd on
# purpose. The guards add to that: under an audit, every rejection is handed over.
HANDED_OVER = {
    "plain": 110,
    "formulas": 144,
    "rules": 145,
    "incumbent": 288,
    "audit": 272,
    "approval": 92,
    "ageing": 94,
    "silence": 136,
    "prior": 110,
    "points": 97,
    "scorecard": 106,
}


@pytest.fixture
def planned(monkeypatch):
    """A list that gains the planner each time that one decides, which the quick path never has it do."""
    planners = []
    decide = Planner.decide

    def recorded(planner, *arguments, **options):
        planners.append(planner)
        return decide(planner, *arguments, **options)

    monkeypatch.setattr(Planner, "decide", recorded)
    return planners


def book(count):
    cases, good = loans(count)
    since = pl.Series([DAY - dt.timedelta(i % 900) for i in range(count)])
    return cases.with_columns(since=since, unused=None, shop=pl.format("s{}", pl.int_range(count) * 7 % 60)), good


def answer(policy, case, **more):
    """The decision or the error, and the notices."""
    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("always")
        try:
            made = policy.decide(case, **more)
            found = {
                each.name: (getattr(made, each.name).tolist(), getattr(made, each.name).dtype) for each in fields(made)
            }
            found["p_good"] = round(made.p_good[0], 12)
            found["amount"] = repr(made.amount)
        except InputError as error:
            found = {"error": str(error)}
    return found, [str(notice.message) for notice in notices]


@pytest.mark.filterwarnings("ignore::onesided.Notice")
@pytest.mark.parametrize(("kind", "name"), [*((FastPLOT, name) for name in SETTINGS), (Greedy, "plain")])
@pytest.mark.thorough
def test_both_paths_give_the_same_decisions_errors_and_notices(kind, name, planned):
    (cases, good), rng = book(1000), np.random.default_rng(len(name))
    history = {"at": DAY - dt.timedelta(400), "known_at": DAY - dt.timedelta(200)}
    quick = kind(**{"loss": 2.5, **SETTINGS[name]}).fit(cases[:600], good[:600], **history)
    general = copy.deepcopy(quick)
    waiting = {}
    for i, case in enumerate(cases[600:].to_dicts()):
        more = {"at": [DAY + dt.timedelta(i // 10), str(DAY + dt.timedelta(i // 10)), None][i % 3]}
        more["ids"] = [None, i, f"a{i}", [f"b{i - i % 8}"]][i % 4]
        if (draw := rng.random()) < 0.3:
            target = case if draw < 0.25 else more
            name_of = str(rng.choice([each for each in target if each != "unused" or i > 350]))
            target[name_of] = None if name_of == "at" and draw < 0.29 else ODD[rng.integers(len(ODD))]
        elif draw < 0.34:
            case[str(rng.choice(["Score ", "note"]))] = case.pop("score") if draw < 0.32 else 1
        found = answer(quick, case, **more)
        assert found == answer(general, [case], **more), (case, more)
        if found[0].get("accept", [[False]])[0][0]:
            waiting[found[0]["ids"][0][0]] = good[600 + i]
        if i % 150 == 149:
            for policy in (quick, general):
                policy.observe(list(waiting), list(waiting.values()))
            waiting.clear()
    assert planned.count(general._planner) == 400
    assert planned.count(quick._planner) == pytest.approx(HANDED_OVER[name], abs=15)
    assert quick.budget_left == general.budget_left
    ours, theirs = quick._planner.state, general._planner.state
    assert (ours.events, ours.issued, ours.time) == (theirs.events, theirs.issued, theirs.time)
    for fact, values in theirs.store.facts.items():
        np.testing.assert_array_equal(ours.store[fact], values)
    np.testing.assert_array_equal(ours.store.cases.numbers, theirs.store.cases.numbers)
    assert (
        ours.store.sample.cases(ours.store.schema)
        .to_frame()
        .equals(theirs.store.sample.cases(ours.store.schema).to_frame())
    )
    if kind is FastPLOT:
        assert_allclose(ours.memory.pending.factor, theirs.memory.pending.factor, atol=1e-5)
        assert_allclose(ours.memory.probes.awaited, theirs.memory.probes.awaited, atol=1e-9)


def test_a_call_leaves_the_quick_path_only_for_a_reason(planned):
    cases, good = loans(700)
    policy = Greedy(must_reject="score < 560").fit(cases[:600], good[:600])

    def is_quick(case):
        planned.clear()
        policy.decide(case)
        return not planned

    first, *others = cases[600:].drop_nulls().to_dicts()
    assert not is_quick(first)  # The general path checks a dict's keys the first time that it sees them.
    barred = [case["score"] < 560 for case in others]
    assert any(barred)
    assert [not is_quick(case) for case in others] == barred
    assert is_quick(first | {"score": 700})
    assert not is_quick(first | {"score": "700"})  # Only the general path parses text.


def test_gathered_decisions_are_saved_copied_and_reported_on(tmp_path):
    cases, good = loans(900)
    policy = Greedy().fit(cases[:600], good[:600])
    accepted = [made.ids[0] for case in cases[600:].to_dicts() if (made := policy.decide(case)).accept[0]]
    twin = copy.deepcopy(policy)
    policy.save(tmp_path / "policy.onesided")
    for each in (twin, onesided.load(tmp_path / "policy.onesided")):
        each.withdraw(accepted)
        assert each.decide(cases.row(0, named=True)).ids[0] == "onesided:301"


def test_a_subclass_with_a_rule_of_its_own_is_always_asked():
    class Never(FastPLOT):
        def propose(self, block):
            return onesided.Proposal(np.zeros(len(block), bool), 0.0)

    cases, good = loans(600)
    policy = Never().fit(cases, good)
    assert not any(policy.decide(case).accept[0] for case in cases[:20].to_dicts())


def test_a_refused_fit_leaves_the_gathered_decisions_as_they_were():
    cases, good = loans(620)
    policy = Greedy().fit(cases[:600], good[:600])
    for case in cases[600:].to_dicts():
        policy.decide(case)
    with pytest.raises(InputError):
        policy.fit(cases, good[:5])
    assert policy._planner.store.decided == 20
