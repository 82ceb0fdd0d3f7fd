"""Random tables in random dialects, damaged files, and the limits."""

import contextlib
import csv
import datetime as dt
import gzip
import io
import os
import random
import subprocess
import sys
import zipfile

import pytest
import xlsxwriter

from onesided import InputError, read_table
from onesided.io import limits, scanner

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")

WORDS = ["car", "home, garden", "São Paulo", 'the "big" one', "a;b", "two\nlines", "NA", "x|y", "€ zone"]
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y", "%B %d, %Y", "%Y/%m/%d"]


def random_file(rng):
    """A table's rows, and the bytes in which someone saved it."""
    decimal, thousands = rng.choice([(".", ""), (".", ","), (",", ""), (",", "."), (",", "\u00a0"), (".", "'")])
    money, negative = rng.choice(["{}", "${}", "{} €", "{}%"]), rng.choice(["-{}", "({})"])
    empty, date = rng.choice(["", "n/a", "NULL"]), rng.choice(DATES)

    def number(value, places):
        if value is None:
            return empty
        digits = f"{abs(value):,.{places}f}".translate({ord(","): thousands, ord("."): decimal})
        return (negative if value < 0 else "{}").format(money.format(digits))

    kinds = {
        "loan_id": (lambda: f"{rng.randrange(10**5):06d}", str),
        "amount": (lambda: rng.randrange(1, 10 ** rng.randint(2, 8)), lambda v: number(v, 0)),
        "balance": (lambda: rng.choice([None, *[rng.randint(-(10**7), 10**7) / 100] * 5]), lambda v: number(v, 2)),
        "opened": (lambda: dt.date(1990, 1, 1) + dt.timedelta(rng.randrange(14_000)), lambda v: v.strftime(date)),
        "purpose": (lambda: rng.choice(WORDS), str),
        "owner": (lambda: rng.random() < 0.5, lambda v: str(v).upper()),
    }
    names = rng.sample(list(kinds), len(kinds))
    rows = [{name: kinds[name][0]() for name in names} for _ in range(rng.choice([1, 2, 5, 40]))]
    rows[0] |= {"balance": 0.25, "opened": dt.date(2020, 3, 25)}  # These settle the conventions.

    text, separator = io.StringIO(), rng.choice(",;\t|")
    quoting, line_end = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), rng.choice(["\n", "\r\n"])
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=line_end)
    extra = [""] * rng.randrange(2)
    writer.writerows(rng.choice([[], [["Loan book"], []], [["Exported:", "2024-03-01"], [""] * 6]]))
    writer.writerow(names + extra)
    for row in rows:
        writer.writerows([[kinds[name][1](row[name]) for name in names] + extra] + [[]] * (rng.random() < 0.05))
    if len(rows) > 1 and rng.random() < 0.3:
        totals = {"loan_id": "Total", "amount": number(sum(row["amount"] for row in rows), 0)}
        writer.writerow([totals.get(name, "") for name in names] + extra)
    return rows, text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))


@pytest.mark.parametrize("first_seed", range(0, 200, 50))
@pytest.mark.slow
def test_a_random_table_in_a_random_dialect_reads_back(first_seed, tmp_path):
    for seed in range(first_seed, first_seed + 50):
        rows, content = random_file(random.Random(seed))
        (tmp_path / "a.csv").write_bytes(content)
        assert read_table(tmp_path / "a.csv").to_dicts() == rows, (seed, content)


@pytest.mark.thorough
def test_a_file_reads_the_same_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(scanner, "_PIECE", 40)
    for seed in range(40):
        rows, content = random_file(random.Random(seed))
        (tmp_path / "a.csv").write_bytes(content)
        assert read_table(tmp_path / "a.csv").to_dicts() == rows, (seed, content)
    (tmp_path / "a.csv").write_bytes(b"a,b,c\r\n" + b"1,2,3\r\n\r\n" * 50 + b"4,5\r\n" + b"1,2,3\r\n" * 50)
    with pytest.raises(InputError, match="ine 102 "):
        read_table(tmp_path / "a.csv")


@pytest.mark.slow
def test_a_damaged_file_gives_a_table_or_an_input_error(tmp_path):
    rng, read = random.Random(0), 0
    for _ in range(200):
        content = bytearray(random_file(rng)[1][:600])
        for _ in range(rng.randint(1, 8)):
            at = rng.randrange(len(content))
            content[at : at + rng.randrange(9)] = rng.choice([b'"', b",", b"\n", b"\0", b" ", b"\xff", b"9e999", b"{"])
        (tmp_path / "a.csv").write_bytes(content)
        with contextlib.suppress(InputError):
            read += read_table(tmp_path / "a.csv").width > 0
    assert 0 < read < 200


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
@pytest.mark.slow
def test_past_a_limit_the_refusal_takes_little_memory(tmp_path):
    (tmp_path / "bomb.csv.gz").write_bytes(gzip.compress(b"0" * 2**24) * (limits.BYTES // 2**24 + 1))
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(limits.BYTES + 1)
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w") as archive:
        archive.writestr("a.csv", "a\n1\n")
        archive.infolist()[0].file_size = limits.BYTES + 1
    with xlsxwriter.Workbook(tmp_path / "sparse.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("XFD1048576", 1)
    (tmp_path / "wide.csv").write_text("a," * limits.COLUMNS + "a\n")
    (tmp_path / "ragged.csv").write_text("a,b\n" * 30_000 + "a," * 9000)
    (tmp_path / "cell.csv").write_text("a\n" + "x" * (limits.CELL_BYTES + 1))
    (tmp_path / "deep.json").write_text('{"a":' * 40 + "1" + "}" * 40)
    (tmp_path / "deeper.json").write_text("[" * 10**5)
    (tmp_path / "keys.json").write_text("".join(f'{{"k{i}": 1}}\n' for i in range(10**5)))
    script = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
import onesided
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        onesided.read_table(path)
    except onesided.InputError as error:
        print(error)
"""
    threads = dict.fromkeys(["POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"], "2")  # Each reserves memory.
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path], capture_output=True, text=True, env=os.environ | threads
    )
    refusals = done.stdout.splitlines()
    assert len(refusals) == 10
    assert all("limit" in line or "far more" in line for line in refusals), refusals
