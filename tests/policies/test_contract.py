"""What every policy promises."""

import datetime as dt
import tracemalloc
import zipfile
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import loans, stream
from numpy.testing import assert_allclose, assert_array_equal
from polars.testing import assert_frame_equal

import onesided
from onesided import AdOpt, InputError, LocalPLOT, Network, Notice, Policy
from onesided.policies import BUILT_IN

EXPORTED = (getattr(onesided, name) for name in onesided.__all__)
POLICIES = [cls for cls in EXPORTED if isinstance(cls, type) and issubclass(cls, Policy) and cls is not Policy]
PAST, REPAID = loans(600, seed=1)
CASES, GOOD = loans(192, seed=2)


QUICK = {AdOpt: {"epochs": 1, "minibatch": 400, "model": Network(optimistic_steps=100)}, LocalPLOT: {"radius": 1e4}}

# LocalPLOT knows only the labels nearby, and needs hundreds in a ball before it rejects. It has its own tests.
generalises = pytest.mark.parametrize("kind", [cls for cls in POLICIES if cls is not LocalPLOT], indirect=True)


@pytest.fixture(params=POLICIES)
def kind(request):
    if request.param is AdOpt:
        pytest.importorskip("torch")
    return request.param


@pytest.fixture
def make(kind):
    return partial(kind, **QUICK.get(kind, {}))


@pytest.fixture
def fitted(make):
    return lambda **options: make(**options).fit(PAST, REPAID)


def assert_same_future(policy, twin):
    assert_frame_equal(stream(policy, CASES, GOOD), stream(twin, CASES, GOOD), check_exact=True)


def test_every_policy_has_a_name_on_the_command_line():
    assert set(BUILT_IN.values()) == set(POLICIES)


@generalises
@pytest.mark.thorough
def test_it_learns_to_beat_accepting_everyone(make):
    cases, good = loans(1600)
    accept = stream(make(gain=1, loss=2), cases, good)["accept"].to_numpy()
    payoff = np.where(good, 1, -2)
    assert payoff[accept].sum() > max(payoff.sum(), 0) + 150


@pytest.mark.thorough
def test_it_passes_the_public_checks(make):
    assert len(onesided.check_policy(make())) == 8


@pytest.mark.thorough
def test_another_seed_gives_another_run_where_the_policy_is_random(fitted):
    first, second = (stream(fitted(seed=seed, loss=9), *loans(640)) for seed in (0, 1))
    if not first["p_accept"].is_in([0.0, 1.0]).all():
        assert not first.equals(second)


@pytest.mark.thorough
def test_a_restart_keeps_options_rejections_ids_and_times(make, tmp_path):
    policy = make(seed=1, loss=2).fit(PAST, REPAID, rejected=CASES)
    stream(policy, *loans(96, seed=3))
    still_open = policy.decide(CASES[:40], ids=range(40), at="2024-05-01")
    policy.save(tmp_path / "policy")
    restarted = onesided.load(tmp_path / "policy")
    assert type(restarted) is make.func
    assert repr(restarted) == repr(policy)
    for each in (policy, restarted):
        each.decide(CASES[40:50])
        each.observe(still_open.ids[still_open.accept][::2], GOOD[:40][still_open.accept][::2])
    assert_same_future(policy, restarted)


def test_a_saved_file_holds_no_pickle(fitted, tmp_path):
    fitted().save(tmp_path / "policy")
    with zipfile.ZipFile(tmp_path / "policy") as archive:
        arrays = [np.load(archive.open(name), allow_pickle=False) for name in archive.namelist()[1:]]
        assert archive.namelist()[0] == "index.json"
    assert arrays


@pytest.mark.thorough
def test_predict_proba_changes_nothing_and_keeps_nothing(fitted):
    policy, case = fitted(), CASES.row(0, named=True)
    probabilities = policy.predict_proba(CASES)
    assert probabilities.shape == (len(CASES), 2)
    assert_allclose(probabilities.sum(axis=1), 1)
    tracemalloc.start()
    held = []
    for _ in range(2):
        for _ in range(500):
            policy.predict_proba(case)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] - held[0] < 20_000
    assert_same_future(policy, fitted())


@generalises
def test_gain_1_and_loss_4_break_even_at_80_percent(fitted):
    decisions = fitted(gain=1, loss=4).decide(CASES)
    assert_array_equal(decisions.explored, decisions.accept & (decisions.p_good < 0.8))
    assert_array_equal(decisions.settled_by == "model", decisions.accept == (decisions.p_good >= 0.8))
    assert 0 < decisions.accept.mean() < 0.7


@generalises
def test_each_case_may_have_its_own_break_even(make):
    def priced(cases):
        return cases.with_columns(**{"at risk": pl.Series(np.resize([0.1, 30.0], len(cases)))})

    policy = make(gain="0.5 * 2", loss="at risk", drop="at risk").fit(priced(PAST), REPAID)
    decisions = policy.decide(priced(CASES))
    break_even = np.resize([0.1 / 1.1, 30 / 31], len(CASES))
    assert_array_equal(decisions.explored, decisions.accept & (decisions.p_good < break_even))
    assert decisions.accept[::2].mean() > 0.8 > 0.35 > decisions.accept[1::2].mean()


