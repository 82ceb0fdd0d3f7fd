"""Files as people save them give the table of their clean twin, or an error that names the cause."""

import datetime as dt
import gzip
import json
import warnings
import zipfile
from contextlib import contextmanager

import polars as pl
import pytest
import xlsxwriter
import xlwt
from polars.testing import assert_frame_equal

import onesided
from onesided import InputError, Notice, read_table
from onesided.io.writing import to_csv

HEADER = "id,amount,state,note,opened"
ROWS = ['000417,1200.5,NA,"a, b; c",2024-01-31', "12,n/a,None,Zürich,2024-02-01", "13,300,NA,,2024-02-02"]
CSV = "\n".join([HEADER, *ROWS, ""])
TABLE = pl.DataFrame(
    {
        "id": ["000417", "12", "13"],
        "amount": [1200.5, None, 300],
        "state": ["NA", "None", "NA"],
        "note": ["a, b; c", "Zürich", None],
        "opened": [dt.date(2024, 1, 31), dt.date(2024, 2, 1), dt.date(2024, 2, 2)],
    }
)


@pytest.fixture
def file(tmp_path):
    def save(content, name="loans.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@contextmanager
def unnoticed():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Notice)
        yield


def column(file, cells, name="x", **options):
    return read_table(file("\n".join([f"{name};k", *(f"{cell};a" for cell in cells)])), **options)[name].to_list()


SAME = {
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "doubled line ends": CSV.replace("\n", "\r\r\n"),
    "semicolons": TABLE.write_csv(separator=";").replace(".", ","),
    "tabs": TABLE.write_csv(separator="\t"),
    "bars": TABLE.write_csv(separator="|", quote_style="always"),
    "spaces": TABLE.write_csv(separator=" ", null_value='""').replace(" 2024", "   2024").replace("\n", " \n"),
    "sep line": "sep=~\n" + TABLE.write_csv(separator="~"),
    "space after separator": TABLE.write_csv(separator="|", quote_style="non_numeric").replace("|", ", "),
    "empty rows": f"\n{HEADER}\n  \n{ROWS[0]}\n,,,,\n{ROWS[1]}\n{ROWS[2]}\n,,,,\n\x1a",
    "trailing separators": CSV.replace("\n", ",\n"),
    "trailing separators in the rows only": "\n".join([HEADER, *(row + "," for row in ROWS)]),
    "leading empty column": "\n".join("," + row for row in [HEADER, *ROWS]),
    "untidy names": CSV.replace("amount", " amount.\u00a0"),
    "utf-8 with a mark": CSV.encode("utf-8-sig"),
    "excel's text formula": CSV.replace("000417", '="000417"'),
    "json": TABLE.write_json(),
    "json lines": TABLE.write_ndjson(),
    "json in a wrapper": f'{{"count": 3, "data": {TABLE.write_json()}}}',
    "json by column": json.dumps(TABLE.to_dict(as_series=False), default=str),
    "json split": json.dumps({"columns": TABLE.columns, "data": TABLE.rows()}, default=str),
}
WITH_NOTES = {
    "title": f"Loans, all branches\n\n{CSV}",
    "padded title": f"Loan book,,,,\n{CSV}",
    "export details": f"Exported:,2024-03-01\n# by, the, loan, system\n{CSV}",
    "group names": f",X1,X2,X3,Y\n{CSV}",
    "units": CSV.replace("opened\n", "opened\n,EUR,,,(date)\n"),
    "total": CSV + "Total,1500.5,,,\n",
    "average and total": CSV + "Average,750.25,,,\nGrand total,1500.5,,,\n",
    "unlabelled total": CSV + ",1500.5,,,\n",
    "subtotal": CSV.replace("\n13,", "\nNorth total,1200.5,,,\n13,"),
    "total with placeholders": CSV + "Total,1500.5,-,All,n/a\n",
    "subtotal in another column": CSV.replace("\n13,", "\n,1200.5,Nord Ergebnis,,\n13,"),
    "rule under the header": CSV.replace("opened\n", "opened\n--,------,-----,----,------\n"),
    "footer": CSV + "\nConfidential\n(3 rows)\n",
    "fence": f"```csv\n{CSV}```\n",
}


@pytest.mark.parametrize("name", SAME)
def test_a_variant_gives_the_clean_table(name, file):
    assert_frame_equal(read_table(file(SAME[name])), TABLE)


