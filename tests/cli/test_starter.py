"""The starter file of settings that `inspect` writes."""

import datetime as dt
import re
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import loans

from onesided.io.reading import read
from onesided.options.groups import ReadOptions
from onesided.studies.starter import starter
from onesided.studies.starter.writing import settings_text

CASES, GOOD = loans(400)
MADE = np.datetime64("2020-01-01") + np.arange(400)
BOOK = CASES.with_columns(
    branch_id=pl.int_range(400) % 7,
    loan_id=pl.format("A{}", pl.int_range(400)),
    birth_date=MADE[0] - 9000 - np.arange(400) % 50,
    issue_date=MADE,
    prior_default=pl.int_range(400) % 2,
    state=np.where(np.arange(400) >= 380, "Current", np.where(GOOD, "Fully Paid", "Charged Off")),
    recovered=np.where(GOOD, 0, 9),
)


@pytest.fixture
def run(run):
    """As the common fixture, beside the book. It returns only the result, or else the error."""
    BOOK.write_csv("book.csv")
    return lambda *arguments, code=0: getattr(run(*arguments, code=code), "err" if code else "out")


def started(table, **options):
    text = starter(table, options)[1]
    return tomllib.loads(text), " ".join(text.replace("# ", "").split())


def test_a_starter_file_serves_a_backtest_and_a_desk_as_it_is(run):
    run("inspect", "book.csv", "--write-settings", "book.toml")
    assert tomllib.loads(Path("book.toml").read_text()) == {
        "target": "state",
        "good": ["Fully Paid"],
        "bad": ["Charged Off"],
        "open": ["Current"],
        "id": "loan_id",
        "date": "issue_date",
        "history": 0.3,
        "drop": ["recovered"],
    }
    run("backtest", "book.csv", "--settings", "book.toml", "--seeds", 1, "--jobs", 1, "--policy", "greedy")
    run("init", "desk.db", "--history", "book.csv", "--settings", "book.toml", "--maturity", "1y")
    new = BOOK[:3].drop("state", "recovered").with_columns(loan_id="B" + pl.col("loan_id"), issue_date=MADE[-3:] + 9)
    new.write_csv("new.csv")
    assert run("decide", "desk.db", "new.csv").count("\nBA") == 3


def test_a_starter_file_replaces_no_file_and_is_not_written_for_a_table_in_doubt(run):
    Path("mine.toml").write_text("loss = 4")
    assert "never overwritten" in run("inspect", "book.csv", "--write-settings", "mine.toml", code=2)
    assert "must end in .toml" in run("inspect", "book.csv", "--write-settings", "book.csv", code=2)
    Path("doubt.csv").write_text("made,size\n01/02/2024,1\n03/04/2024,2\n")
    assert "day-first" in run("inspect", "doubt.csv", "--write-settings", "new.toml", code=2)
    assert [file.read_text() for file in Path().glob("*.toml")] == ["loss = 4"]
    run("inspect", "doubt.csv", "--write-settings", "new.toml", "--dates", "day-first")
    assert tomllib.loads(Path("new.toml").read_text()) == {"date": "made", "dates": "day-first", "drop": []}


@pytest.mark.parametrize(
    ("name", "values", "good"),
    [
        ("BAD", (0, 1), ["0"]),
        ("isFraud", (False, True), ["false"]),
        ("repaid", ("yes", "no"), ["yes"]),
        ("not.fully.paid", (0, 1), ["0"]),
        ("result", ("no default", "default"), ["no default"]),
        ("status", ("paid", "not paid"), ["paid"]),
        ("y", (0, 1), None),
        ("class", (1, 2), None),
        ("good_bad", (1, 0), "no target"),
        ("marital_status", ("single", "married"), "no target"),
    ],
)
def test_the_good_value_is_guessed_only_where_words_tell(name, values, good):
    settings, _ = started(CASES.with_columns(pl.Series(name, np.where(GOOD, *values))))
    assert (settings.get("good") if settings.get("target") == name else "no target") == good


def test_what_is_in_doubt_is_left_to_the_user():
    settings, text = started(BOOK.with_columns(fraud=pl.int_range(400) % 2, applied=MADE - 3))
    assert settings == {"id": "loan_id", "date": "applied", "drop": []}
    assert "Leaks were not looked for" in text
    settings, text = started(BOOK.with_columns(pl.col("state").replace("Current", "Sold")))
    assert (settings["drop"], "open" in settings) == (["recovered"], False)
    assert "good, bad or open: 'Sold'" in text


