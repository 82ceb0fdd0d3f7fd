"""The tables of the committee's pack, against scikit-learn, SciPy and slow plain versions."""

import html
import json
import re
import zipfile

import numpy as np
import polars as pl
import pytest
from helpers import dated_loans, loans
from scipy.stats import ks_2samp
from sklearn.metrics import precision_score, recall_score, roc_auc_score

import onesided
from onesided import Desk, FastPLOT, Greedy
from onesided.data.intake import to_cases
from onesided.history.leaks import find_suspects
from onesided.metrics.drift import binned, drifted, psi
from onesided.metrics.performance import Labels, gini, ks
from onesided.report import desk_page

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")

TRAP = "=1+1"
RULE = "x > 0 and `=1+1` != 'new'"
_BOOK = dated_loans(6000)
TABLE = _BOOK.drop("truth").with_columns(
    pl.Series(TRAP, np.resize(["old", "old", "new"], 6000)),
    amount=pl.Series(np.random.default_rng(1).integers(1, 9, 6000)),
    z=pl.col("z") + 2 * (pl.col("made") >= pl.date(2021, 10, 1)),
)
RUN = {"target": "good", "good": True, "date": "made", "outcome_date": "ended", "maturity": "360d", "jobs": 1}


@pytest.fixture(scope="module")
def result():
    return onesided.backtest(TABLE, **RUN, loss=3, amount="amount", history=0.3, incumbent=RULE, seeds=1)


@pytest.fixture(scope="module")
def book(result):
    decided = result.books["fast-plot"][0].select("row", "accept", "explored", "p_good")
    rows = decided.join(TABLE.with_row_index("row").cast({"row": decided["row"].dtype}), on="row")
    return rows.with_columns(profit=4 * pl.col("good") - 3, by_rule=(pl.col("x") > 0) & (pl.col(TRAP) != "new"))


@pytest.mark.thorough
def test_each_cut_off_has_scikit_learns_precision_and_recall(result, book):
    marked = {"today's rule": book["by_rule"], "as decided": book["accept"]}
    rows = result.tables()["cut_offs"].filter(pl.col("approval_rate") < 1).to_dicts()
    assert {row["choice"] for row in rows} == {"cut-off", *marked}
    for row in rows:
        accept = marked[row["choice"]] if row["p_good"] is None else book["p_good"] >= row["p_good"]
        taken = book.filter(accept)
        expected = {
            "approval_rate": accept.mean(),
            "bad_rate": 1 - taken["good"].mean(),
            "profit": taken["profit"].sum(),
        }
        for suffix, weight in (("", None), ("_by_amount", book["amount"].to_numpy())):
            for name, score in (("precision", precision_score), ("recall", recall_score)):
                expected[name + suffix] = score(~book["good"].to_numpy(), ~accept.to_numpy(), sample_weight=weight)
        assert {name: row[name] for name in expected} == pytest.approx(expected)


def test_the_swap_set_counts_each_case_once(result, book):
    cells = book.group_by("accept", "by_rule").agg(pl.len(), 1 - pl.col("good").mean().alias("bad"))
    expected = cells.sort("accept", "by_rule", descending=True).drop("accept", "by_rule").to_numpy()
    assert result.tables()["swap_set"].select("cases", "bad_rate").to_numpy() == pytest.approx(expected)


def test_gini_and_ks_by_period_are_those_of_other_libraries(result, book):
    quarter = pl.format("{} Q{}", pl.col("made").dt.year(), pl.col("made").dt.quarter())
    for row in result.tables()["ranking"].to_dicts():
        part = book if row["period"] == "All" else book.filter(quarter == row["period"])
        score, good = part["p_good"].to_numpy(), part["good"].to_numpy()
        assert row["gini"] == pytest.approx(2 * roc_auc_score(good, score) - 1)
        assert row["ks"] == pytest.approx(ks_2samp(score[good], score[~good]).statistic)
        assert (row["predicted_bad"], row["actual_bad"]) == pytest.approx((1 - score.mean(), 1 - good.mean()))


