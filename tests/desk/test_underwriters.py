"""Who decided, why and for how much; and the notices that follow from that."""

import asyncio
import datetime as dt
import io
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest
from instalments import LOAN_COLUMNS, TERMS, day, fit_as_of, instalment_loans

import onesided
from onesided import Desk, FastPLOT, InputError, Notice, PointsScorecard
from onesided.service.app import application

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")
MAY, JUNE, JULY = (dt.date(2024, month, 1) for month in (5, 6, 7))
CASES = {
    "plain": {"score": 720, "trade": "office", "asked": 10_000},
    "large": {"score": 720, "trade": "office", "asked": 35_000},
    "trial": {"score": 720, "trade": "builder", "asked": 10_000},
    "weak": {"score": 480, "trade": "office", "asked": 10_000},
}
CODES = {"score": "R01 Credit score too low", "trade": "R07 Type of employment", "income": "R09 Income not verified"}


def decided(address, **options):
    rng = np.random.default_rng(0)
    past = pl.DataFrame({"score": rng.normal(680, 70, 2000), "trade": "office", "asked": rng.choice([5e3, 4e4], 2000)})
    policy = FastPLOT(
        gain="0.2 * asked",
        loss="0.5 * asked",
        amount="asked",
        incumbent="trade != 'builder'",
        must_refer={"over the limit": "asked > 30000"},
        budget=20_000,
        trial_amount=2500,
        reason_codes=CODES,
        **options,
    ).fit(past, past["score"] + rng.logistic(0, 20, 2000) > 580)
    desk = Desk.create(address, policy)
    made = desk.decide(list(CASES.values()), ids=list(CASES), at=MAY)
    assert made.amount.tolist() == [10_000, 0, 2500, 0]
    return desk


@pytest.fixture
def desk(tmp_path):
    with decided(tmp_path / "desk.db") as desk:
        yield desk


def notices(desk, *columns, **period):
    return {id: tuple(rest) for id, *rest in desk.notices(**period).select("id", *columns).iter_rows()}


def test_notices_go_to_final_declines_and_reduced_offers_with_the_last_deciders_reasons(address):
    with decided(address) as desk:
        assert notices(desk, "decision", "requested", "offer", "code_1") == {
            "trial": ("reduced offer", 10_000, 2500, CODES["trade"]),
            "weak": ("declined", 10_000, None, CODES["score"]),
        }
        desk.record(None, [False, True], ids=["large", "weak"], by="U7", reason=["R09; thin file", None], at=JUNE)
        assert notices(desk, "date", "by", "code_1", "code_2", "code_3", since=JUNE) == {
            "large": (JUNE, "U7", CODES["income"], "thin file", None)
        }
        assert list(notices(desk, until=JUNE)) == ["trial"]
        assert desk.notices()["p_good"].min() > 0.9
        assert desk.verify() == []


def test_a_decline_without_a_reason_is_pointed_out_and_can_be_given_one(desk):
    desk.record(None, False, ids="large", at=JUNE)
    with pytest.warns(Notice, match="1 of these decisions came with no reason: 'large'"):
        assert notices(desk, "code_1")["large"] == (None,)
    desk.record(None, False, ids="large", reason="income", at=JUNE)
    assert notices(desk, "code_1")["large"] == (CODES["income"],)


def test_a_person_who_upholds_a_decision_leaves_its_reasons_and_its_trial_as_they_were(desk):
    desk.record(None, [False, True], ids=["weak", "trial"], by="U7", at=JUNE)
    assert notices(desk, "by", "code_1") == {"weak": ("U7", CODES["score"]), "trial": ("U7", CODES["trade"])}
    assert (desk.status()["explored"], desk.budget_left) == (1, 17_500)


@pytest.mark.parametrize("sent", [{"cases": None, "amount": 12_000}, {"cases": CASES["large"] | {"asked": 12_000}}])
def test_a_counter_offer_is_the_same_case_at_another_amount(desk, sent):
    for _ in range(2):
        desk.record(**sent, accept=True, ids="large", by="U7", reason="income", at=JUNE)
    rows = desk.to_frame().filter(id="large")
    assert rows.select("requested", "offer", "by").rows() == [(35_000, 0, None), (35_000, 12_000, "U7")]
    assert notices(desk, "decision", "offer")["large"] == ("reduced offer", 12_000)
    desk.observe("large", False, at=JULY)
    decided = desk.tables()["cut_offs"].filter(choice="as decided")
    assert decided["profit_so_far"].item() == pytest.approx(-6000)
    assert desk.tables()["months"]["amount"].sum() == 10_000 + 2500 + 12_000
    with pytest.raises(InputError, match="stands for another case"):
        desk.record(CASES["large"] | {"asked": 12_000, "score": 700}, True, ids="large")


def test_an_old_file_does_not_undo_a_later_amount_and_a_reversal_does(desk):
    desk.record(None, True, ids="trial", amount=5000, at=JUNE)
    desk.record(None, True, ids="trial", amount=8000, at=JULY)
    with pytest.raises(InputError, match="would undo the override"):
        desk.record(None, True, ids="trial", amount=5000)
    assert desk.budget_left == 12_000
    desk.reverse(desk.batches()["batch"][-1])
    assert desk.budget_left == 15_000
    assert desk.decide(CASES["trial"], ids="trial").amount == 5000
    assert desk.verify() == []