def test_a_target_that_only_reports_bad_is_searched_too():
    table = BOOK.drop("state").with_columns(chargeback=pl.when(pl.Series(~GOOD)).then(pl.lit("fraud")))
    settings, _ = started(table, target="chargeback")
    assert (settings["drop"], "good" in settings) == (["recovered"], False)
    assert (settings["bad"], settings["good_after"]) == (["fraud"], "120d")


def test_given_options_and_awkward_names_come_back_as_they_were():
    leak, seen = 'a "b" \\ é\x7f\x1b😀', "c\nloss = 9"
    options = {"target": "state", "good": ["Charged Off"], "open": ["Current"], "history": dt.date(2020, 3, 1)}
    options |= {"must_reject": {'too "low"': "score < 1\n"}, "approval": True, "budget": 1e20, "drop": "income"}
    settings, _ = started(BOOK.rename({"recovered": leak, "score": seen}), **options)
    assert settings == options | {"id": "loan_id", "date": "issue_date", "drop": ["income", leak]}


def test_a_starter_file_holds_only_visible_text():
    leak = "a\u202e\x9b\u2028\xa0b # [c]"
    options = {"must_reject": {"x\x1b\x85": "score < 1"}, "ignore": [f"{leak}{i}" for i in range(9)], "id": "a\udcffb"}
    text = settings_text(read(BOOK, ReadOptions()), options, {}, {leak: f"is like {leak}\nloss = 9"}, [leak])
    assert all(line.isprintable() for line in text.split("\n"))
    assert tomllib.loads(text) == options | {"id": "a\ufffdb", "drop": [leak]}


@pytest.mark.slow
def test_the_starter_file_for_lending_club(data):
    settings, _ = started(data / "lending-club-2007-2011.csv.gz")
    roles = [settings[name] for name in ("target", "date", "outcome_date", "amount", "interest", "term", "profit")]
    assert roles == [
        "loan_status",
        "issue_d",
        "last_pymnt_d",
        "funded_amnt",
        "int_rate",
        "term",
        "total_pymnt - funded_amnt",
    ]
    assert [status.split(":")[-1] for status in settings["good"]] == ["Fully Paid"] * 2
    assert {"total_pymnt", "total_rec_int", "recoveries", "last_pymnt_d"} <= set(settings["drop"])
    assert not {"int_rate", "grade", "annual_inc", "pub_rec_bankruptcies"} & set(settings["drop"])


def test_every_dropped_column_is_listed_and_a_bureau_column_is_kept(run):
    noise = pl.int_range(400) % 3
    BOOK.with_columns(total_rec_int=noise, pub_rec_bankruptcies=noise, chargeoff_within_12_mths=noise).write_csv(
        "a.csv"
    )
    shown = run("inspect", "a.csv", "--write-settings", "a.toml")
    dropped = tomllib.loads(Path("a.toml").read_text())["drop"]
    assert dropped == ["recovered", "total_rec_int"]
    assert re.findall(r"^- (\w+) ", shown.partition("the settings drop")[2], re.MULTILINE) == dropped


def test_a_due_date_is_not_taken_for_the_date_of_the_outcome():
    settings, _ = started(BOOK.with_columns(end_date=MADE + 365))
    assert "outcome_date" not in settings


@pytest.mark.parametrize(
    ("target", "values", "meanings"),
    [
        ("status", ("Paid", "Disputed"), {"good": ["Paid"], "bad": ["Disputed"]}),
        ("status", (None, "chargeback"), {"bad": ["chargeback"]}),
        ("is_fraud", (0, 1), {"good": ["0"], "bad": ["1"]}),
    ],
)
def test_the_columns_of_payments_are_found(target, values, meanings):
    waits = np.where(GOOD, np.timedelta64("NaT", "D"), np.arange(400) % 80 + np.timedelta64(5, "D"))
    payments = pl.DataFrame(
        {
            "payment": [f"P{i}" for i in range(400)],
            "paid_on": MADE,
            "Payment Amount": CASES["score"],
            "payment_network": ["visa", "amex"] * 200,
            target: [values[not good] for good in GOOD.tolist()],
            "Dispute Date": MADE + waits,
        }
    )
    assert started(payments)[0] == meanings | {
        "target": target,
        "id": "payment",
        "date": "paid_on",
        "outcome_date": "Dispute Date",
        "good_after": "120d",
        "history": 0.3,
        "amount": "Payment Amount",
        "gain": "0.02 * `Payment Amount`",
        "loss": "`Payment Amount`",
        "drop": ["Dispute Date"],
    }
