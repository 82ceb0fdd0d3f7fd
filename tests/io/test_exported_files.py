"""What statistical packages, databases and scripts export, and reading in a forked worker."""

import datetime as dt
import subprocess
import sys
import uuid
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from pandas.io.stata import StataMissingValue
from polars.testing import assert_frame_equal

import onesided
from onesided import InputError, Notice, read_table
from onesided.desk.feeds.feed import Feed
from onesided.history.signals import read_signals

DAY, MORNING = dt.date(2001, 4, 9), dt.datetime(2001, 4, 9, 10, 30)
APRIL = dt.date(2001, 4, 1)


@pytest.fixture
def file(tmp_path):
    def save(content, name="export.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def column(file, cells, name="x", **options):
    return read_table(file("\n".join([f"{name};k", *(f"{cell};a" for cell in cells)])), **options)[name].to_list()


def since(year, month, day, step):
    """Count the steps from a program's day 0 to `MORNING`."""
    return (MORNING - dt.datetime(year, month, day)) // dt.timedelta(**{step: 1})


COUNTS = [
    ("sas", since(1960, 1, 1, "days"), DAY),
    ("sas", since(1960, 1, 1, "seconds"), MORNING),
    ("sas", -365, dt.date(1959, 1, 1)),
    ("stata", since(1960, 1, 1, "days"), DAY),
    ("stata", since(1960, 1, 1, "milliseconds"), MORNING),
    ("spss", since(1582, 10, 14, "seconds"), MORNING),
    ("unix", since(1970, 1, 1, "seconds"), MORNING),
    ("unix", since(1970, 1, 1, "milliseconds"), MORNING),
    ("spreadsheet", 15_074, dt.date(1941, 4, 8)),
]


@pytest.mark.parametrize(("program", "count", "meant"), COUNTS)
def test_a_count_is_a_date_only_once_its_program_is_named(program, count, meant, file):
    assert column(file, [count, "."], "issue_date", dates=program) == [meant, None]
    frame = pd.DataFrame({"x": [float(count), None]})
    assert read_table(frame, as_date="x", dates=program)["x"].to_list() == [meant, None]
    with pytest.raises(InputError, match=r"'x' must hold dates.*--dates spreadsheet, sas"):
        column(file, [count], as_date="x")


def test_numbers_that_are_unlikely_dates_are_not_taken_for_them(file):
    with pytest.warns(Notice, match="'issue_date' is read as numbers.*--dates"):
        assert column(file, [15_074], "issue_date") == [15_074]
    with pytest.raises(InputError, match="must hold dates"):
        column(file, [495, 496], as_date="x", dates="stata")  # These are Stata's months.
    assert column(file, [15_074], "amount", dates="sas") == [15_074]
    assert column(file, [20_010_409], "issue_date", dates="sas") == [DAY]


def test_the_program_settles_no_order_of_day_and_month(file):
    with pytest.raises(InputError, match="day-first"):
        column(file, ["01/02/2024"], dates="sas")


def test_a_later_file_counts_days_as_the_history_did(file):
    history = file("opened_dt,k\n45322,a\n", "history.csv")
    assert column(file, [25_569], "opened_dt", like=history) == [dt.date(1970, 1, 1)]


@pytest.mark.parametrize("name", ["approved", "approval_date"])
@pytest.mark.parametrize("typed", [True, False])
def test_a_desk_reads_day_numbers_as_it_was_told(name, typed, file, tmp_path):
    path, options = file(f"id,{name},x\nA,15074,1\n"), {"id": "id", "date": name}
    with onesided.Desk.create(tmp_path / "desk.db", onesided.Greedy(), table_options=options) as desk:
        assert Feed.of(desk, path, {"dates": "sas"}, False, typed=typed).column("date").to_list() == [DAY]
        with pytest.raises(InputError, match="--dates"):
            desk.decide({"x": 1}, ids=["A"], at=Feed.of(desk, path, {}, False, typed=typed).column("date"))


def test_signals_are_dated_by_day_numbers_too(file):
    options = {"id": "id", "date": "made", "signal_date": "seen", "maturity": "1y", "target": "status", "dates": "sas"}
    signals, _ = read_signals(options | {"signals": file("id,seen,late\nA,15074,30\n")}, ["A"], np.zeros(1))
    assert signals.at.tolist() == [(DAY - dt.date(1970, 1, 1)).days]


SPELLINGS = {
    DAY: ["09APR2001", "09APR01", "09-Apr-01", "9-APR-2001", "2001-04-09 00:00:00.000"],
    APRIL: ["2001m4", "2001M04", "2001q2", "APR2001", "2001APR", "APR 2001", "2 Q 2001"],
    MORNING: [
        *("09APR2001:10:30:00", "09APR01:10:30:00.000", "09apr2001 10:30:00", "2001-04-09 11:30:00.0000000 +01:00"),
        *("2001-04-09 11:30:00+01", "09-APR-01 10.30.00.000000 AM", "2001-04-09-10.30.00.000000"),
        *("Apr  9 2001 10:30AM", "Apr  9 2001 10:30:00:000AM", "2001-04-09 10:30:00,000"),
    ],
}


@pytest.mark.parametrize(("cell", "meant"), [(cell, meant) for meant in SPELLINGS for cell in SPELLINGS[meant]])
def test_dates_as_programs_spell_them(cell, meant, file):
    assert column(file, [cell, "0000-00-00", "0000-00-00 00:00:00", "."]) == [meant, None, None, None]


@pytest.mark.parametrize("empty", [".", ".a", ".Z", "._", "\\N", "NULL", "[NULL]", " "])
def test_missing_values_as_programs_spell_them(empty, file):
    assert column(file, [empty, "1.5", empty]) == [None, 1.5, None]


def test_flags_are_numbers_where_the_history_had_truth_values(file):
    policy = onesided.Greedy().fit([{"x": True}, {"x": False}], [True, False])
    assert column(file, "tf", like=policy) == column(file, "YN", like=policy) == [1, 0]
    assert column(file, "tf") == ["t", "f"]
    with pytest.raises(InputError, match="has 'N'"):
        column(file, "N", like=policy)


def test_cells_of_the_types_that_pandas_readers_give():
    key = uuid.UUID(int=7)
    frame = pd.DataFrame(
        {
            "job": [b"cook    ", "pâtissier".encode()],
            "blob": [memoryview(b"a"), None],
            "bit": [b"\1", b"\0"],
            "amount": [Decimal("12.500"), Decimal("NaN")],
            "account": [Decimal(10**17 + 1), Decimal(10**17 + 2)],
            "key": [key, None],
            "quarter": pd.PeriodIndex(["2001Q2", None], freq="Q"),
            "age": [31.5, StataMissingValue(102)],
            "grade": pd.Categorical(["B  ", "A  "], ordered=True),
        }
    )
    assert read_table(frame).rows() == [
        ("cook", "a", True, 12.5, str(10**17 + 1), str(key), APRIL, 31.5, "B"),
        ("pâtissier", None, False, None, str(10**17 + 2), None, None, None, "A"),
    ]
    assert len(onesided.Greedy().fit(frame, [True, False]).decide(frame).accept) == 2
    with pytest.raises(InputError, match="'town' holds bytes that are not UTF-8"):
        read_table([{"town": "Zürich".encode("latin-1")}])


HEADER = "id,amount,rate,grade\n"
NORTH, SOUTH = ("".join(f"L{i},{100 * i},{i}.5,{'AB'[i % 2]}\n" for i in r) for r in (range(1, 9), range(9, 20)))


@pytest.mark.parametrize(
    "between",
    [
        "Southern branches\n",
        "\nSouth,,,\n",
        "2024 vintage,,,\n",
        HEADER,
        "\ufeff" + HEADER,
        "\n" + HEADER,
        "\nSouthern branches\n" + HEADER,
        "Subtotal,3600,,\nSouth,,,\n",
    ],
)
def test_a_row_between_groups_of_cases_is_left_out(between, file):
    with pytest.warns(Notice, match="Left out"):
        found = read_table(file(HEADER + NORTH + between + SOUTH))
    assert_frame_equal(found, read_table(file(HEADER + NORTH + SOUTH)))


@pytest.mark.parametrize(
    "under",
    [
        ",$000,%,",
        ",EUR '000,% p.a.,",
        ",£m,,",
        "text,kEUR,percent,text",
        "Loan,Amount lent,Yearly rate,Risk",
        "North,,,",
        "-,dollars,pct,letter",
        "--,---,---,--",
    ],
)
def test_a_row_under_the_header_is_left_out_each_time(under, file):
    with pytest.warns(Notice, match="Left out.*line 2"):
        found = read_table(file(f"{HEADER}{under}\n{NORTH}{HEADER}{under}\n{SOUTH}"))
    assert_frame_equal(found, read_table(file(HEADER + NORTH + SOUTH)))


@pytest.mark.parametrize("case", ["L0,,,", "L0,$0,0,", "L0,$ -,$-,A", ',"1,000",,', "L0,.a,NULL,", ",000,,"])
def test_a_sparse_case_is_kept(case, file):
    for text in (f"{HEADER}{case}\n{NORTH}", f"{HEADER}{NORTH}{case}\n{SOUTH}"):
        assert len(read_table(file(text), decimal="point")) == text.count("\n") - 1


@pytest.mark.parametrize("row", ["South,,", "2019,,", ",,Old loans"])
def test_a_cell_that_could_be_a_case_or_a_heading_is_named(row, file):
    with pytest.warns(Notice, match=f"Only '{row.strip(',')}' is in line 3"):
        assert len(read_table(file(f"name,a,b\nAnn,1,x\n{row}\nBob,3,y\n"))) == 3


def workbook(path, cell):
    """Write three loans, and let `cell` write the last column's cells."""
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["amount", "double"])
        for row in (1, 2, 3):
            sheet.write(row, 0, row)
            cell(sheet, row)
        sheet.write_blank("XFD1048576", None, book.add_format({"bold": True}))
    return path


