"""One value in two spellings, and pandas objects in two orders."""

import enum

import numpy as np
import pandas as pd
import polars as pl
import pytest

import onesided
from onesided import Desk, Greedy, InputError, Notice, PointsScorecard

CODES = ["20", "007", "1.50", "X1"] * 100
GOOD = [(code == "X1") == (i % 7 > 0) or i % 11 < CODES.index(code) * 2 for i, code in enumerate(CODES)]


@pytest.mark.parametrize(
    ("code", "others"), [("20", [20, 20.0, "20.0", "2E1"]), ("007", [7, "7", "7.0"]), ("1.50", [1.5, "1,5"])]
)
def test_a_code_that_was_turned_into_a_number_is_the_same_category(code, others):
    policy = Greedy().fit(pl.DataFrame({"branch": CODES}), GOOD)
    expected, unseen = (policy.predict_proba({"branch": each})[0, 1] for each in (code, "999"))
    assert abs(expected - unseen) > 0.01
    assert [policy.predict_proba({"branch": each})[0, 1] for each in others] == [expected] * len(others)


def test_codes_that_the_history_tells_apart_stay_apart_and_a_number_that_could_be_either_is_refused():
    policy = Greedy().fit(pl.DataFrame({"branch": ["07", "007", "X1", "X2"] * 100}), [True, False, True, False] * 100)
    assert policy.decide([{"branch": "07"}, {"branch": "007"}]).accept.tolist() == [True, False]
    with pytest.raises(InputError, match=r"'7', which could be any of '07'.*'007'"):
        policy.decide({"branch": 7})


@pytest.mark.parametrize("rule", ["branch == '0042'", "branch in (42, 43)", "not branch != '42.0'"])
def test_no_spelling_slips_past_a_rule_on_a_code_that_the_history_lacks(rule):
    policy = Greedy(must_reject={"banned": rule}).fit(pl.DataFrame({"branch": CODES}), GOOD)
    made = policy.decide([{"branch": each} for each in ("0042", 42, "42.0", "other", "420")])
    assert (made.settled_by == "banned").tolist() == [True, True, True, False, False]


@pytest.mark.parametrize("rule", ["dti >= 0.35", "dti * 100 >= 35", "dti == 0.35", "not dti < 0.35"])
def test_a_32_bit_float_meets_a_limit_as_its_digits_do(rule):
    policy = Greedy(must_reject={"high": rule}).fit(pl.DataFrame({"dti": np.arange(300) % 60 / 100}), GOOD[:300])
    cells = np.array([0.35, 0.3499], np.float32)
    frames = (pl.DataFrame({"dti": cells}), pd.DataFrame({"dti": cells}), pd.DataFrame({"dti": cells.astype(float)}))
    for cases in (*frames, [{"dti": cell} for cell in cells], cells[:, None]):
        assert (policy.decide(cases).settled_by == "high").tolist() == [True, False]


def test_an_amount_that_32_bits_hold_exactly_is_left_alone():
    policy = Greedy(must_reject={"high": "amount > 1234567.2"}).fit([{"amount": 1.0}, {"amount": 2.0}], [True, False])
    assert policy.decide({"amount": 1234567.25}).settled_by[0] == "high"


def test_a_32_bit_column_gets_the_points_of_its_digits_also_when_scored_again(tmp_path):
    dti = np.arange(3000) % 8 * 5 / 100
    policy = Greedy(model=PointsScorecard()).fit(pl.DataFrame({"dti": dti}), (dti < 0.35) == (np.arange(3000) % 9 > 0))
    with Desk.create(tmp_path / "desk.db", policy) as desk:
        made = desk.decide(pl.DataFrame({"dti": [0.35]}, {"dti": pl.Float32}), ids=["a"])
        assert made.p_good[0] == desk.predict_proba({"dti": 0.35})[0, 1] < 0.5
        assert desk.explain_decision("a", rescore=True)["decisions"][0]["rescored"] == made.p_good[0]


@pytest.mark.parametrize("from_file", [False, True])
def test_a_word_among_codes_is_not_that_code_and_cannot_pass_a_limit(from_file, tmp_path):
    history = pl.DataFrame({"purpose": [1, 2, 7, 7] * 100, "children": [0, 1, 2, 3] * 100})
    today = pl.DataFrame({"purpose": ["9", "other", "2"], "children": ["1", "1", "many"]})
    today.write_csv(tmp_path / "today.csv")
    policy = Greedy(must_reject={"banned": "purpose == 9", "large": "children > 5"}).fit(history, GOOD)
    with Desk.create(tmp_path / "desk.db", policy) as desk:
        for each in (policy, desk):
            with pytest.warns(Notice, match="read as categories"):
                made = each.decide(tmp_path / "today.csv" if from_file else today)
            assert made.settled_by.tolist() == ["banned", "model", "large (an empty cell leaves it undecided)"]


def test_pandas_objects_with_one_index_in_two_orders_are_refused(tmp_path):
    cases = pd.DataFrame({"x": range(400)}, index=np.arange(400) * 2)
    good, ids = pd.Series(GOOD, cases.index), pd.Series(range(400), cases.index)
    with Desk.create(tmp_path / "desk.db", Greedy().fit(cases, good.reset_index(drop=True))) as desk:
        for policy in (Greedy(), desk):
            for verb, arguments, more in (
                (policy.decide, [cases], {"ids": ids[::-1]}),
                (policy.record, [cases[::-1], good], {}),
                (policy.observe, [ids, good], {"profit": ids[::-1]}),
                (policy.signal, [ids[::-1], cases], {}),
                (policy.withdraw, [ids], {"at": ids[::-1]}),
                (Greedy().fit, [cases, good], {"weights": ids[::-1]}),
                (Greedy().fit, [[], []], {"pending": cases, "pending_ids": ids[::-1]}),
                (onesided.check_policy, [Greedy(), cases, good[::-1]], {}),
            ):
                with pytest.raises(InputError, match="same index in different orders"):
                    verb(*arguments, **more)


def test_a_truth_value_or_an_enum_meets_a_rule_on_text():
    history = pl.DataFrame({"flag": ["true", "false", "pending", "in review"] * 100})
    policy = Greedy(must_reject={"flagged": "flag == True or flag == 'pending'"}).fit(history, GOOD)
    cells = (True, "TRUE", 1, enum.Enum("Flag", {"WAIT": "pending"}, type=str).WAIT, False)
    assert [policy.decide({"flag": cell}).settled_by[0] == "flagged" for cell in cells] == [True] * 4 + [False]
    with pytest.warns(Notice, match="not a part of it"):
        policy.configure(must_reject={"flagged": "'review' in flag"})