@pytest.mark.parametrize(("measure", "truth"), [(gini, 0.5205), (ks, 0.3829)])
def test_the_intervals_hold_the_truth_of_two_normal_scores(measure, truth):
    rng, good = np.random.default_rng(0), np.arange(3000) >= 600
    found = np.array([measure(Labels.of(rng.normal(size=3000) + good, good)) for _ in range(200)])
    assert 0.9 <= np.mean((found[:, 1] < truth) & (truth < found[:, 2])) <= 0.995


def test_a_vintage_adds_up_each_calendar_month_over_the_loans_that_are_old_enough(result, book):
    rows = result.tables()["vintages"].filter(vintage="All", explored=False).to_dicts()
    ordinary = book.filter("accept", ~pl.col("explored"))
    assert len(rows) >= 11
    so_far = 0
    for row in rows:
        start, end = (pl.col("made").dt.offset_by(f"{row['months_on_book'] - back}mo") for back in (1, 0))
        old = ordinary.filter(end <= book["ended"].max())
        so_far += len(old.filter(~pl.col("good"), pl.col("ended").is_between(start, end, "right"))) / len(old)
        assert row["cases"] == pytest.approx(len(old), abs=10)  # They differ on what is a month after the 31st.
        assert row["actual"] == pytest.approx(so_far, abs=0.002)
        assert row["expected"] == pytest.approx(row["actual"], abs=0.04)


def test_psi_is_the_textbooks_and_names_the_month_of_a_shift(result):
    rng = np.random.default_rng(0)
    before, after = rng.normal(size=20_000), rng.normal(0.5, 1, 20_000)
    edges = np.r_[-np.inf, np.quantile(before, np.arange(1, 10) / 10), np.inf]
    old, new = (np.histogram(each, edges)[0] / 20_000 for each in (before, after))
    assert psi(*binned(before, after)) == pytest.approx((new - old) @ np.log(new / old), rel=0.01)
    shifted = result.tables()["stability"].filter("drifted", pl.col("column") != "(score)")
    assert shifted.select("column", "month").rows() == [("z", f"2021-{month}") for month in (10, 11, 12)]


@pytest.mark.parametrize("later", [0, 2, None])
def test_a_column_that_nearly_always_had_one_value_shows_any_change(later):
    earlier = to_cases(pl.DataFrame({"flag": [1] * 490 + [0] * 10}))
    assert drifted(earlier, earlier) == {}
    assert list(drifted(earlier, to_cases(pl.DataFrame({"flag": [later] * 300}), earlier.schema))) == ["flag"]


@pytest.mark.parametrize("later", ["", "new"])
def test_a_column_of_many_categories_shows_cells_going_empty_or_new(later):
    rng = np.random.default_rng(0)
    before, after = (np.array([f"S{i}" for i in rng.integers(50, size=1000)], dtype=object) for _ in range(2))
    assert psi(*binned(before, after)) < 0.1
    after[:300] = later
    assert psi(*binned(before, after)) > 1


def test_ids_that_always_bring_new_values_are_stable():
    rng = np.random.default_rng(0)
    before, after = (np.array([f"C{i}" for i in rng.integers(3000, size=2000)], dtype=object) for _ in range(2))
    assert psi(*binned(before, after)) < 0.2


def test_weights_count_as_copies_in_gini_ks_and_the_bad_rate():
    rng = np.random.default_rng(0)
    good, weight = rng.random(400) < 0.7, rng.integers(1, 5, 400)
    score = (rng.normal(size=400) + good).round(1)
    labels = Labels(score, good, 1.0 * weight, np.ones(400, dtype=bool), np.ones(400, dtype=int))
    copies = Labels.of(score.repeat(weight), good.repeat(weight))
    assert gini(labels)[0] == pytest.approx(2 * roc_auc_score(good, score, sample_weight=weight) - 1)
    assert (ks(labels)[0], labels.bad_rate()[0]) == pytest.approx((ks(copies)[0], copies.bad_rate()[0]))


def test_a_weighted_backtest_gives_the_rates_of_the_whole_book():
    cases, good = loans(12_000)
    kept = ~good | (np.arange(12_000) % 5 == 0)
    table = cases.with_columns(good=good, weight=np.where(good, 5, 1)).filter(kept)
    run = {"target": "good", "good": True, "policy": "greedy", "seeds": 1, "jobs": 1, "history": 0.3}
    tables = onesided.backtest(table, sample_weight="weight", **run).tables()
    overall = tables["ranking"].filter(period="All").row(0, named=True)
    everyone = tables["cut_offs"].sort("approval_rate").row(-1, named=True)
    rates = [overall["predicted_bad"], overall["actual_bad"], everyone["bad_rate"]]
    assert rates == pytest.approx([1 - good.mean()] * 3, rel=0.12)


