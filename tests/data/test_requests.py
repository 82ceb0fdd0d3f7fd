"""A request's cell is read by itself, codes are not numbers, and ordinary input is taken."""

import io
import json
import uuid
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import onesided
from onesided import Desk, Greedy, InputError, Notice

RNG = np.random.default_rng(0)
INCOME = RNG.uniform(20_000, 90_000, 600).round(2)
HISTORY = pl.DataFrame({"income": INCOME, "born": np.datetime64("1980-01-01") + np.arange(600) * 9})
GOOD = RNG.random(600) < INCOME / 90_000
CASE = {"income": 70_000, "born": "1985-02-01"}


def cells_read(policy, cases):
    return policy._planner.reader.cases(cases).to_frame().to_dicts()


@pytest.mark.parametrize(
    ("cell", "telling"), [("70,000", "51000,25"), ("70.000", "51000.25"), ("01/02/1985", "13/02/1985")]
)
def test_a_cell_in_doubt_is_refused_whatever_comes_with_it_or_before_it(cell, telling):
    policy, column = Greedy().fit(HISTORY, GOOD), "born" if "/" in cell else "income"
    policy.decide(CASE | {column: telling})
    policy.decide(pl.DataFrame([CASE | {column: telling}]))
    for cases in (CASE | {column: cell}, [CASE | {column: telling}, CASE | {column: cell}]):
        with pytest.raises(InputError, match=f"'{cell}'.* could be"):
            policy.decide(cases)


@pytest.mark.parametrize(("mark", "meant"), [(".", 70_000), (",", 70)])
def test_the_historys_way_of_writing_settles_a_cell_and_no_other_request_does(mark, meant, tmp_path):
    (tmp_path / "past.csv").write_text(HISTORY.write_csv(separator=";").replace(".", mark))
    policy = Greedy().fit(tmp_path / "past.csv", GOOD)
    read = cells_read(policy, [CASE | {"income": cell} for cell in ("70,000", "51000,25", "51000.25", 3.125)])
    assert [case["income"] for case in read] == [meant, 51000.25, 51000.25, 3.125]


def test_a_cell_that_its_column_settled_is_scored_again_as_it_was_read(tmp_path):
    with Desk.create(tmp_path / "desk.db", Greedy().fit(HISTORY, GOOD)) as desk:
        table = pl.DataFrame({"income": ["70.000", "51.000,25"], "born": ["01/02/1985", "13/02/1985"]})
        made = desk.decide(table, ids=["a", "b"])
        (decision,) = desk.explain_decision("a", rescore=True)["decisions"]
        assert (decision["case"], decision["rescored"]) == (CASE, made.p_good[0])
        assert desk.decide(CASE, ids="a").p_good[0] == made.p_good[0]


def test_a_later_code_does_not_change_how_another_is_read():
    policy = Greedy().fit(pl.DataFrame({"branch": ["X1", "20"] * 300}), GOOD)
    policy.decide([{"branch": "07"}, {"branch": "007"}])
    assert cells_read(policy, [{"branch": "7"}, {"branch": "20.0"}]) == [{"branch": "7"}, {"branch": "20"}]


CODES = {
    "a few whole numbers": np.arange(600) % 9,
    "many digits as text": (5000 + np.arange(600) % 200).astype(str),
}


