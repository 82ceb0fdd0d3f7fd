"""The HTML pages, in a real browser where there is one."""

import html
import re
import shutil

import numpy as np
import polars as pl
import pytest
from helpers import loans

import onesided
from onesided import Desk, FastPLOT, Greedy, InputError
from onesided.report import desk_page

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")

MARKUP = "<script>alert(1)</script> $x^$ 地域 " + "very_long_" * 14
CASES, GOOD = loans(3000)
TABLE = CASES.rename({"score": MARKUP}).with_columns(good=GOOD, sex=pl.Series(np.resize(["<b>f", "m"], 3000)))
RUN = {"target": "good", "good": True, "loss": 2, "seeds": 2, "jobs": 1, "history": 0.2}
RULE = {"incumbent": f"`{MARKUP}` > 620 and region != 'south'"}


def words(page):
    return html.unescape(re.sub(r"<[^>]*>", " ", page))


@pytest.fixture(scope="module")
def result():
    policies = {"_$a^$ <i>" + "policy " * 9: FastPLOT, "greedy": Greedy}
    return onesided.backtest(TABLE, **RUN, **RULE, policy=policies, budget=300, protected="sex", audit_rate=0.05)


@pytest.fixture(scope="module")
def pages(result, tmp_path_factory):
    sweep = onesided.backtest(TABLE[:600], **RUN, **RULE, policy="fast-plot", vary=["budget=0,20", "delay=0,100"])
    cases, ids = TABLE.drop("good"), np.arange(3000)
    with Desk.create(tmp_path_factory.mktemp("desk") / "a.db", FastPLOT(loss=2, protected="sex")) as desk:
        empty = desk_page.page(desk)
        desk.decide(cases[:1000], ids=ids[:1000], at="2024-01-05", shadow=True)
        desk.record(cases[:1000], theirs := CASES["score"][:1000].to_numpy() > 640, ids=ids[:1000], at="2024-01-05")
        desk.observe(ids[:1000][theirs], GOOD[:1000][theirs], at="2024-02-01")
        desk.decide(cases[1000:1500], ids=ids[1000:1500], at="2024-03-05")
        return {"backtest": result.to_html(), "sweep": sweep.to_html(), "desk": desk_page.page(desk), "empty": empty}


@pytest.mark.thorough
def test_the_page_opens_with_the_answer_and_keeps_text_as_text(result, pages):
    page, figures = pages["backtest"], list(result.policies.values())
    top = page.partition("<h2>")[0]
    shown = dict(re.findall(r'<dt>(.*?)</dt><dd class="value">(.*?)</dd>', html.unescape(top)))
    assert len(shown) == 5
    gain = figures[0]["profit"] - figures[2]["profit"]
    assert float(shown["Profit over today's rule"].replace(",", "")) == pytest.approx(gain, abs=1)
    assert (top.count("<svg"), "greedy" in top, "--" in words(top.partition("<body>")[2])) == (1, False, False)
    assert top.count("<li>") <= 3
    assert ("did not pay" in page) == (figures[0]["profit"] <= figures[1]["profit"])
    assert "A budget of 300 caps" in page
    assert not re.search(r"<script|<b>|<i>p", "".join(pages.values()))
    assert MARKUP in words(page)
    assert re.search(r"Fails region != 'south'\s+Widen", words(page))
    assert result.plot().axes[0].get_ylabel().startswith("Regret")
    assert result._repr_html_().startswith("<iframe")


def test_a_desks_page_gives_no_outcome_for_what_was_rejected(pages):
    assert re.search(r"Only we accept\s+\d+\s+-\s+-\s+-\s+-\s+\d+\.\d%", words(pages["desk"]))
    assert "2024-03" in words(pages["desk"])
    assert "Good turned away" not in words(pages["desk"])


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")
@pytest.mark.thorough
def test_a_page_makes_no_request_and_nothing_overflows(pages, tmp_path):
    sync_api = pytest.importorskip("playwright.sync_api")
    outside = """[...document.querySelectorAll('body *:not(svg *), svg text')]
        .filter(e => e.getBoundingClientRect().right > innerWidth + 1).map(e => e.outerHTML.slice(0, 80))"""
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, page in pages.items():
            (path := tmp_path / f"{name}.html").write_text(page, encoding="utf-8")
            tab, requests = browser.new_page(), []
            tab.on("request", lambda request, requests=requests: requests.append(request.url))
            tab.goto(path.as_uri())
            for width in (1280, 375):
                tab.set_viewport_size({"width": width, "height": 800})
                assert tab.evaluate(outside) == [], (name, width)
            assert requests == [path.as_uri()]
        browser.close()


