import datetime as dt
import gzip

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal

from onesided import InputError, Notice, read_table
from onesided.tables.intake import to_cases

CSV = 'id,amount,state,note,opened\n000417,1200,NA,"a, b; c",2024-01-31\n12,n/a,None,,2024-02-01\n'
TABLE = pl.DataFrame(
    {
        "id": ["000417", "12"],
        "amount": [1200, None],
        "state": ["NA", "None"],
        "note": ["a, b; c", None],
        "opened": [dt.date(2024, 1, 31), dt.date(2024, 2, 1)],
    }
)


def test_every_format_gives_the_same_table(tmp_path):
    (tmp_path / "a.csv").write_text(CSV)
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(CSV.encode()))
    TABLE.write_csv(tmp_path / "c.csv", separator=";", include_bom=True, line_terminator="\r\n")
    TABLE.write_parquet(tmp_path / "d.parquet")
    for source in (*tmp_path.iterdir(), TABLE, TABLE.to_dicts()):
        assert_frame_equal(read_table(source), TABLE)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"a,a\n1,2\n", "More than one column is named 'a'"),
        (b"a,b\n1,2\n3\n", "Line 3 has 1 cells"),
        (b"a\n\xe9\xff\n", "UTF-8"),
        (b"PAR1 and no more", "bad.csv"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(content, message, tmp_path):
    (tmp_path / "bad.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "bad.csv")


def test_a_word_among_numbers_is_not_passed_over_in_silence():
    with pytest.warns(Notice, match="row 101 holds 'unknown'"):
        read_table(pl.DataFrame({"amount": [*map(str, range(100)), "unknown"]}))


@pytest.mark.parametrize("style", ["{},5", "{}%", "$1,{}00"])
def test_numbers_in_another_style_are_not_passed_over_in_silence(style):
    with pytest.warns(Notice, match="read as categories"):
        read_table(pl.DataFrame({"amount": [style.format(i) for i in range(30)]}))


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