def test_todays_rule_is_the_baseline_of_explored(fitted):
    decisions = fitted(incumbent="score >= 680").decide(CASES)
    assert_array_equal(decisions.explored, decisions.accept & (CASES["score"] < 680).to_numpy())


@pytest.mark.parametrize(("good_outcomes", "cold"), [(9, True), (10, False)])
def test_every_accept_is_explored_until_ten_good_outcomes(make, good_outcomes, cold):
    decisions = make().fit(PAST[:good_outcomes], [True] * good_outcomes).decide(CASES)
    assert decisions.accept.any()
    assert (decisions.explored == decisions.accept).all() == cold


@generalises
def test_an_informative_empty_cell_keeps_its_risk(make):
    policy = make().fit(*loans(3000))
    stream(policy, CASES, GOOD)
    filled = CASES.drop_nulls()
    emptied = filled.with_columns(income=None)
    assert policy.predict_proba(emptied)[:, 1].mean() < policy.predict_proba(filled)[:, 1].mean() - 0.2


@generalises
def test_a_column_may_be_empty_at_first_and_fill_later(make):
    policy = make()
    stream(policy, PAST[:64].with_columns(region=None, income=None), REPAID[:64])
    stream(policy, PAST[64:], PAST["region"][64:].to_numpy() != "east")
    p_good = policy.predict_proba([{"score": 700, "income": 4e4, "region": name} for name in ("east", "south")])
    assert p_good[0, 1] < p_good[1, 1] - 0.3


@pytest.mark.thorough
def test_every_container_gives_the_same_decisions(fitted):
    expected = fitted().decide(CASES).to_frame()
    as_text = CASES.cast(pl.String).fill_null("")
    for cases in (CASES.to_dicts(), pd.DataFrame(CASES.to_dicts()), CASES[:, ::-1], as_text, CASES.to_numpy()):
        assert_frame_equal(fitted().decide(cases).to_frame(), expected)
    assert fitted().decide(CASES.row(0, named=True)).p_good == pytest.approx([expected["p_good"][0]], abs=1e-5)


def test_an_extra_column_is_ignored_with_one_notice(fitted):
    policy = fitted()
    with pytest.warns(Notice, match="'branch'") as caught:
        decided = stream(policy, CASES.with_columns(branch=7), GOOD)
    assert len(caught) == 1
    assert_frame_equal(decided, stream(fitted(), CASES, GOOD))


@generalises
def test_dates_and_huge_values_need_no_preparation(make):
    days = [dt.date(2020, 1, 1) + dt.timedelta(int(score)) for score in PAST["score"]]
    policy = make().fit(PAST.drop("score").with_columns(opened=pl.Series(days)), REPAID)
    cases = [{"income": 4e4, "region": "north", "opened": day} for day in ("2021-07-01", dt.datetime(2022, 2, 1))]
    early, late = policy.predict_proba(cases)[:, 1]
    assert early < late - 0.3
    assert np.isfinite(policy.decide(cases[0] | {"income": 1e308}).p_good).all()


def test_no_cases_give_no_decisions(fitted):
    policy = fitted()
    assert len(policy.decide(CASES[:0])) == len(policy.decide([]).to_frame()) == 0
    policy.observe([], [])
    assert_same_future(policy, fitted())


def test_ids_come_back_as_given(make):
    policy = make()
    decisions = policy.decide(CASES[:3], ids=[7, "007", np.int64(8)])
    assert decisions.ids.tolist() == [7, "007", 8]
    assert decisions.accept.all()
    policy.observe(["7", "007"], [True, False])
    with pytest.raises(InputError, match="'07' is not an accepted case"):
        policy.observe("07", True)


def test_an_accepted_id_cannot_be_asked_again_but_a_rejected_one_can(fitted):
    policy = fitted(loss=4)
    decisions = policy.decide(CASES, ids=range(len(CASES)))
    with pytest.raises(InputError, match="already belongs to an accepted case"):
        policy.decide(CASES[:1], ids=decisions.ids[decisions.accept][:1])
    assert len(policy.decide(CASES[:1], ids=decisions.ids[~decisions.accept][:1])) == 1
    with pytest.raises(InputError, match="not an accepted case"):
        policy.observe(decisions.ids[~decisions.accept][1:2], [True])


def test_a_case_without_an_outcome_teaches_nothing(fitted):
    policy = fitted()
    before = policy.predict_proba(CASES)
    decisions = policy.decide(CASES)
    policy.withdraw(decisions.ids[decisions.accept][:20])
    assert_array_equal(policy.predict_proba(CASES), before)