@pytest.mark.parametrize("name", CODES)
def test_a_word_among_codes_becomes_a_category_of_its_own(name, address):
    history = pl.DataFrame({"use": CODES[name], "x": RNG.normal(size=600)})
    history = history.with_columns(pl.when(pl.int_range(600) % 10 > 0).then("use"))
    known = history.row(1, named=True)
    rules = {"must_reject": {"low": "use is not None and use == 99"}, "must_refer": {"empty": "use is None"}}
    with Desk.create(address, Greedy(**rules, approval=True).fit(history, np.arange(600) % 21 > 0)) as desk:
        before = desk.decide(known, ids="known").p_good[0]
        with pytest.warns(Notice, match="now has 'crypto'"):
            ids = desk.record([{"use": use, "x": 0.0} for use in ("crypto", None)] * 100, [True] * 200)
        desk.observe(ids, np.arange(200) % 4 > 0)
        assert desk.decide(known, ids="known").p_good[0] == desk.decide(known | {"use": f"{known['use']}.0"}).p_good[0]
        assert desk.explain_decision("known", rescore=True)["decisions"][0]["rescored"] == before
        desk.promote(desk.train())
        made = desk.decide([{"use": use, "x": 0.0} for use in ("crypto", "n/a", 99)])
        assert made.settled_by.tolist() == ["model", "empty", "low"]
        assert made.p_good[0] < 0.65 < 0.85 < made.p_good[1]
        assert desk.verify() == []


def test_amounts_and_flags_take_no_other_words():
    history = pl.DataFrame({"stake": [10, 20, 30] * 200, "owner": [0, 1] * 300, "score": range(600)})
    policy, case = Greedy(loss="stake").fit(history, GOOD), {"stake": 10, "owner": 1, "score": 5}
    assert [each["owner"] for each in cells_read(policy, [case | {"owner": word} for word in ("Y", "no")])] == [1, 0]
    for column, word in (("stake", "ten"), ("owner", "maybe"), ("score", "high"), ("score", "t")):
        with pytest.raises(InputError, match=f"'{column}' must hold numbers"):
            policy.decide(case | {column: word})


def blocked(history, listed, cells):
    policy = Greedy(must_reject={"blocked": f"card in {tuple(listed)}"}).fit(history, GOOD[: len(history)])
    together = policy.decide([{"card": cell} for cell in cells]).settled_by == "blocked"
    assert [policy.decide({"card": cell}).settled_by[0] == "blocked" for cell in cells] == together.tolist()
    return together.tolist()


def test_a_rule_keeps_apart_what_the_history_does():
    history = pl.DataFrame({"card": ["1.1", "1.10", "beta"] * 20})
    assert blocked(history, ["1.10", "gamma"], ["1.10", "1.1", "Gamma"]) == [True, False, True]


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
@pytest.mark.parametrize("card", [2**60 + 1, -(2**60) - 1])
def test_ids_of_64_bits_are_compared_exactly(frame, card):
    history = frame({"card": [card, card + 2] * 20})
    assert blocked(history, [card, 5], [card, str(card), card + 1, card + 2]) == [True, True, False, False]


def test_tokens_are_compared_exactly_and_addresses_without_their_case():
    history, listed = pl.DataFrame({"card": ["tok_aB3x", "other"] * 20}), ["tok_aB3x", "ann1@example.com"]
    assert blocked(history, listed, ["tok_aB3x", "tok_Ab3X", "tok_ab3x", "aNN1@example.com"]) == [
        True,
        False,
        False,
        True,
    ]


def test_a_long_list_is_not_repeated_in_the_reasons_of_a_decline():
    cards = tuple(f"c{number}" for number in range(20_000))
    policy = Greedy(must_reject={"blocked": f"card in {cards}"}).fit(pl.DataFrame({"card": cards[:600]}), GOOD)
    assert str(policy.explain({"card": "c19999"}).reasons[0][0]) == "blocked: card in (a list)"


def test_uuids_are_ids_and_unix_times_are_times(tmp_path):
    ids, noon = [uuid.UUID(int=number) for number in range(4)], datetime(2025, 1, 1, 12, tzinfo=UTC)
    with Desk.create(tmp_path / "desk.db", Greedy()) as desk:
        made = desk.decide(HISTORY[:4], ids=ids, at=[1735732800, np.int64(1735732800000), "1735732800", noon])
        assert made.to_frame()["id"].to_list() == list(map(str, ids))
        assert desk.observe([str(ids[0]), ids[1]], [True, False], at=1735732800.0) == 2
        assert desk.to_frame()["at"].to_list() == [noon] * 4
        with pytest.raises(InputError, match="must hold dates"):
            desk.decide(HISTORY[:1], at=20250101)