def test_exploring_is_split_by_the_failed_condition_and_a_segment_that_pays_is_widened(result, book):
    tables = result.tables()
    only_new = book.filter("explored", pl.col("x") > 0)
    (row,) = tables["exploring"].filter(segment="fails `=1+1` != 'new'").to_dicts()
    assert (row["explored"], row["profit"]) == (len(only_new), only_new["profit"].sum())
    assert tables["exploring"]["explored"].sum() == book["explored"].sum()
    (verdict,) = tables["pilot"].filter(segment=row["segment"]).to_dicts()
    assert (verdict["verdict"], verdict["profit_per_case"]) == ("widen", pytest.approx(only_new["profit"].mean()))


def test_a_committee_reads_none_of_our_own_words(result):
    words = html.unescape(re.sub(r"<style.*?</style>|<[^>]*>", " ", result.to_html(), flags=re.DOTALL))
    assert not re.search(r"regret|\breference|\bentry|\bentries", words, re.IGNORECASE)
    assert "greedy has them too: its model alone" in words


@pytest.mark.thorough
def test_the_workbook_and_the_json_hold_every_table_and_text_stays_text(tmp_path):
    run = {"history": 0.5, "incumbent": RULE, "seeds": 1, "policy": "greedy", "cache": tmp_path}
    for name in ("a.xlsx", "a.json"):
        tables = onesided.backtest(TABLE[::2], **RUN, **run, report=tmp_path / name).tables()
    rows = json.loads((tmp_path / "a.json").read_text())
    assert {name: len(each) for name, each in rows.items()} == {name: len(each) for name, each in tables.items()}
    assert TRAP in onesided.read_table(tmp_path / "a.xlsx", sheet="stability")["column"]
    with zipfile.ZipFile(tmp_path / "a.xlsx") as parts:
        sheets = [parts.read(name) for name in parts.namelist() if re.search(r"sheet\d+.xml$", name)]
    assert len(sheets) == len(tables)
    assert not any(b"<f" in sheet for sheet in sheets)


@pytest.mark.parametrize(("accepted", "flagged"), [(77, True), (81, False)])
def test_a_group_under_four_fifths_is_flagged_at_the_top(tmp_path, accepted, flagged):
    cases = loans(200)[0].with_columns(sex=pl.Series(["f"] * 100 + ["m"] * 100))
    with Desk.create(tmp_path / "desk.db", Greedy(protected="sex")) as desk:
        desk.record(cases, np.arange(200) >= 100 - accepted)
        top = desk_page.page(desk).partition("<h2>")[0]
    assert ("sex f is accepted 0.77 times as often" in top, "four fifths" in top) == (flagged, flagged)


def test_a_shadow_run_that_cannot_disagree_says_so():
    policy = FastPLOT(incumbent="score > 680", keep_incumbent=True, budget=0).fit(*loans(300))
    with pytest.warns(onesided.Notice, match="cannot differ from today's rule"):
        policy.decide(loans(20)[0], shadow=True)


def test_a_payment_is_a_leak_where_an_equally_strong_score_is_not():
    rng = np.random.default_rng(0)
    good = rng.random(4000) < 0.8
    strong = rng.normal(size=4000) + 1.2 * good
    cases = pl.DataFrame({"last_payment": strong, "score": strong, "previous_payments": strong, "fee_paid": good[::-1]})
    assert [suspect.column for suspect in find_suspects(to_cases(cases), good)] == ["last_payment"]


def test_a_sweep_over_assumed_losses_names_no_winner():
    run = {"target": "good", "good": True, "policy": "greedy", "seeds": 1, "jobs": 1}
    sweep = onesided.backtest(TABLE.select("x", "good")[:500], **run, vary={"loss": [1, 9]})
    assert not re.search(r"earned (the )?most|\bbest\b", str(sweep) + sweep.to_html())
