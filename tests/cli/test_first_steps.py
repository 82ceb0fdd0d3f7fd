"""What a new user meets first: the help, and the demo's book."""

import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import surface
from helpers import loans
from instalments import cash_flows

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
COMMANDS = surface.commands()


@pytest.fixture
def run(run):
    """As the common fixture, beside the book. It returns only the result, or else the error."""
    BOOK.write_csv("book.csv")
    return lambda *arguments, code=0: getattr(run(*arguments, code=code), "err" if code else "out")


def flags_in(text):
    return {flag for line in re.findall(r"^  (--\S+(?: / \S+)?)", text, re.MULTILINE) for flag in line.split(" / ")}


def test_the_programs_help_lists_each_command_once_and_starts_with_the_demo(run):
    listed = re.findall(r"^  ([a-z][-a-z]+)  ", run("--help"), re.MULTILINE)
    assert (listed[0], listed[-1], sorted(listed)) == ("demo", "reproduce", sorted(COMMANDS))


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_is_short_and_one_more_flag_shows_the_rest(run, name):
    text, every = run(name, "--help"), {flag for flag in COMMANDS[name] if flag[0] == "-"} | {"--help"}
    assert len(flags_in(text)) <= 24
    assert not flags_in(text) & {"--epsilon", "--tau", "--minibatch", "--cluster"}
    assert flags_in(run(name, "--help-all") if "--help-all also shows" in text else text) == every


def test_a_hidden_flag_works(run):
    run("init", "desk.db", "--policy", "epsilon-greedy", "--epsilon", 0.25)
    assert "epsilon must be" in run("init", "other.db", "--policy", "epsilon-greedy", "--epsilon", 2, code=2)


def test_the_demos_book_has_the_cash_that_its_loans_would_bring(run):
    assert "10,000 simulated loans" in run("demo", "--write", "loans.csv")
    assert "never overwritten" in run("demo", "--write", "loans.csv", code=2)
    book = pl.read_csv("loans.csv", try_parse_dates=True)
    assert book.filter(status="current")["closed"].count() == 0
    assert book["closed"].max() <= book["issued"].max()
    for loan in book.filter(pl.col("status") != "current")[::200].iter_rows(named=True):
        months = round((loan["closed"] - loan["issued"]).days / 30.44)
        contract = (loan["amount"], loan["rate"], loan["term"])
        flows = (
            cash_flows(*contract, months)
            if loan["status"] == "paid"
            else cash_flows(*contract, months - 3, recovery=0.1)
        )
        assert loan["received"] == pytest.approx(sum(flows), abs=0.01)


@pytest.mark.slow
def test_deciding_does_not_load_scikit_learn(run):
    """Training does where it is installed, since LightGBM imports it."""
    run("init", "desk.db", "--history", "book.csv", "--target", "prior_default", "--good", 0)
    BOOK[:3].write_csv("new.csv")
    script = "import atexit, sys; atexit.register(lambda: print('sklearn' in sys.modules)); "
    script += "import onesided.cli; onesided.cli.main()"
    for command in ("--help", "inspect book.csv", "decide desk.db new.csv --id loan_id"):
        done = subprocess.run([sys.executable, "-c", script, *command.split()], capture_output=True, text=True)
        assert (done.returncode, done.stdout.split()[-1]) == (0, "False"), done.stderr