@pytest.mark.parametrize("name", WITH_NOTES)
def test_what_is_no_case_is_left_out_with_a_notice(name, file):
    with pytest.warns(Notice, match="Left out"):
        assert_frame_equal(read_table(file(WITH_NOTES[name])), TABLE)


def test_packed_and_binary_formats_and_frames(file, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.ZIP", "w") as archive:
        archive.writestr("export/loans.csv", CSV)
        archive.writestr("__MACOSX/._loans.csv", "x")
    TABLE.write_parquet(tmp_path / "a.parquet")
    TABLE.write_excel(tmp_path / "a.xlsx")
    file(gzip.compress(CSV.encode()), "a.csv.gz")
    for source in (*tmp_path.iterdir(), TABLE, TABLE.to_dicts()):
        assert_frame_equal(read_table(source), TABLE)
    assert_frame_equal(read_table(file(CSV.encode("mac-roman")), encoding="mac-roman"), TABLE)


def test_an_old_workbook_with_the_data_on_a_later_sheet(tmp_path):
    book = xlwt.Workbook()
    book.add_sheet("Notes").write(0, 0, "See the next sheet")
    sheet, as_date = book.add_sheet("Loans"), xlwt.easyxf(num_format_str="dd/mm/yyyy")
    for i, row in enumerate([TABLE.columns, *TABLE.rows()]):
        for j, cell in enumerate(row):
            sheet.write(i + 2, j + 1, cell, as_date if j == 4 else xlwt.Style.default_style)
    book.save(tmp_path / "a.xls")
    for sheet in (None, "loans", 2):
        assert_frame_equal(read_table(tmp_path / "a.xls", sheet=sheet), TABLE)
    with pytest.raises(InputError, match="Did you mean 'Loans'"):
        read_table(tmp_path / "a.xls", sheet="lons")


def workbook(path, *sheets):
    with xlsxwriter.Workbook(path) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for i, row in enumerate(rows):
                for j, cell in enumerate(row):
                    sheet.write(i, j, *(["=1/0", None, cell] if cell == "#DIV/0!" else [cell]))
    return path


def test_a_workbook_hides_nothing(tmp_path):
    rows = [["rate", "tiny", "text"], *([1 + i / 8, 1e-12, "1.250,5"] for i in range(1, 2500, 2))]
    found = read_table(workbook(tmp_path / "a.xlsx", [*rows[:3], [], *rows[3:]]))
    assert found.rows() == [(rate, 1e-12, 1250.5) for rate, _, _ in rows[1:]]
    with pytest.raises(InputError, match="row 1252 has 'about 5'"):
        read_table(workbook(tmp_path / "a.xlsx", [*rows, ["about 5", 1, "1"]]))
    with pytest.warns(Notice, match="such as A1252"):
        read_table(workbook(tmp_path / "a.xlsx", [*rows, ["#DIV/0!", 1, "1"]]))
    with pytest.raises(InputError, match="Pick one with --sheet"):
        read_table(workbook(tmp_path / "a.xlsx", rows, rows))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,200.50", "$3", "(4.5)", "-$5", "6-", "\u22127", "$ -", "1,00,000"], [1200.5, 3, -4.5, -5, -6, -7, 0, 1e5]),
        (["12.500", "1.234,5 €", "0,5", "1\u00a0000"], [12_500, 1234.5, 0.5, 1000]),
        (["12.500", "1.000.000"], [12_500, 10**6]),
        (["12.500", "0.125"], [12.5, 0.125]),
        (["1'200.5", "CHF 3"], [1200.5, 3]),
        ([" 10.65%", "7 %", "N/A", "-", "NULL", "?"], [10.65, 7, None, None, None, None]),
        ([" 36 months", "1 month", "0"], [36, 1, 0]),
        (["1 Monat", "2 Monate"], [1, 2]),
        (["1.200,-", "500,-- €", "5 EUR"], [1200, 500, 5]),
        (["01.2024", "12.2023"], [dt.date(2024, 1, 1), dt.date(2023, 12, 1)]),
        (["1,5E+03", "2"], [1500, 2]),
        (["12.0", "3"], [12, 3]),
        (["TRUE", "false", ""], [True, False, None]),
        (["Dec-2011", "Jan-98", "März 2020"], [dt.date(2011, 12, 1), dt.date(1998, 1, 1), dt.date(2020, 3, 1)]),
        (["15/01/24", "01/02/24"], [dt.date(2024, 1, 15), dt.date(2024, 2, 1)]),
        (["1/15/2024", "1/2/2024"], [dt.date(2024, 1, 15), dt.date(2024, 1, 2)]),
        (
            ["01.02.2024", "31JAN2024", "Mar 3rd, 2024"],
            [dt.date(2024, 2, 1), dt.date(2024, 1, 31), dt.date(2024, 3, 3)],
        ),
        (
            ["2024-01-02T01:00:00+02:00", "2024/1/2 12:30 AM"],
            [dt.datetime(2024, 1, 1, 23), dt.datetime(2024, 1, 2, 0, 30)],
        ),
        (["Paid", "paid.", "Paid\u00a0", "Lost", "A+", "A-"], ["Paid", "Paid", "Paid", "Lost", "A+", "A-"]),
        (["12345678901234567", "", "12345678901234568"], ["12345678901234567", None, "12345678901234568"]),
    ],
)
def test_cells_are_read_as_they_are_meant(cells, expected, file):
    assert column(file, cells) == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["5k", "500", "2k"],
        ["1st", "2nd", "3rd"],
        ["a1", "A1", "b2."],
        ["1-5", "6-10"],
        ["KR-1001", "KR-1002"],
        ["860xx", "021xx"],
        [*"0123456789", "10 or more"],
        [*(f"{n} years" for n in range(2, 10)), "10+ years"],
        ["NA", "None"],
        ["Market-2011", "Mayor-2012"],
    ],
)
def test_what_only_resembles_a_number_or_a_date_stays_as_typed(cells, file):
    assert column(file, cells) == cells