def test_a_year_and_a_month_without_a_separator_are_that_month():
    table = onesided.read_table([{"due_date": "200901", "period": "201012", "score": "200901"}], as_date="period")
    assert [str(cell) for cell in table.row(0)] == ["2009-01-01", "2010-12-01", "200901"]


@pytest.mark.filterwarnings("ignore::onesided.Notice")
def test_a_word_among_numeric_signals_is_kept_beside_them():
    policy = Greedy(maturity="1y").fit(HISTORY, GOOD)
    ids = policy.record(HISTORY[:3], [True] * 3, at="2025-01-01")
    policy.signal(ids, pl.DataFrame({"behind": [0, 1, 2]}), at="2025-02-01")
    policy.signal(ids, pl.DataFrame({"behind": ["0", "RA", "3"]}), at="2025-03-01")
    assert policy._planner.store.signals.whole[2][3:].to_frame().rows() == [(0, None), (None, "RA"), (3, None)]


@pytest.mark.filterwarnings("ignore::onesided.Notice")
def test_a_file_of_ids_alone_holds_bad_outcomes_only_if_that_is_said(run):
    remembered = {"id": "id", "target": "status", "good": ["paid"], "bad": ["lost"]}
    with Desk.create("desk.db", Greedy(good_after="90d").fit(HISTORY, GOOD), table_options=remembered) as desk:
        desk.record(HISTORY[:3], [True] * 3, ids=["a", "b", "c"])
    Path("chargebacks.csv").write_text("id,reason\na,4837\nb,4863\n")
    Path("book.csv").write_text("id,state\na,lost\nb,paid\n")
    assert "pass --bad" in " ".join(run("observe", "desk.db", "chargebacks.csv", code=2).err.split())
    assert "'state' seems to hold" in run("observe", "desk.db", "book.csv", "--bad", "lost", code=2).err
    run("observe", "desk.db", "chargebacks.csv", "--bad", "chargeback")
    assert pl.read_csv(io.StringIO(run("export", "desk.db").out))["good"].to_list() == [False, False, None]


def test_init_finds_a_leak_where_only_bad_outcomes_are_reported(run):
    bad = pl.Series(np.arange(600) % 12 == 0)
    made = pl.Series(np.datetime64("2025-01-01") + np.arange(600) // 3)
    status = pl.when(bad).then(pl.lit("fraud"))
    HISTORY.select("income", id=pl.int_range(600), made=made, frozen=bad, status=status).write_csv("past.csv")
    flags = ["--id", "id", "--target", "status", "--bad", "fraud", "--date", "made", "--good-after", "60d"]
    assert "'frozen' gives the outcome away" in run("init", "desk.db", "--history", "past.csv", *flags).err


def test_settings_nested_too_deep_and_records_with_keys_of_their_own_are_refused(tmp_path):
    (tmp_path / "deep.toml").write_text("drop = " + "[" * 3000 + "]" * 3000)
    with pytest.raises(InputError, match="nested far too deep"):
        Greedy.from_settings(tmp_path / "deep.toml")
    (tmp_path / "sparse.jsonl").write_text("\n".join(json.dumps({f"key{i}": i}) for i in range(3000)))
    with pytest.raises(InputError, match="different keys"):
        onesided.read_table(tmp_path / "sparse.jsonl")


def test_configure_adds_a_rule_and_removes_one_only_on_request(run):
    Desk.create("desk.db", Greedy(must_reject={"blocked": "income == 1"}).fit(HISTORY, GOOD)).close()
    run("configure", "desk.db", "--must-reject", "poor: income < 9", "--must-refer", "rich: income > 1e6")
    run("configure", "desk.db", "--remove-rule", "poor", "--unset", "must-refer")
    with Desk.open("desk.db") as desk:
        made = desk.decide([CASE | {"income": income} for income in (1, 2, 2e6)])
    assert made.settled_by.tolist() == ["blocked", "model", "model"]