def with_reports(fitted):
    """A policy that holds "good" and "bad" with outcomes, "gone" withdrawn, and "open" pending."""
    policy = fitted().fit(
        PAST, REPAID, pending=CASES[:4], pending_ids=["good", "bad", "gone", "open"], pending_at="2024-03-01"
    )
    policy.observe(["good", "bad"], [True, False], profit=[1.5, None])
    policy.withdraw("gone")
    return policy


def test_a_repeated_report_is_ignored(fitted):
    policy = with_reports(fitted)
    policy.observe(["bad", "good", "good"], [0, 1, 1])
    policy.withdraw(["gone"])
    assert_same_future(policy, with_reports(fitted))


def test_a_correction_replaces_the_outcome(make):
    policy = make().fit(PAST[:60], [True] * 60, ids=range(60))
    assert policy.predict_proba(PAST[:60])[:, 1].mean() > 0.7
    policy.observe(range(60), [False] * 60, correct=True)
    assert policy.predict_proba(PAST[:60])[:, 1].mean() < 0.3


BAD_CALLS = {
    "lack the column 'income'": lambda p: p.decide(CASES.drop("income")),
    "'score' must hold numbers, but row 1 has 'high'": lambda p: p.decide(CASES.with_columns(score=pl.lit("high"))),
    "'score' is infinite": lambda p: p.decide(CASES.with_columns(score=np.inf)),
    "not of the type int": lambda p: p.decide(5),
    "nowhere.csv: Cannot read it": lambda p: p.decide("nowhere.csv"),
    "ids has 1 entries": lambda p: p.decide(CASES, ids=[1]),
    "'1' is given more than once": lambda p: p.decide(CASES[:2], ids=[1, "1"]),
    "string, an integer or a UUID": lambda p: p.decide(CASES[:1], ids=[1.5]),
    "kept for generated ids": lambda p: p.decide(CASES[:1], ids=["onesided:1"]),
    "could be first or last": lambda p: p.decide(CASES, at="15-03-24"),
    "'at' must hold dates": lambda p: p.decide(CASES, at="soon"),
    "'000417' is not an accepted case": lambda p: p.observe(["open", "000417"], [True, True]),
    "True, False, 1 or 0": lambda p: p.observe(["open"], [np.nan]),
    "good has 2 entries": lambda p: p.observe(["open"], [True, False]),
    "'bad' already has another outcome": lambda p: p.observe(["open", "bad"], [True, True]),
    "'good' already has another outcome": lambda p: p.observe(["good"], [True], profit=[2]),
    "given twice": lambda p: p.observe(["open", "open"], [True, False]),
    "was withdrawn": lambda p: p.observe("gone", True),
    "before it was accepted": lambda p: p.observe("open", True, at=dt.date(2023, 3, 1)),
    "cannot be withdrawn": lambda p: p.withdraw(["open", "good"]),
    "good has 3 entries": lambda p: p.fit(PAST, REPAID[:3]),
    "needs pending_ids": lambda p: p.fit(PAST, REPAID, pending=CASES),
    "lack the column 'score'": lambda p: p.fit(PAST, REPAID, rejected=CASES.drop("score")),
}


@pytest.mark.thorough
def test_bad_input_names_its_cause_and_changes_nothing(fitted):
    policy, untouched = with_reports(fitted), with_reports(fitted)
    for message, call in BAD_CALLS.items():
        with pytest.raises(InputError, match=message):
            call(policy)
    for each in (policy, untouched):
        each.observe("open", False)
    assert_same_future(policy, untouched)


@pytest.mark.thorough
def test_fit_starts_afresh(make, fitted):
    used = make()
    stream(used, CASES.rename({"score": "other"}), GOOD)
    afresh = stream(used.fit(PAST, REPAID), CASES, GOOD)
    assert_frame_equal(afresh.drop("id"), stream(fitted(), CASES, GOOD).drop("id"), check_exact=True)


def test_a_generated_id_never_names_another_case_after_a_new_fit(make):
    policy = make()
    old = policy.decide(CASES[:32]).ids
    policy.fit(PAST, REPAID).decide(CASES)
    with pytest.raises(InputError, match="not an accepted case"):
        policy.observe(old[:1], [True])
    successor = make().fit(PAST, REPAID, pending=CASES[:32], pending_ids=old)
    assert not set(old) & set(successor.decide(CASES).ids)
    successor.observe(old, GOOD[:32, None])


def test_a_column_that_only_prices_a_case_is_needed_only_to_decide(make):
    policy = make(gain="fee", drop="fee").fit(PAST.with_columns(fee=2), REPAID, rejected=CASES)
    assert len(policy.predict_proba(CASES)) == len(CASES)
    with pytest.raises(InputError, match="lack the column 'fee'"):
        policy.decide(CASES)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": -4}, "loss must be a number above 0.*not -4"),
        ({"seed": 1.5}, "seed must be a whole number"),
        ({"model": object()}, "model needs the methods|takes no model"),
        ({"incumbent": "score >"}, "Cannot read"),
    ],
)
def test_a_bad_option_is_refused_at_once(make, options, message):
    with pytest.raises(InputError, match=message):
        make(**options)