@pytest.mark.parametrize(("options", "fraud"), [({}, False), ({"subject": "payments"}, True)])
@pytest.mark.thorough
def test_a_fraud_team_reads_of_payments_and_gets_precision_and_recall(options, fraud):
    page = onesided.backtest(TABLE[:600], **RUN, policy="greedy", currency="EUR", **options).to_html()
    assert ("Payments accepted" in page, "Precision" in page, "applications" in page) == (fraud, fraud, not fraud)
    assert re.search(r'class="verdict">[^<]*EUR \d', page)


@pytest.mark.thorough
def test_a_date_after_the_decision_is_a_leak_unless_it_is_a_due_date():
    made, lag = np.datetime64("2020-01-01") + np.arange(600), np.random.default_rng(0).integers(900, size=600)
    table = TABLE[:600].with_columns(made=made, last_call=made + lag, due=made + 365 * (1 + lag % 3), born=made - lag)
    result = onesided.backtest(table, **RUN, date="made", delay="30d", policy="greedy")
    assert [notice.split("'")[1] for notice in result.notices if "after the decision" in notice] == ["last_call"]
    assert "far too good" in re.findall(r'class="verdict">(.*?)</p>', result.to_html())[0]


def test_the_worst_loss_is_that_of_the_worst_run(result):
    """A run's worst loss is the deepest fall from a peak in what its explored cases have earned."""
    (name, books), *_ = result.books.items()
    falls = []
    for book in books:
        explored = book.filter("explored")["row"].to_numpy()
        earned = np.cumsum([0, *np.where(GOOD[explored], 1, -RUN["loss"])])
        falls.append(max(np.maximum.accumulate(earned) - earned))
    assert min(falls) < max(falls)  # Otherwise the mean of the runs would pass too.
    assert result.policies[name]["worst_loss"] == max(falls)


def test_the_page_names_its_file_and_never_overwrites_it(tmp_path):
    TABLE[:300].write_csv(file := tmp_path / "loans.csv")
    onesided.backtest(file, **RUN, policy="greedy", report=tmp_path / "out.html")
    assert re.search(r"--loss=2 .*SHA-256 of the file: \w{64}", (tmp_path / "out.html").read_text("utf-8"), re.DOTALL)
    for report, message in [(file, "would overwrite"), (tmp_path / "no" / "out.html", "existing folder")]:
        with pytest.raises(InputError, match=message):
            onesided.backtest(file, **RUN, report=report)


def test_where_only_bad_outcomes_are_reported_young_cases_do_not_pass_for_bad(tmp_path):
    policy = Greedy(good_after="100d", must_accept={"all": "score > 0"})
    policy.fit(CASES[:300], GOOD[:300], at="2023-01-01", known_at="2023-02-01")
    with Desk.create(tmp_path / "desk.db", policy) as desk:
        for rows, day, reported in (
            (slice(300, 600), "2024-01-01", "2024-02-01"),
            (slice(600, 900), "2024-04-20", "2024-05-01"),
        ):
            ids = desk.decide(CASES[rows], at=day).ids[~GOOD[rows]]
            desk.observe(ids, [False] * len(ids), at=reported)
            whole = desk.tables()["cut_offs"].row(-1, named=True)
            assert whole["bad_rate"] == pytest.approx(1 - GOOD[300 : rows.stop].mean(), abs=0.06)
        ranking = desk.tables()["ranking"].row(-1, named=True)
    assert ranking["actual_bad"] == pytest.approx(1 - GOOD[300:900].mean(), abs=0.06)
