"""The manual's examples run, and it names all that is public."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import typer.main
from helpers import loans

import onesided
from onesided.cli.commands import app

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}
MANUAL = "\n".join(PAGES.values())


@pytest.mark.parametrize("page", sorted(name for name, text in PAGES.items() if "```python" in text))
def test_the_examples_run(page, tmp_path, monkeypatch, capsys, request):
    for name in re.findall(r'read_table\("(.*?\.gz)"', PAGES[page]):
        (tmp_path / name).symlink_to((request.getfixturevalue("data") / name).resolve())
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL)), {"__name__": "example"})
    assert capsys.readouterr().out.strip()


def test_the_guide_to_the_guards_runs(data, tmp_path):
    (tmp_path / "lending.toml").write_text(re.search(r"```toml\n(.*?)```", PAGES["guards.md"], re.DOTALL)[1])
    table = onesided.read_table(data / "default-of-credit-card-clients.csv.gz")[:6000]
    result = onesided.backtest(table, settings=tmp_path / "lending.toml", seeds=1, jobs=1)
    assert 0 < result.policies["fast-plot"]["peak_exposure"] <= 20_000_000
    assert list(result.groups["fast-plot"]) == ["SEX", "AGE", "MARRIAGE"]


def test_the_commands_of_the_desks_guide_run(tmp_path):
    cases, good = loans(300)
    table = cases.with_columns(
        loan=pl.format("A-{}", pl.int_range(300)), status=pl.Series(np.where(good, "paid", "lost"))
    )
    table[50:].write_csv(tmp_path / "history.csv")
    table[:50].drop("status").write_csv(tmp_path / "applications.csv")
    *steps, serving = "".join(re.findall(r"```sh\n(.*?)```", PAGES["desk.md"], re.DOTALL)).splitlines()
    export = "(echo loan,status; grep '^[^,]*,true' decisions.csv | cut -d, -f1 | sed 's/$/,paid/') > book.csv"
    script = [f'onesided() {{ "{sys.executable}" -m onesided "$@"; }}', *steps[:3], export, *steps[3:]]
    subprocess.run(["sh", "-ec", "\n".join(script)], cwd=tmp_path, check=True, capture_output=True)
    with onesided.Desk.open(tmp_path / "desk.db") as desk:
        status = desk.status()
    assert (status["decided"], status["observed"], serving[:14]) == (50, status["accepted"], "onesided serve")


def test_every_public_name_and_flag_has_an_entry():
    commands = typer.main.get_command(app).commands.values()
    flags = {flag for command in commands for param in command.params for flag in param.opts if flag[0] == "-"}
    assert [
        name
        for name in [*onesided.__all__, *onesided.theory.__all__, *onesided.datasets.__all__, *flags]
        if name not in MANUAL
    ] == []


def test_the_tests_that_the_manual_names_exist():
    tests = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "tests").glob("test_*.py"))
    assert [name for name in re.findall(r"`(test_\w+)`", PAGES["paper-map.md"]) if f"def {name}(" not in tests] == []
