"""The manual's examples run, and it names all that is public."""

import asyncio
import gzip
import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import httpx
import polars as pl
import pytest
import surface
from helpers import loans

import onesided
from onesided.service.app import application

ROOT = Path(__file__).parents[2]
FILES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *(ROOT / "docs").glob("*.md")]
PAGES = {page.name: page.read_text(encoding="utf-8") for page in FILES}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


# To save time, a backtest makes only one run of each of two policies.
PRELUDE = f"""
pip() {{ :; }}
onesided() {{
    case "$*" in backtest*--policy*) ;; backtest*) set -- "$@" --seeds 1 --policy fast-plot --policy greedy ;; esac
    "{sys.executable}" -m onesided "$@"
}}
"""


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Does what a page says, in order and in an empty folder. It returns all that was printed, on one line."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def follow(page, *kinds):
        shown = []
        names = {"__name__": "example", "print": lambda *values: shown.extend(map(str, values))}
        for kind, code in re.findall(r"```(.+)\n((?s:.*?))```", PAGES[page]):
            if "file=" in kind:
                Path(kind.partition("file=")[2]).write_text(code)
            elif kind not in (kinds or ("python", "sh")):
                continue
            elif kind == "python":
                exec(code, names)
            else:
                done = subprocess.run(["sh", "-ec", PRELUDE + code], capture_output=True, text=True)
                assert done.returncode == 0, done.stderr
                shown.append(done.stdout)
        return " ".join(" ".join(shown).split())

    return follow


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("README.md", r"fast-plot earned [\d,]+ more than accept-all.*shape: \(100, 10\)"),
        ("extending.md", r"[Ll]enient earned [\d,]+ (more|less) than greedy"),
        ("policies.md", r"^0\.\d+ 0\.9\d+$"),
    ],
)
def test_the_examples_run(follow, page, expected):
    assert re.search(expected, follow(page))


@pytest.mark.slow
def test_the_guide_to_loans(follow):
    shown = follow("loans.md")
    assert tomllib.loads(Path("loans.toml").read_text()) == tomllib.loads(blocks("loans.md", "toml")[0])
    assert re.search(r"fast-plot earned [\d,]+ more than incumbent", shown)
    assert onesided.load("policy.onesided").budget_left == 100_000


@pytest.mark.slow
def test_the_guide_to_loans_on_lending_club(follow, data):
    name = "lending-club-2007-2011.csv.gz"
    header, *rows = gzip.decompress((data / name).read_bytes()).splitlines()
    Path(name).write_bytes(gzip.compress(b"\n".join([header, *rows[::10]])))
    warnings = follow("loans.md", "sh needs-data").partition("Backtest of")[2]
    assert "fast-plot earned" in warnings
    assert "outcome away." not in warnings


@pytest.mark.slow
def test_the_guide_to_payments(follow):
    days = dict(re.findall(r"Day (\d+): (.*?\])", follow("payments.md")))
    assert re.search(r"^\d% at shop 0, (9[7-9]|100)% elsewhere", days["160"])
    assert "merchant is 'shop 0'" in days["184"]
    assert re.search(r"^(9\d|100)% at shop 0", days["216"])


@pytest.mark.slow
def test_the_guide_to_a_pilot(follow):
    shown = follow("pilot.md")
    assert "fails trade != 'builder'" in shown
    assert "What smaller offers would buy" in shown
    assert re.search(r"signals: \d,\d{3}", shown)
    trials = pl.read_csv("decisions.csv").filter("explored")
    assert 0 < len(trials) < 45
    assert set(trials["amount"]) == {2500}
    notices = pl.read_csv("notices.csv")
    assert set(trials["id"]) <= set(notices.filter(decision="reduced offer", code_1="R07 Type of employment")["id"])
    by_person = notices.filter(by="underwriting")
    assert by_person.select("offer", "code_2").rows() == [(6000, None), (None, "address not verified")]
    assert "Wait" in Path("pack.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_guide_to_the_desk(follow):
    assert "score is 540" in follow("desk.md")
    assert pl.read_csv("decisions.csv")["accept"].to_list() == [True, False]
    with onesided.Desk.open("desk.db") as desk:
        status = desk.status()
    assert [status[name] for name in ("shadow", "decided", "observed")] == [2, 4, 2]


@pytest.mark.slow
def test_the_guide_to_approval_and_its_exports(follow):
    follow("approval.md")
    with onesided.Desk.open("desk.db") as desk:
        promoted = desk.versions().select("active", "promoted_by").rows()
    assert promoted == [
        (False, "head of credit risk"),
        (False, "model validation"),
        (True, "model validation"),
        (False, None),
    ]
    assert 'value="40000' in Path("scorecard.pmml").read_text()
    assert set(pl.read_csv("cases.csv")["score"]) >= {600, 650, 700}
    assert pl.read_parquet("rows.parquet")["id"].n_unique() == 10_000
    assert "As income rises, P(good) never falls" in Path("version-1.html").read_text()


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
