"""The manual's examples run, and it names all that is public."""

import asyncio
import json
import re
import socket
import subprocess
import sys
from collections.abc import Sized
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest
import surface
from helpers import loans
from instalments import LOAN_COLUMNS, instalment_loans

import onesided
from onesided.service.app import application

ROOT = Path(__file__).parents[2]
FILES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *(ROOT / "docs").glob("*.md")]
PAGES = {page.name: page.read_text(encoding="utf-8") for page in FILES}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def shell(lines, folder):
    script = "\n".join([f'onesided() {{ "{sys.executable}" -m onesided "$@"; }}', *lines])
    done = subprocess.run(["sh", "-ec", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def labelled(count):
    cases, good = loans(count)
    return cases.with_columns(status=pl.Series(np.where(good, "paid", "lost")))


def with_terms(count):
    status = pl.when("good").then(pl.lit("paid")).otherwise(pl.lit("lost"))
    return instalment_loans(count, 1).select(*LOAN_COLUMNS, status=status, received=pl.col("profit") + pl.col("amount"))


@pytest.mark.parametrize("page", sorted(name for name in PAGES if blocks(name, "python")))
@pytest.mark.slow
def test_the_examples_run(page, tmp_path, monkeypatch, request):
    for name in re.findall(r'read_table\("(.*?\.gz)"', PAGES[page]):
        (tmp_path / name).symlink_to((request.getfixturevalue("data") / name).resolve())
    for name, code in blocks(page, r"python file=(\S+)"):
        (tmp_path / name).write_text(code)
    (with_terms(400) if page in ("README.md", "money.md") else labelled(400)).write_csv(tmp_path / "loans.csv")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    code, shown = "\n".join(blocks(page, "python")), []
    names = {"__name__": "example", "print": lambda *values: shown.append(values)}
    exec(code, names)
    assert len(shown) >= code.count("print(") > 0
    for value in (value for values in shown for value in values):  # No example shows a result that is missing.
        assert value is not None
        assert np.isfinite(value) if isinstance(value, float) else not isinstance(value, Sized) or len(value)
    if page == "pilots.md":
        (tmp_path / "pilot.toml").write_text(blocks(page, "toml")[0])
        shown = shell(blocks(page, "sh"), tmp_path)
        assert "fails trade != 'builder'" in shown
        assert re.search(r"signals: \d,\d{3}", shown)
        trials = pl.read_csv(tmp_path / "decisions.csv").filter("explored")
        assert 0 < len(trials) < 45
        assert set(trials["amount"]) == {2500}
        notices = pl.read_csv(tmp_path / "notices.csv")
        assert set(trials["id"]) <= set(notices.filter(decision="reduced offer", code_1="R07 Type of employment")["id"])
        by_person = notices.filter(by="underwriting")
        assert by_person.select("offer", "code_2").rows() == [(6000, None), (None, "address not verified")]
        assert all(f"{id},underwriting" in PAGES[page] for id in by_person["id"])
        assert "What smaller offers would buy" in shown
        assert "Wait" in (tmp_path / "pack.html").read_text(encoding="utf-8")
    if page == "payments.md":
        (tmp_path / "payments.toml").write_text(blocks(page, "toml")[0])
        shell(blocks(page, "sh"), tmp_path)
        exec(blocks(page, "python after-the-commands")[0], names)
        days = {int(line[4:7]): line for (line,) in shown[1:]}
        assert re.search(r"accepted \d% at shop 0, (9[7-9]|100)% elsewhere", days[160])
        assert "merchant is 'shop 0'" in days[184]
        assert re.search(r"accepted (9\d|100)% at shop 0", days[216])
    if page in ("getting-started.md", "extending.md"):
        assert "accept-all" in shell(blocks(page, "sh"), tmp_path)


@pytest.mark.slow
def test_the_settings_of_the_loan_books_guide_work(data, tmp_path):
    (tmp_path / "club.toml").write_text(blocks("loan-books.md", "toml")[0])
    table = onesided.read_table(data / "lending-club-2007-2011.csv.gz").gather_every(30)
    with pytest.warns(onesided.Notice):
        result = onesided.backtest(
            table,
            settings=tmp_path / "club.toml",
            budget=1e5,
            incumbent="annual_inc > 5e4",
            policy="fast-plot",
            seeds=1,
            jobs=1,
        )
    assert 0 < result.policies["fast-plot"]["peak_exposure"] <= 1e5
    assert not any("outcome away" in notice for notice in result.notices)


@pytest.mark.thorough
def test_the_guide_to_the_guards_runs(data, tmp_path):
    (tmp_path / "lending.toml").write_text(blocks("guards.md", "toml")[0])
    table = onesided.read_table(data / "default-of-credit-card-clients.csv.gz")[:6000]
    result = onesided.backtest(table, settings=tmp_path / "lending.toml", seeds=1, jobs=1)
    assert 0 < result.policies["fast-plot"]["peak_exposure"] <= 20_000_000
    assert list(result.groups["fast-plot"]) == ["SEX", "AGE", "MARRIAGE"]


@pytest.mark.slow
def test_the_commands_of_the_desks_guide_run(tmp_path):
    table = labelled(400).with_columns(loan=pl.format("A-{}", pl.int_range(400)))
    monday = table[:50].with_columns(approved=pl.col("score") > 680)
    for name, part in {
        "history": table[100:],
        "monday": table[:50].drop("status"),
        "our-decisions": monday.select("loan", "approved"),
        "tuesday": table[50:100].drop("status"),
        "book": table.filter(pl.col("score") > 680),
    }.items():
        part.write_csv(tmp_path / f"{name}.csv")
    *steps, serving = "".join(blocks("desk.md", "sh")).splitlines()
    shell(steps, tmp_path)
    with onesided.Desk.open(tmp_path / "desk.db") as desk:
        status = desk.status()
    assert [status[name] for name in ("shadow", "decided", "observed")] == [50, 100, (table["score"][:100] > 680).sum()]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    command = [sys.executable, "-m", *serving.replace("8000", port).split()]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as server:
        try:
            with httpx.Client(transport=httpx.HTTPTransport(retries=8), timeout=60) as client:
                assert client.get(f"http://127.0.0.1:{port}/status").json()["decided"] == 100
        finally:
            server.terminate()


@pytest.mark.slow
def test_the_guide_to_approval_runs_beside_a_service(tmp_path):
    table = labelled(1600).with_columns(loan=pl.format("A-{}", pl.int_range(1600)))
    table[1004, "score"], sure = 480.0, (pl.col("score") > 690) & pl.col("income").is_not_null()
    parts = {"history": table[:1000], "january": table[1000:].drop("status")}
    parts |= {"february-book": table[1000:1300].filter(sure), "march-book": table[1000:].filter(sure)}
    for name, part in parts.items():
        part.write_csv(tmp_path / f"{name}.csv")
    (tmp_path / "edited.csv").write_text(blocks("approval.md", "csv")[0])
    start, rest = "".join(blocks("approval.md", "sh")).split("onesided serve desk.db --port 8000 &")
    shell([start], tmp_path)
    command = [sys.executable, "-m", "onesided", "serve", "desk.db", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://[\d.:]+", server.stderr.readline())[0]
            shown = " ".join(shell([rest], tmp_path).split())
            listed = httpx.get(f"{url}/versions", timeout=60).json()
        finally:
            server.terminate()
    assert f"On the {len(table[1300:].filter(sure))} outcomes that neither was trained on" in shown
    assert re.search(r"P\(good\) = (0\.\d+) by version 1,.* Scored again: \1\..*R01: Credit score too low", shown)
    promoted = [(row["active"], row["promoted_by"]) for row in listed]
    assert promoted == [
        (False, "head of credit risk"),
        (False, "model validation"),
        (True, "model validation"),
        (False, None),
    ]
    assert 'value="40000' in (tmp_path / "scorecard.pmml").read_text()
    assert set(pl.read_csv(tmp_path / "cases.csv")["score"]) >= {600, 650, 700}
    assert len(pl.read_parquet(tmp_path / "rows.parquet")) == 1000
    assert "As income rises, P(good) never falls" in (tmp_path / "version-2.html").read_text()


@pytest.mark.filterwarnings("ignore:At first, too few cases", "ignore:Signals are kept")
def test_the_bodies_of_the_http_reference_are_taken(tmp_path):
    desk = onesided.Desk.create(tmp_path / "desk.db", onesided.FastPLOT(maturity="1y").fit(*loans(300)))
    app = application(desk, None)
    requests = re.findall(r"`POST (\S+)` \| `(.*?)`", PAGES["http.md"])

    async def post_all():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1") as client:
            return [(await client.post(route, json=json.loads(body))).status_code for route, body in requests]

    with desk:
        assert asyncio.run(post_all()) == [200] * 5
        missing = {*desk.status(), *desk.to_frame().columns}
    assert missing - quoted("commands.md") == set()


def quoted(*pages):
    """The words in code style."""
    return {
        word for page in pages for code in re.findall("`(.*?)`", PAGES[page]) for word in re.findall(r"[-\w]+", code)
    }


def names_in(cell):
    """The names with which the cell's pieces of code start: `load(path, model=)` gives only "load"."""
    starts = (re.match(r"[\w.]*", code)[0] for code in re.findall("`(.*?)`", cell))
    return set(starts) - {""}


def table_rows(page):
    return [line.split("|")[1:-1] for line in PAGES[page].splitlines() if line.startswith("|")]


def entries(*pages):
    """For each name in a table's first column, the names in the rest of its row and in the rows that continue it."""
    found = {}
    for page in pages:
        for first, *rest in table_rows(page):
            if first.strip():
                subjects = names_in(first)
            for subject in subjects:
                found.setdefault(subject, set()).update(*map(names_in, rest))
    return found


def test_every_public_name_has_an_entry():
    """A class or a function heads a row of the reference, and a member is in the row of its own class."""
    listed = entries("python.md", "extending.md")
    for protocol in ("UncertainModel", "ExplainableModel"):  # Their rows give only what they add to `Model`.
        listed[protocol] |= listed["Model"]
    listed["onesided.theory"] = {name for _, code, *_ in table_rows("paper.md") for name in names_in(code)}
    missing = []
    for line in surface.python():
        path = line.partition("(")[0]
        _, owner, *members = path.split(".")
        entry = listed.get(owner, listed.get(f"onesided.{owner}"))
        if entry is None or not entry.issuperset(members):
            missing.append(path)
    assert missing == []


def test_every_command_flag_and_route_has_an_entry():
    commands, (routes, messages) = surface.commands(), surface.http()
    flags = {flag for each in commands.values() for flag in each if flag[0] == "-"}
    assert (commands.keys() | flags) - quoted("commands.md") == set()
    assert [route for route in routes if f"`{route}`" not in PAGES["http.md"]] == []
    assert {field for fields in messages.values() for field in fields} - quoted("http.md") == set()


def test_every_flag_that_the_manual_shows_exists():
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()]
    known = surface.commands()
    for command, rest in re.findall(r"^onesided ([-\w]+)([^#\n]*)", "\n".join(lines), re.MULTILINE):
        assert set(re.findall(r"--[-\w]+", rest)) <= set(known[command])


def test_every_link_leads_somewhere_and_every_page_is_listed():
    for file in FILES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[file.name]):
            path = file.parent / target if target else file
            assert path.exists(), (file.name, target)
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (
                file.name,
                anchor,
            )
    assert [name for name in PAGES if name != "README.md" and f"{name})" not in PAGES["README.md"]] == []


def test_the_tests_that_the_manual_names_exist():
    tests = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    assert [
        name
        for name in re.findall(r"`(test_\w+)`", PAGES["paper.md"].partition("From the paper to the code")[2])
        if f"def {name}(" not in tests
    ] == []


def test_the_files_that_the_manual_names_exist():
    named = {name for text in PAGES.values() for name in re.findall(r"`([\w/]+/\w+\.py)`", text)}
    assert len(named) > 10
    assert [name for name in named if not ((ROOT / name).exists() or (ROOT / "src/onesided" / name).exists())] == []
