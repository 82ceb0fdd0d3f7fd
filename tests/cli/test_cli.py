import json
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from helpers import loans

import onesided
from onesided.studies.inspecting import inspect

pytestmark = pytest.mark.slow


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "onesided", *map(str, arguments)], capture_output=True, text=True)


@pytest.fixture
def file(tmp_path):
    cases, good = loans(300)
    cases.with_columns(status=pl.Series(np.where(good, "paid", "lost"))).with_row_index("n").write_csv(tmp_path / "a")
    return tmp_path / "a"


def test_flags_give_what_the_python_options_give(file):
    options = {"target": "status", "good": "paid", "loss": 4, "seeds": 2, "history": 0.2, "delay": 40, "jobs": 1}
    options |= {"incumbent": "score > 640 and region != 'north'", "epsilon": 0.2}
    done = command("backtest", file, "--json", *(f"--{name}={value}" for name, value in options.items()))
    with pytest.warns(onesided.Notice, match="looks like an id"):
        assert json.loads(done.stdout) == onesided.backtest(file, **options).to_dict()
    assert "Notice: Column 'n' looks like an id" in done.stderr


def test_the_table_is_plain_text_that_states_its_limits(file):
    printed = command("backtest", file, "--target", "status", "--good", "paid", "--seeds", 1, "--id", "n").stdout
    assert printed.isascii()
    assert max(map(len, printed.splitlines())) <= 100
    for phrase in ("accept-all", "no interval", "by luck", "one that was accepted", "cannot catch every leak"):
        assert phrase in " ".join(printed.split())


def test_bad_input_exits_2_without_a_traceback(file):
    done = command("backtest", file, "--target", "stauts", "--good", "paid")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "Error: There is no column 'stauts'. Did you mean 'status'?\n"


def test_help_loads_no_numeric_library():
    check = "import sys, onesided.cli; print({'numpy', 'polars', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"
    assert "--incumbent" in command("backtest", "--help").stdout


def test_the_demo_shows_the_problem_and_the_cure():
    shown = json.loads(command("demo", "--seeds", 2, "--json").stdout)
    explorer = next(iter(shown["policies"]))
    assert shown["simulated"]
    assert shown["segment"][explorer]["served"] > 0.5 > shown["segment"]["incumbent"]["served"]
    assert shown["policies"][explorer]["expected_regret"] < shown["policies"]["incumbent"]["expected_regret"]


def test_inspect_shows_what_was_understood_and_lets_no_escape_code_through():
    note = "\x1b[31m[red]"
    rows = "".join(
        f"{i * 7 % 50},5 %;{'' if i else note};{i % 2 * 9};{'paid' if i % 2 else 'lost'}\n" for i in range(200)
    )
    arguments = [sys.executable, "-m", "onesided", "inspect", "-", "--target", "Status"]
    done = subprocess.run(arguments, input=f"Book\x07\nrate;note;refund;status\n{rows}", capture_output=True, text=True)
    assert done.stdout.replace("\n", "").isprintable()
    for phrase in ("separator: semicolon", "line 1: Book", "decimal comma, in %", "[red]", "paid: 100", "refund gives"):
        assert phrase in " ".join(done.stdout.split())


def test_inspect_says_what_it_takes_for_good_and_names_the_columns_that_leak_together(tmp_path):
    rng = np.random.default_rng(0)
    lent, paid = rng.uniform(1, 100, 900), rng.random(900) < 0.7
    status = np.where(np.arange(900) < 400, "N/A", np.where(paid, "paid", "lost"))
    table = pl.DataFrame({"lent": lent, "back": lent - 9 * ~paid, "noise": rng.random(900), "status": status})
    pl.concat([table] * 4).write_csv(tmp_path / "a.csv")
    assumed, together = inspect(tmp_path / "a.csv", {"target": "status"}).to_dict()["leak_notes"]
    assert "'paid' was taken for good and 'lost' for bad" in assumed
    assert re.search("above all '(lent|back)', '(lent|back)'", together)
    assert inspect(tmp_path / "a.csv", {"target": "status", "good": "paid", "drop": "back"}).leak_notes == ()


def test_a_policy_of_ones_own_is_named_by_its_file(file, tmp_path):
    (tmp_path / "json.py").touch()
    for name, message in [("none.py:A", "no Python file"), (tmp_path / "json.py:A", "Rename it")]:
        assert message in command("backtest", file, "--policy", name).stderr


def test_inspect_shows_the_other_columns_also_where_one_is_in_doubt(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\nx,01/02/2024\n")
    done = command("inspect", tmp_path / "a.csv", "--json")
    assert (done.returncode, json.loads(done.stdout)["columns"]["b"]["type"]) == (2, "unread")
    assert command("inspect", tmp_path / "a.csv", "--dates", "day-first", "--header").returncode == 0