@pytest.mark.parametrize(
    ("header", "flags"),
    [
        ("id,accept,amount,by,reason", []),
        ("id,accept,asked,By,Reason", []),
        ("id,accept,granted,officer,why", ["--amount", "granted", "--by", "officer", "--reason", "why"]),
    ],
)
def test_a_files_columns_say_who_decided_why_and_how_much(desk, run, header, flags):
    Path("overrides.csv").write_text(f'{header}\nlarge,yes,"$12,000.00",007,=1+1\nplain,no,,007,R09\n')
    assert run("record", "desk.db", "overrides.csv", "--id", "id", *flags).err == ""
    printed = pl.read_csv(io.StringIO(run("notices", "desk.db", "--since", JUNE).out), infer_schema=False)
    assert printed.select("id", "offer", "by", "code_1").rows() == [
        ("large", "12000.0", "007", "'=1+1"),
        ("plain", None, "007", CODES["income"]),
    ]
    assert "by 007, for 12,000 of a request for 35,000" in " ".join(run("explain", "desk.db", "large").out.split())


@pytest.mark.filterwarnings("default::onesided.Notice")
def test_a_column_that_is_not_recorded_is_named(desk, run):
    Path("overrides.csv").write_text("id,accept,granted\nlarge,yes,12000\n")
    assert "'granted' is not recorded" in run("record", "desk.db", "overrides.csv", "--id", "id", "--dry-run").err


def test_decide_prints_the_score_and_the_reasons_also_for_a_case_that_comes_again(tmp_path, run):
    decided(tmp_path / "desk.db", model=PointsScorecard()).close()
    pl.DataFrame([CASES["weak"]] * 2).with_columns(id=pl.Series(["weak", "new"])).write_csv("cases.csv")
    printed = pl.read_csv(io.StringIO(run("decide", "desk.db", "cases.csv", "--id", "id", "--reasons").out))
    with Desk.open("desk.db") as desk:
        points = desk.explain(CASES["weak"]).points
        assert desk.explain_decision("weak")["decisions"][0]["points"] == points.row(0, named=True)
        assert desk.notices().filter(id="weak")["score"].item() == sum(points.row(0))
    assert printed["score"].to_list() == [sum(points.row(0))] * 2
    assert printed["reason_codes"].str.starts_with(CODES["score"]).all()


def test_the_service_takes_and_gives_amounts(desk):
    app = application(desk, None)

    async def post(route, **body):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1") as client:
            return (await client.post(route, json=body)).json()

    record = {"id": "large", "accept": True, "amount": 12_000, "by": "U7", "reason": "R09"}
    assert asyncio.run(post("/records", records=[record])) == {"new": 1}
    again = asyncio.run(post("/decisions", applications=[{"id": "large", "case": CASES["large"]}]))
    assert again["decisions"][0]["amount"] == 12_000
    assert notices(desk, "by", "code_1")["large"] == ("U7", CODES["income"])


def test_evaluate_keeps_what_was_asked_beyond_an_offer_within_its_bounds(desk):
    desk.observe("trial", True, at=JUNE)
    found = onesided.evaluate(desk, "trade == 'builder'")
    assert found.known.profit == pytest.approx(500)
    assert (found.unseen.reduced, found.unseen.low, found.unseen.high) == pytest.approx((1, -3750, 1500))
    assert "beyond a reduced offer" in " ".join(str(found).split())


def test_a_loan_systems_full_rows_give_the_amounts_that_were_booked(desk, run):
    booked = [CASES["large"] | {"asked": 12_000}, CASES["trial"] | {"asked": 2500}, CASES["plain"]]
    pl.DataFrame(booked).with_columns(id=pl.Series(["large", "trial", "plain"]), accept=True).write_csv("booked.csv")
    assert "new: 1, repeated: 2" in run("record", "desk.db", "booked.csv", "--id", "id").out
    assert notices(desk, "offer") == {"trial": (2500,), "weak": (None,), "large": (12_000,)}


def test_a_trial_that_is_declined_and_accepted_again_is_still_a_trial(desk):
    desk.record(None, False, ids="trial", at=JUNE)
    desk.record(None, True, ids="trial", at=JUNE, correct=True)
    assert (desk.status()["explored"], desk.budget_left) == (1, 17_500)


def test_a_profit_that_was_worked_out_on_the_request_is_pointed_out(desk):
    with pytest.warns(Notice, match="The profit of 'trial' is far beyond the reduced offer"):
        desk.observe(["trial", "plain"], [False, False], profit=[-9000, -9000], at=JUNE)


def test_erasure_leaves_the_money_of_the_pack_as_it_was(tmp_path):
    book = instalment_loans(1500, days=1200)
    policy = FastPLOT(**TERMS, cost_of_funds=0.08, incumbent="x > 0", trial_amount=1000, budget=1e6)
    new = instalment_loans(200, 1)
    with Desk.create(tmp_path / "desk.db", fit_as_of(policy, book, 1200), simulated=True) as desk:
        made = desk.decide(new[LOAN_COLUMNS], ids=[f"new-{i}" for i in range(200)], at=day(1201))
        profit = new["profit"] * made.amount / new["amount"]
        desk.observe(
            made.ids[made.accept], new["good"].filter(made.accept), profit=profit.filter(made.accept), at=day(1500)
        )

        def money():
            tables = desk.tables()
            return *tables["months"].select("amount", "profit_so_far").row(0), tables["pilot"]["share_of_request"][-1]

        before = money()
        desk.erase(made.ids)
        assert money() == pytest.approx(before)
        assert desk.verify() == []


def test_erasure_takes_the_request_and_the_grounds(desk):
    desk.record(None, True, ids="trial", amount=5000, by="U7", reason="a private matter", at=JUNE)
    desk.erase("trial")
    assert "trial" not in notices(desk)
    assert desk.to_frame().filter(id="trial").select("requested", "by", "reasons").unique().rows() == [(None, None, "")]
    assert desk.verify() == []