@pytest.mark.parametrize("stored", [0, ""])
@pytest.mark.thorough
def test_formulas_that_were_never_calculated_are_named(stored, tmp_path):
    path = workbook(tmp_path / "a.xlsx", lambda sheet, row: sheet.write_formula(row, 1, "=2*A2", None, stored))
    with pytest.warns(Notice, match="formula .* in 3 cells, such as B2"):
        assert read_table(path).rows() == [(1, None), (2, None), (3, None)]


def test_calculated_formulas_and_a_far_formatted_cell_pass_unremarked(tmp_path):
    path = workbook(tmp_path / "a.xlsx", lambda sheet, row: sheet.write_formula(row, 1, "=A2-1", None, row - 1))
    assert read_table(path).rows() == [(1, 0), (2, 1), (3, 2)]


@pytest.mark.parametrize("error", [b"#SPILL!", b"#CALC!", b"#GETTING_DATA"])
@pytest.mark.thorough
def test_any_error_cell_is_empty(error, tmp_path):
    results = [None, 2, "#REF!", 6]
    path = workbook(tmp_path / "a.xlsx", lambda sheet, row: sheet.write_formula(row, 1, "=1", None, results[row]))
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"#REF!", error))
    with pytest.warns(Notice, match="an error in 1 cells, such as B3"):
        assert read_table(tmp_path / "b.xlsx")["double"].equals(pl.Series([2, None, 6]))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_text_that_is_not_utf8_gives_a_notice(encoding, file):
    path = file("town,amount\nZürich,€5\n".encode(encoding))
    with pytest.warns(Notice, match=f"read as {encoding}.*--encoding"):
        assert read_table(path).rows() == [("Zürich", 5)]
    assert read_table(path, encoding=encoding).rows() == [("Zürich", 5)]