def test_numbers_are_dates_only_where_the_name_or_the_user_says_so(file):
    with pytest.warns(Notice, match="31 January 2024"):
        assert column(file, ["45322"], "issue_date") == [dt.date(2024, 1, 31)]
    assert column(file, ["20240131"], "issue_date") == column(file, ["45322"], as_date="x") == [dt.date(2024, 1, 31)]
    assert column(file, ["45322"], "paid_to_date") == column(file, ["45322"], "date", as_number="Date") == [45_322]
    assert column(file, ["007"], as_number="x") == column(file, ["007"], "amount") == [7]
    assert column(file, ["7.50"], as_text="x") == ["7.50"]


def test_other_columns_count_only_where_a_column_is_in_doubt(file):
    table = read_table(file("a;b;c;d\n12.500;3,5;01/02/2024;13/02/2024\n"))
    assert table.row(0) == (12_500, 3.5, dt.date(2024, 2, 1), dt.date(2024, 2, 13))
    assert read_table(file("a;b;c\n1.5;3,5;4,5\n"), decimal="comma").row(0) == (1.5, 3.5, 4.5)
    assert column(file, ["12.500"], decimal="comma") == column(file, ["12,500"], decimal="point") == [12_500]
    assert column(file, ["01/02/2024"], dates="month-first") == [dt.date(2024, 1, 2)]
    with pytest.warns(Notice, match="It is read as 12.5"):
        read_table(file("a,b\n12.500,x\n"))


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("amount\n5\n6\n", [(5,), (6,)]),
        ("amount\n1,5\n2,25\n", [(1.5,), (2.25,)]),
        ("term\n36 months\n60 months\n", [(36,), (60,)]),
        ("full name\nA B C\nD\n", [("A B C",), ("D",)]),
        ('a,b\n"two\r\nlines",5" disk\n"say ""hi""",x\n', [("two\nlines", '5" disk'), ('say "hi"', "x")]),
        (
            "employer,city,pay\nAcme,Lyon,1\nAcme,Lyon,2\nTotal,Paris,3\n",
            [("Acme", "Lyon", 1), ("Acme", "Lyon", 2), ("Total", "Paris", 3)],
        ),
        ("a,b,c\n1,2,3\n4,,\n", [(1, 2, 3), (4, None, None)]),
        (",a\n0,x\n1,y\n", [(0, "x"), (1, "y")]),
        ("name,2019,2020\nx,1,2\ny,3,4\n", [("x", 1, 2), ("y", 3, 4)]),
        ("#,a\n1,x\n2,y\n", [(1, "x"), (2, "y")]),
        ("a,b\n", []),
        ("rating,income,age\ngood,100,30\naverage,200,\n", [("good", 100, 30), ("average", 200, None)]),
        ("n,rating,bad\n1,good,0\n2,poor,1\n3,average,1\n", [(1, "good", 0), (2, "poor", 1), (3, "average", 1)]),
        ("name,amount\nAnn,1\nMary Ann,\n", [("Ann", 1), ("Mary Ann", None)]),
        ("who,30 days,2023-01\nA1,0,1\nA2,1,0\n", [("A1", 0, 1), ("A2", 1, 0)]),
        ("Name:,Amount:\nx,1\n", [("x", 1)]),
        ("job title\nsenior nurse\nhead cook\n", [("senior nurse",), ("head cook",)]),
        ('income\n1000\n""\n2000\n', [(1000,), (None,), (2000,)]),
        ("loan_id,zip\n2024.1,10001\n2024.10,10001-1234\n", [("2024.1", "10001"), ("2024.10", "10001-1234")]),
        ('{"a": {"b": 1}, "c": [1]}\n{"A": {"b": 2.5}}', [(1, "[1]"), (2.5, None)]),
    ],
)
def test_odd_but_sound_files(content, rows, file):
    assert read_table(file(content)).rows() == rows


