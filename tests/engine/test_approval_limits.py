"""What approval, a protected column and the rules in force rule out."""

import numpy as np
import polars as pl
import pytest
from helpers import loans

from onesided import Desk, FastPLOT, InputError, Notice

CASES, GOOD = loans(1500)
NEW = loans(600, seed=1)[0]


@pytest.mark.parametrize("incumbent", [None, "score > 660"])
def test_under_approval_nothing_is_explored_until_there_is_a_budget(incumbent):
    policy = FastPLOT(loss=2, approval=True, incumbent=incumbent).fit(CASES[:150], GOOD[:150])
    made = policy.decide(NEW)
    allowed = (NEW["score"] > 660).to_numpy() if incumbent else True
    assert (made.accept == (made.p_good >= 2 / 3) & allowed).all()
    assert "budget" in made.settled_by
    policy.configure(budget=40)
    assert 0 < policy.decide(NEW).explored.sum() <= 20


def test_under_approval_a_column_becomes_protected_only_once_no_active_version_reads_it(address):
    with Desk.create(address, FastPLOT(approval=True).fit(CASES, GOOD)) as desk:
        with pytest.raises(InputError, match=r"Version 1 reads 'region'.* First drop that column"):
            desk.configure(protected="region")
        desk.configure(drop="region")
        desk.promote(2)
        desk.configure(protected="region")
        assert len({*desk.decide([CASES.row(0, named=True) | {"region": r} for r in ("north", "south")]).p_good}) == 1


def test_a_served_desk_does_not_decide_by_a_protected_column_while_it_waits_for_the_next_version():
    policy = FastPLOT().fit(CASES, GOOD)
    object.__setattr__(policy, "protected", ("region",))
    policy._planner.take_options(policy)
    with policy._planner.without_learning():
        assert len({*policy.decide([CASES.row(0, named=True) | {"region": r} for r in ("north", "south")]).p_good}) == 1


def test_a_version_that_learned_from_a_reversed_batch_is_promoted_only_by_force(address):
    with Desk.create(address, FastPLOT(approval=True).fit(CASES, GOOD)) as desk:
        desk.observe(desk.record(NEW[:5], [True] * 5), [False] * 5)
        batch, tainted = desk.batches()["batch"][-1], desk.train()
        desk.reverse(batch)
        with pytest.raises(InputError, match=f"has learned from batch {batch}, which was since reversed"):
            desk.promote(tainted)
        with pytest.raises(InputError, match="needs a note"):
            desk.promote(tainted, force=True)
        desk.promote(desk.train())
        desk.promote(tainted, force=True, note="only five loans")
        assert "since reversed" in desk.changes()["value"][-1]


@pytest.mark.parametrize(("wrong", "why"), [(np.arange(1500) % 10 > 7, "expects"), (CASES["score"] < 670, "one rate")])
def test_a_version_that_is_far_off_the_outcomes_is_not_promoted(wrong, why):
    policy = FastPLOT(approval=True).fit(CASES, wrong, ids=range(1500))
    policy.observe(range(1500), GOOD, correct=True)
    policy.promote(policy.train())
    with pytest.raises(InputError, match=f"Version 1 is not promoted: it .*{why}"):
        policy.promote(1)


@pytest.mark.parametrize("referral", [{"refer_band": (0.5, 0.9)}, {"must_refer": "score < 700"}])
def test_under_a_budget_those_whom_todays_rule_declines_are_not_referred(referral):
    for budget, beyond_the_rule in ((5, False), (None, True)):
        made = FastPLOT(incumbent="score > 650", budget=budget, **referral).fit(CASES, GOOD).decide(NEW)
        assert made.referred.any()
        assert (NEW.filter(made.referred)["score"] <= 650).any() == beyond_the_rule


def test_a_shadow_decision_names_no_version_that_is_thrown_away():
    policy = FastPLOT().fit(CASES[:100], GOOD[:100])
    assert set(policy.decide(NEW, shadow=True).version) == {0}
    assert set(policy.decide(NEW[:5], shadow=True).version) == {1}


@pytest.mark.filterwarnings("ignore::onesided.Notice")
def test_options_that_hold_entries_are_added_to_and_removed_from_by_name():
    cases = CASES.with_columns(sex=pl.int_range(1500) % 2)
    options = {"must_reject": {"blocked": "score == 1"}, "monotone": {"score": "up"}, "protected": "sex"}
    policy = FastPLOT(**options).fit(cases, GOOD)
    policy.configure(must_reject="poor: score < 500", monotone={"income": "up"}, protected="region")
    assert (list(policy.must_reject), list(policy.monotone)) == (["blocked", "poor"], ["score", "income"])
    assert policy.protected == ("sex", "region")
    policy.configure(must_reject={"Poor": None, "blocked": "score == 2"})
    assert policy.must_reject == {"blocked": "score == 2"}
    for wrong, why in (({}, "adds nothing"), ({"blokced": None}, "Did you mean 'blocked'")):
        with pytest.raises(InputError, match=why):
            policy.configure(must_reject=wrong)
    policy.configure(must_reject=None)
    assert policy.must_reject == {}


def test_a_reversal_says_so_if_the_approved_version_has_learned_from_its_batch(tmp_path):
    with Desk.create(tmp_path / "desk.db", FastPLOT(approval=True).fit(CASES, GOOD)) as desk:
        desk.observe(desk.record(NEW[:5], [True] * 5), [False] * 5)
        desk.promote(desk.train())
        with pytest.warns(Notice, match="active version has learned from this batch"):
            desk.reverse(desk.batches()["batch"][-1])
