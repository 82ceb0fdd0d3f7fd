import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal

from onesided import Greedy, InputError, load, read_table
from onesided.data.intake import to_cases


def test_pandas_types_become_cases_and_back():
    frame = pd.DataFrame(
        {
            "count": pd.array([3, None], dtype="Int64"),
            "owner": pd.array([True, None], dtype="boolean"),
            "grade": pd.Categorical([1, None]),
            "job": ["cook", np.nan],
            "seen": pd.to_datetime(["1970-01-02 13:00+01:00", None]),
            "waited": pd.to_timedelta(["36h", None]),
        }
    )
    cases = to_cases(frame)
    assert cases.schema.kinds == ("number", "number", "text", "text", "date", "number")
    assert_array_equal(cases.numbers, [[3, 1, 1.5, 1.5], [np.nan] * 4])
    assert cases.to_frame().rows() == [(3, 1, "1", "cook", dt.datetime(1970, 1, 2, 12), 1.5), (None,) * 6]


def test_a_spelling_of_empty_does_not_fix_a_columns_kind():
    schema = to_cases({"income": "n/a"}).schema
    assert to_cases({"income": 5}, schema).schema.kinds == ("number",)


def test_later_cases_are_typed_like_the_first():
    schema = to_cases([{"branch": "A1", "amount": 5}]).schema
    cases = to_cases([{"branch": 7.0, "amount": " 1e3"}, {"branch": "7", "amount": ""}], schema)
    assert cases.to_frame().rows() == [("7", 1000), ("7", None)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros(3), "2 dimensions"),
        ([{"a": 1}, {"b": 1}], "cases 1 and 2"),
        ({"a": [1, 2]}, "'a' holds a list"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "named 'a'"),
    ],
)
def test_what_is_no_table_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        to_cases(data)


def test_names_and_categories_keep_the_spelling_that_they_first_had(tmp_path):
    rule = "`net pay` > 1 and job == 'head chef'"
    policy = Greedy(incumbent=rule, drop="NOTE").fit([{"Net pay": 5, "Job": "Head Chef", "note": 1}] * 20, [True] * 20)
    policy.save(tmp_path / "policy")
    policy = load(tmp_path / "policy")
    decisions = policy.decide({" NET\u00a0PAY.": 5, "job": "HEAD  CHEF.", "Note": 2})
    assert (decisions.accept[0], decisions.explored[0]) == (True, False)
    assert policy._planner.store.cases.to_frame().unique().to_dicts() == [{"Net pay": 5, "Job": "Head Chef"}]


def test_a_true_number_among_text_is_never_taken_for_thousands():
    assert to_cases([{"x": 1.234}, {"x": "n/a"}, {"x": "5"}]).numbers[0, 0] == 1.234


def test_frames_keep_every_row():
    frame = pl.DataFrame({"name": ["a", "b", None, "Total"], "amount": [1, 2, None, 3], "city": ["x", "y", None, None]})
    assert_frame_equal(read_table(frame), frame)
    assert len(to_cases(frame)) == 4