@pytest.mark.parametrize("encoding", ["cp850", "utf-16-le", "utf-16-be", "utf-32"])
def test_text_in_none_of_the_usual_encodings_is_refused_until_it_is_named(encoding, file):
    path = file("town,sum\nZürich,5\n".encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        read_table(path)
    assert read_table(path, encoding=encoding).rows() == [("Zürich", 5)]


@pytest.mark.parametrize("cell", ["€", "é", "£€¥§±÷", "ÀÉÎÕÜ", "会社員", "a会Жب", "🙂🙂🙂", "charset=cp1252 é"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_utf8_is_never_taken_for_another_encoding(cell, encoding, file):
    assert read_table(file(f"{cell};k\n{cell};1\n".encode(encoding))).to_dicts() == [{cell: cell, "k": 1}]


FORKED = """
import os, signal, sys
import numpy as np, onesided, polars as pl

def forked(work):
    if not (child := os.fork()):
        signal.alarm(30)
        try:
            work()
        except onesided.InputError as error:
            os._exit(3 if "fork" in str(error) and "spawn" in str(error) else 1)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)

forked(lambda: onesided.read_table(sys.argv[1]))
pl.read_csv(sys.argv[1])
forked(lambda: onesided.read_table(sys.argv[1]))
policy = onesided.Greedy().fit(sys.argv[1], [True, False])
forked(lambda: policy.decide({"x": "1.5", "job": "cook"}))
forked(lambda: policy.decide({"x": 1.5, "job": "cook"}).to_csv())
forked(lambda: policy.decide({"x": 1.5, "job": "cook"}))
forked(policy.versions)
forked(lambda: policy.decide({"x": 1.5, "job": "cook"}).to_frame())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks as Linux does")
@pytest.mark.slow
def test_a_fork_works_or_is_refused_with_the_remedy(file):
    command = [sys.executable, "-c", FORKED, file("x,job\n1.5,cook\n2.5,nurse\n")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.stdout.split() == ["0", "3", "3", "3", "0", "3", "0"], done.stderr