def test_a_first_row_that_looks_like_data_is_kept(file):
    path = file("A11 6 1\nA12 48 1\nA11 12 2\n")
    with pytest.warns(Notice, match="--no-header"):
        assert_frame_equal(read_table(path), read_table(path, header=False))
    assert read_table(path, header=False).shape == (3, 3)
    assert read_table(path, header=True).columns == ["A11", "6", "1"]


MANY = "".join(f"{i},{i}\n" for i in range(50))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n,,\n", "is empty"),
        ("Amount,amount \n1,2\n", "More than one column is named 'Amount', 'amount'"),
        (CSV + "14,30", "Line 5 has 2 cells, but the header has 5. It seems to be cut short"),
        (CSV + "0004", "Line 5 has 1 cells"),
        ('a,b\n"x\ny",1\nSmith, Jo,2\n', "Line 4 has 3 cells.* needs quotes"),
        ("a,b,\nx,1,\ny,2,\nSmith, Jo,2,\n", "Line 4 has 3 cells"),
        ('a,b\n1,"x\n2,y\n', "quote in line 2"),
        ('a,b\n1,"x\n2,y\n3,"z"\n', "quote in line 2"),
        ("a;b\n950;x\n12.500;y\n", r"'a': '12.500' \(line 3\) could be 12.5 or 12500.*--decimal comma"),
        ("a,b\nx,01/02/2024\n", r"'b': '01/02/2024' \(line 2\) could be 1 February 2024 or 2 January 2024.*--dates"),
        ("a,b\nx,13/02/2024\ny,02/13/2024\n", "written another way"),
        (f"a,b\n{MANY}5,about 6\n", "'b' is mostly numbers, but line 52 has 'about 6'.*--as-text"),
        (f"a,b\n{MANY}5,$6\n6,€7\n", "line 53 has '€7', and another is in '\\$'"),
        (f'a,b\n{MANY}5,1.5\n6,"2,5"\n', "written another way"),
        ('[{"a": 1},]', "Line 1, column 1[01] is not valid JSON"),
        ('{"a": 1, "a": 2}', "named 'a'"),
        ('{"income": {"A1": 1, "A2": 2}, "age": {"A1": 3, "A2": 4}}', "cases or columns"),
        ("n,income\n1,52000\n2,48000\n3,tbc\n4,61000\n", "line 4 has 'tbc'"),
        ("amount\tjob\n1\t1000\tnurse\n2\t2000\tcook\n", "as R writes it"),
        (b"PAR1 and no more", "damaged"),
        (b"PK\x03\x04 and no more", "damaged"),
        (bytes(range(256)) * 4, "--encoding"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(content, message, file):
    with pytest.raises(InputError, match=f"loans.csv: .*{message}"):
        read_table(file(content))


def test_a_true_number_in_a_workbook_is_never_read_another_way(tmp_path):
    rows = [["rate", "amount"], [3.125, "1.200,50"], ["k.A.", 1.234], ["1,5", "900,5"]]
    assert read_table(workbook(tmp_path / "a.xlsx", rows)).rows() == [(3.125, 1200.5), (None, 1.234), (1.5, 900.5)]


def test_a_unit_or_a_locale_that_changes_is_noticed(file):
    with pytest.warns(Notice, match="line 3 has only '0.12'"):
        column(file, ["10.5%", "0.12"])
    with pytest.raises(InputError, match="earlier cases had no unit"):
        read_table(file("rate\n10.5%\n"), like=onesided.Greedy().fit([{"rate": 0.105}], [True]))
    with pytest.warns(Notice, match="It is read as 12.5;"):
        read_table(file("a;b\n12.500;x\n"), like=file("a,b\n1200.5,x\n", "history.csv"))


def test_a_spreadsheets_error_is_empty_with_a_notice(file):
    with pytest.warns(Notice, match=r"'#DIV/0!' \(line 3\)"):
        assert column(file, ["1", "#DIV/0!"]) == [1, None]


def test_the_historys_conventions_carry_over(file, tmp_path):
    rows = "".join(f"{i}.250,50;A{i % 3};{i + 12}/01/2024;{i}%\n" for i in range(1, 19))
    history = file(f"Amount;branch;opened;rate\n{rows}", "history.csv")
    onesided.Greedy().fit(history, [True, False] * 9).save(tmp_path / "policy")
    policy = onesided.load(tmp_path / "policy")
    expected = {"Amount": 12_500, "branch": "7.50", "opened": dt.date(2024, 2, 1), "rate": 5}
    later = file("AMOUNT;branch;opened;rate\n12.500;7.50;01/02/2024;5%\n")
    for like in (policy, history):
        assert read_table(later, like=like).to_dicts() == [expected]
    as_text = {"Amount": "12.500", "branch": "7.50", "opened": "01/02/2024", "rate": "5"}
    for same in (later, as_text):
        assert (policy.predict_proba(same) == policy.predict_proba(expected)).all()

    american = file('Amount,branch,opened,rate\n"12,500",A1,02/13/2024,5.5%\n')
    assert read_table(american, like=policy).row(0) == (12_500, "A1", dt.date(2024, 2, 13), 5.5)
    with pytest.raises(InputError, match="'Amount' must hold numbers, but line 2 has 'a lot'"):
        policy.decide(file("Amount;branch;opened;rate\na lot;A1;01/02/2024;5%\n"))
    with pytest.raises(InputError, match="was in percent"):
        policy.decide(file("Amount;branch;opened;rate\n5;A1;01/02/2024;0,05\n"))


def test_a_fault_in_a_column_that_is_not_used_stops_nothing(file):
    rows = "".join(f"{i},01/02/2024,{'paid' if i % 3 else 'lost.'}\n" for i in range(0, 900, 7))
    options = {"target": "STATUS", "good": "Paid", "seeds": 1, "jobs": 1, "policy": "greedy"}
    with unnoticed():
        assert onesided.backtest(file(f"x,when,status\n{rows}"), drop="When", **options).rows == 129
    with pytest.raises(InputError, match="--dates"):
        onesided.backtest(file(f"x,when,status\n{rows}"), **options)


def test_ids_that_we_write_stay_text_and_read_back(file):
    ids = ["=1+1", "+41", "-5", "@x", "'=a", "\t=b", " c ", "000417", "a,b", 'q"', "two\nlines", "'plain", "Total"]
    written = onesided.Greedy().decide([{"x": 1}] * len(ids), ids=ids).to_csv()
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in pl.read_csv(written.encode())["id"])
    assert read_table(file(written), as_text="id")["id"].to_list() == ids
    assert to_csv(pl.DataFrame({"=name": [-1.5]})) == "'=name\n-1.5\n"


@pytest.mark.thorough
def test_every_real_table_loads_as_it_stands(data):
    shapes = {
        "adult.data.gz": (32_561, 15),
        "adult.test.gz": (16_281, 15),
        "german.data": (1000, 21),
        "bank-additional-full.csv.gz": (41_188, 21),
        "default-of-credit-card-clients.csv.gz": (30_000, 25),
        "hmeq.csv": (5960, 13),
        "lending-club-2007-2011.csv.gz": (42_535, 48),
    }
    with unnoticed():
        tables = {name: read_table(data / name) for name in shapes}
    assert {name: table.shape for name, table in tables.items()} == shapes
    assert set(tables["adult.data.gz"]["column_15"]) == set(tables["adult.test.gz"]["column_15"]) == {"<=50K", ">50K"}
    loan = tables["lending-club-2007-2011.csv.gz"].select("term", "int_rate", "issue_d", "emp_length").row(0)
    assert loan == (36, 7.75, dt.date(2007, 6, 1), "10+ years")
    bank = pl.read_csv(data / "bank-additional-full.csv.gz", separator=";", infer_schema_length=None)
    assert_frame_equal(tables["bank-additional-full.csv.gz"], bank)
