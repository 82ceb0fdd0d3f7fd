"""Why a case got its score."""

import numpy as np
import polars as pl
import pytest
from helpers import Shares, loans, stream
from numpy.testing import assert_allclose
from scipy.special import expit, logit

from onesided import PLOT, FastPLOT, Greedy, InputError

PAST, REPAID = loans(2000, seed=1)
POOR = {"score": 520, "income": None, "region": "south"}


def test_contributions_add_up_to_the_logit_with_trees_products_and_shifts():
    rng = np.random.default_rng(0)
    cases = pl.DataFrame({"a": rng.normal(size=5000), "b": rng.normal(size=5000), "noise": rng.normal(size=5000)})
    cases = cases.with_columns(job=pl.Series(rng.choice(["cook", "nurse"], 5000)))
    a, b, slump = (
        cases["a"].to_numpy(),
        cases["b"].to_numpy(),
        (cases["job"].to_numpy() == "cook") & (np.arange(5000) > 3500),
    )
    good = rng.random(5000) < expit(2.5 + 2 * np.sin(2 * a) * np.sign(b) - 3 * slump)
    policy = FastPLOT().fit(cases[:3000], good[:3000])
    stream(policy, cases[3000:], good[3000:])
    card, parts = policy._planner.state.model.scorecard, policy.explain(cases[:3000]).contributions
    assert card.trees
    assert card.layout.segments
    assert_allclose(parts.sum_horizontal(), logit(policy.predict_proba(cases[:3000])[:, 1]), atol=1e-6)
    base, size = parts.to_series(0), parts.select(pl.all().abs().mean()).row(0, named=True)
    assert base.max() - base.min() < 1e-4  # So the columns account for every difference between cases.
    assert min(size["a"], size["b"], size["job"]) > size["noise"]


def test_a_rejection_gets_its_main_reasons_in_the_users_words():
    policy = FastPLOT(loss=4).fit(PAST, REPAID)
    explained = policy.explain([POOR, {"score": 760, "income": 5e4, "region": "south"}])
    assert [list(map(str, reasons)) for reasons in explained.reasons] == [["score is 520", "income is empty"], []]
    assert explained.to_frame()["reasons"][0] == "score is 520; income is empty"
    assert abs(policy.explain(PAST).contributions[:, 1:].mean().to_numpy()).max() < 0.1


def test_a_rule_is_a_reason_and_the_budget_is_not():
    policy = FastPLOT(must_reject={"wrong region": "region == 'east'"}, incumbent="score > 900", budget=0)
    cases = [POOR | {"region": "east"}, {"score": 630, "income": 3e4, "region": "south"}]
    explained = policy.fit(PAST, REPAID).explain(cases, policy.decide(cases))
    assert explained.decisions.settled_by.tolist() == ["wrong region", "budget"]
    assert [str(reasons[0]) for reasons in explained.reasons] == [
        "wrong region: region == 'east'",
        "today's rule requires: score > 900",
    ]


def test_an_explored_or_waiting_case_names_what_is_unfamiliar():
    policy = FastPLOT(loss=4).fit(PAST, REPAID)
    cases = [{"score": score, "income": 4e4, "region": "moon"} for score in range(620, 716)]
    explained = policy.explain(cases)
    unsure = explained.decisions.explored | (explained.decisions.settled_by == "caution")
    assert unsure.any()
    assert all(
        (names[:1] == ["region"]) == is_unsure for names, is_unsure in zip(explained.unfamiliar, unsure, strict=True)
    )
    assert (policy.decide(cases).accept == explained.decisions.accept).all()


@pytest.mark.parametrize("policy", [PLOT(epsilon=0), Greedy(model=Shares("region"), loss=9)])
def test_a_model_with_no_exact_attribution_invents_none(policy):
    explained = policy.fit(PAST, REPAID).explain(POOR)
    assert (explained.contributions, explained.reasons, explained.decisions.accept[0]) == (None, [[]], False)
    assert "no exact attribution" in explained.note
    with pytest.raises(InputError, match="for these 2 cases"):
        policy.explain([POOR, POOR], explained.decisions)


def test_a_case_that_the_model_would_accept_is_given_only_the_conditions_that_it_failed():
    policy = FastPLOT(incumbent="score > 500 and `income` >= 50000 and (region == 'north' or score > 900)", budget=0)
    explained = policy.fit(PAST, REPAID).explain({"score": 760, "income": 3e4, "region": "south"})
    assert explained.decisions.p_good[0] > 0.9
    assert [reason.value for reason in explained.reasons[0]] == [
        "`income` >= 50000",
        "region == 'north' or score > 900",
    ]


def test_columns_share_codes_and_a_decline_has_at_most_four_distinct_ones():
    rng = np.random.default_rng(0)
    cases = pl.DataFrame(rng.normal(size=(3000, 8)), schema=list("abcdefgh"))
    good = rng.random(3000) < expit(1 + cases.to_numpy() @ [1, 1, 1.5, 1, 0.5, 0.2, 0.1, 1])
    codes = {"A": ("R1", "Short history"), "b": "R1: Short history", "c": "R2", "too new": "R9"}
    policy = Greedy(reason_codes=codes, protected="h", loss="1 + abs(h)", must_reject={"too new": "g > 5"})
    explained = policy.fit(cases, good).explain([dict.fromkeys("abcdefgh", -2), dict.fromkeys("abcdefgh", 9)])
    assert explained.codes == [["R1: Short history", "R2", "d", "e"], ["R9"]]
    by_stakes = policy.explain(dict.fromkeys("abcdefg", 0.3) | {"h": 500})
    assert not by_stakes.decisions.accept[0]
    assert "h" not in [reason.name for reason in by_stakes.reasons[0]]


@pytest.mark.filterwarnings("ignore::onesided.Notice")
def test_a_word_among_codes_is_not_called_empty_by_a_version_that_has_not_seen_it():
    history = pl.DataFrame({"purpose": [1, 2, 3, None] * 200})
    policy = Greedy(approval=True).fit(history, history["purpose"].is_not_null())
    ((reason,),) = policy.explain({"purpose": "other"}).reasons
    assert (reason.name, reason.value) == ("purpose", "other")


@pytest.mark.filterwarnings("ignore::onesided.Notice")
def test_explain_reads_a_column_that_was_empty_in_the_history_as_decide_does():
    cases, good = loans(300)
    policy = FastPLOT(must_reject={"flagged": "flag == 'fraud'"}).fit(cases.with_columns(flag=None), good)
    asked = cases[:2].with_columns(score=800.0, flag=pl.Series(["fraud", "fine"]))
    assert policy.explain(asked).decisions.settled_by.tolist() == ["flagged", "model"]
