"""A desk under its operators' mistakes: wrong dates and files, tampering, erasure, and referrals."""

import datetime as dt
import os
import sqlite3
import warnings
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import sqlalchemy as sa
from helpers import loans, unpacked
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression

from onesided import Desk, EpsilonGreedy, FastPLOT, Greedy, InputError, Notice
from onesided.desk import reporting
from onesided.desk.desk import session_of
from onesided.desk.ledger.database import Database
from onesided.desk.ledger.schema import METADATA
from onesided.utils.files import whole_file

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")

PAST, REPAID = loans(400)
CASES, GOOD = loans(200, 1)
IDS = np.array([f"A-{i}" for i in range(200)], dtype=object)
TODAY = dt.datetime.now(dt.UTC).date()


def day(offset):
    return TODAY + dt.timedelta(offset)


def new(address, make=FastPLOT, simulated=False, **options):
    policy = make(loss=4, **options).fit(PAST, REPAID, ids=np.arange(400), at=day(-900), known_at=day(-880))
    return Desk.create(address, policy, simulated=simulated)


def sql(address, statement):
    with (database := Database(address)).writing() as connection:
        connection.execute(sa.text(statement))
    database.close()


def test_only_a_simulated_desk_takes_a_date_in_the_future(tmp_path):
    with new(tmp_path / "live.db", maturity="1y") as desk:
        made = desk.decide(CASES[:50], ids=IDS[:50], at=day(1))
        first, ahead = made.ids[made.accept][0], {"at": day(3)}
        for call in (
            lambda: desk.decide(CASES[50], **ahead),
            lambda: desk.record(CASES[50], True, **ahead),
            lambda: desk.observe(first, True, **ahead),
            lambda: desk.withdraw(first, **ahead),
            lambda: desk.signal(first, {"late": 1}, **ahead),
        ):
            with pytest.raises(InputError, match="--simulated"):
                call()
        with pytest.raises(InputError, match="before 1900"):
            desk.decide(CASES[50], at=dt.datetime.min.replace(tzinfo=dt.timezone(dt.timedelta(hours=1))))
    with new(tmp_path / "rehearsal.db", simulated=True) as desk:
        desk.decide(CASES[0], at=day(300))
        assert desk.status()["time"][:10] == str(day(300))


def test_in_a_replay_cases_are_overdue_by_the_desks_dates(tmp_path):
    with new(tmp_path / "desk.db", maturity="100d") as desk:
        accepted = desk.decide(CASES, at=day(-800)).accept.sum()
        assert desk.status()["overdue"] == 0
        desk.decide(CASES[0], at=day(-699))
        assert desk.status()["overdue"] == accepted


def counts(desk):
    status = desk.status()
    return {name: status[name] for name in ("accepted", "explored", "pending", "observed", "withdrawn", "budget_left")}


def test_each_kind_of_load_can_be_taken_back(address):
    with new(address, incumbent="score > 700", budget=80) as desk:
        made = desk.decide(CASES, ids=IDS)
        taken, refused, states = IDS[made.accept], IDS[~made.accept], []
        for load in (
            lambda: desk.observe(taken[:30], np.zeros(30), profit=np.full(30, -3)),
            lambda: desk.observe([taken[0], 0], [True, not REPAID[0]], correct=True),
            lambda: desk.withdraw(taken[30:40]),
            lambda: desk.record(None, [False, True], ids=[taken[41], taken[35]]),
        ):
            states.append(
                (counts(desk), desk.to_frame().unique("id", keep="last").sort("id")["accept", "good", "profit"])
            )
            load()
        batches = desk.batches()["batch"].to_list()
        with pytest.raises(InputError, match=f"Batch {batches[1]} has changed"):
            desk.reverse(batches[0])
        for batch, (figures, book) in zip(batches[::-1], states[::-1], strict=True):
            assert desk.reverse(batch, by="operations") > 0
            assert counts(desk) == figures
            assert desk.to_frame().unique("id", keep="last").sort("id")["accept", "good", "profit"].equals(book)
        with pytest.raises(InputError, match="reversed already"):
            desk.reverse(batches[0])
        assert desk.versions().select("good", "bad").row(-1) == (REPAID.sum(), (~REPAID).sum())
        desk.record(CASES[:1], True, ids="from the wrong file")
        desk.record(None, True, ids=refused[0])
        for batch in desk.batches()["batch"][-2:]:
            desk.reverse(batch)
        assert counts(desk) == states[0][0]
        assert desk.batches()["reversed_by"].count() == 6
        assert desk.verify() == []


def test_a_withdrawn_explored_accept_is_taken_up_only_within_the_budget(tmp_path):
    with new(tmp_path / "desk.db", incumbent="score < 0", budget=8) as desk:
        made = desk.decide(CASES[:100], ids=IDS[:100])
        first, second = np.flatnonzero(made.accept)
        desk.withdraw(IDS[[first, second]])
        with pytest.raises(InputError, match="explored, then withdrawn"):
            desk.decide(CASES[[first]], ids=IDS[first])
        desk.record(None, True, ids=IDS[first])
        assert desk.budget_left == 4
        assert desk.decide(CASES[100:]).accept.sum() == 1
        with pytest.raises(InputError, match="too little of the budget"):
            desk.record(None, True, ids=IDS[second])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.thorough
def test_no_order_of_verbs_puts_more_than_the_budget_at_risk(seed, tmp_path):
    """A plain model of the promise: what explored cases have lost, plus all that they still can, fits the budget."""
    rng, budget, now, options = np.random.default_rng(seed), 60, -800, {"good_after": "30d"} if seed % 2 else {}
    make = (FastPLOT, lambda **more: EpsilonGreedy(epsilon=0.5, **more))[seed // 2 % 2]
    desk = new(tmp_path / "desk.db", make, incumbent="score > 690", budget=budget, approval=seed > 3, **options)
    loss_of, loss, used = {}, 4, set()

    def some(count=3):
        return list(dict.fromkeys(rng.choice(list(loss_of), count).tolist())) if loss_of else []

    def decide():
        made = desk.decide(loans(12, rng.integers(10**6))[0], at=day(now))
        loss_of.update(dict.fromkeys(made.ids[made.explored], loss))

    def change_loss():
        nonlocal loss
        desk.configure(loss=(wanted := int(rng.integers(2, 6))))
        desk.promote(len(desk.versions()))
        loss = wanted

    def reverse_a_loss():
        desk.reverse(rng.choice(desk.batches().filter(kind="observe")["batch"].to_list() or [0]))

    def promote():
        desk.promote(desk.train())

    verbs = {
        **{f"decide {i}": decide for i in range(4)},
        "observe": lambda: desk.observe(some(1), [False], at=day(now)),
        "withdraw": lambda: desk.withdraw(some(2), at=day(now)),
        "take up": lambda: desk.record(None, True, ids=some(1), at=day(now), correct=True),
        "override": lambda: desk.record(None, False, ids=some(1), at=day(now), correct=True),
        "signal": lambda: desk.signal(some(1), {"late": 1}, at=day(now)),
        "erase": lambda: desk.erase(some(1)),
        "reverse": reverse_a_loss,
        "promote": promote,
        "loss": change_loss,
    }
    for _ in range(70):
        now += int(rng.integers(4))  # The run ends before any reserve of a case presumed good is due to be freed.
        with suppress(InputError):
            verbs[name := rng.choice(list(verbs))]()
            used.add(name)
        book = desk.to_frame().unique("id")
        at_risk = sum(loss_of.get(id, 0) for id in book.filter(pl.col("report").ne_missing("withdrawal"))["id"])
        assert at_risk <= budget
        assert desk.budget_left == pytest.approx(budget - at_risk)
    assert len(used) > 8
    assert desk.verify() == []
    desk.close()


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE decisions SET cells = '{}' WHERE place = 1",
        "UPDATE decisions SET reasons = replace(reasons, 'score', 'age')",
        "UPDATE decisions SET version = 7 WHERE place = 1",
        "UPDATE decisions SET cells = '{}', salt = '', fingerprint = '' WHERE place = 1",
        "UPDATE reports SET profit = 999",
        "UPDATE entries SET written_at = 1 WHERE number = 2",
        "UPDATE versions SET summary = '{}'",
    ],
)
@pytest.mark.thorough
def test_verify_notices_any_changed_row(change, address):
    with new(address) as desk:
        made = desk.decide(CASES[:20])
        desk.observe(made.ids[made.accept][0], True, profit=-0.0)
        assert desk.verify(head=desk.head) == []
        sql(address, change)
        assert "changed" in " ".join(desk.verify())


def test_a_restored_database_is_noticed_by_an_open_desk_and_by_a_kept_head(tmp_path):
    with new(tmp_path / "desk.db") as desk:
        desk.backup(tmp_path / "copy.db")
        desk.record(CASES[0], True, ids="lost")
        kept = desk.head
        with (
            closing(sqlite3.connect(tmp_path / "copy.db")) as copy,
            closing(sqlite3.connect(tmp_path / "desk.db")) as live,
        ):
            copy.backup(live)
        with Desk.open(tmp_path / "desk.db") as other:
            other.record(CASES[1], True, ids="new")
        with pytest.raises(InputError, match="not an accepted case"):
            desk.observe("lost", False)
        assert "No entry has the digest" in desk.verify(head=kept)[0]


def everything_in(address):
    """All bytes of a desk: its files or its rows, with each archive unpacked."""
    found = [path.read_bytes() for path in Path(address).parent.glob("desk.db*")] if "://" not in address else []
    with (database := Database(address)).reading() as connection:
        for table in METADATA.tables.values():
            for cell in (cell for row in connection.execute(table.select()) for cell in row):
                if isinstance(cell, bytes):
                    found += unpacked(cell)
                else:
                    found.append(str(cell).encode())
    database.close()
    return b"".join(found).lower()


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.thorough
def test_erased_cells_are_nowhere_and_all_else_stays(own, address):
    def marked(cases, prefix):
        return cases.with_columns(
            name=pl.format(f"{prefix}-{{}}-z", pl.int_range(pl.len())),
            fee=pl.int_range(pl.len()) + 0.123456789 + len(prefix) / 7,
        )

    past, cases, model = marked(PAST, "oldname"), marked(CASES, "quux"), LogisticRegression() if own else None
    options = {"model": model} if own else {"incumbent": "score > 700", "budget": 80, "maturity": "1y"}
    policy = (Greedy if own else FastPLOT)(loss=4, **options).fit(
        past, REPAID, ids=np.arange(400), at=day(-90), known_at=day(-60)
    )
    with Desk.create(address, policy) as desk, Desk.open(address, model=model) as other:
        made = desk.decide(cases, ids=IDS, at=day(-50))
        ended, still_open, *rest = np.flatnonzero(made.accept)
        desk.observe(IDS[[ended, *rest]], GOOD[[ended, *rest]], at=day(-10))
        if not own:
            desk.signal(IDS[still_open], {"remark": "called plugh"})
        gone = [ended, still_open, np.flatnonzero(~made.accept)[0]]
        traces = [cases[int(i), "name"].encode() for i in gone] + [b"oldname-7-z", b"plugh"][: 2 - own]
        traces += [str(cases[int(i), "fee"]).encode() for i in gone]
        before, scores = counts(other), other.predict_proba(cases)
        assert all(trace in everything_in(address) for trace in traces)
        with pytest.raises(InputError, match="no case with the id 'B-1'"):
            desk.erase([*IDS[gone], "B-1"])
        assert (desk.erase([*IDS[gone], 7]), desk.erase(IDS[gone])) == (4, 0)
        traces += [np.float64(cases[int(i), "fee"]).tobytes().lower() for i in gone]
        stored = everything_in(address)
        assert [trace for trace in traces if trace in stored] == []
        assert (counts(other), other.verify()) == (before, [])
        if not own:
            assert_array_equal(other.predict_proba(cases), scores)
            assert (
                other.explain_decision(IDS[rest[0]], rescore=True)["decisions"][0]["rescored"] == made.p_good[rest[0]]
            )
        with pytest.raises(InputError, match="cannot be scored again"):
            other.explain_decision(IDS[ended], rescore=True)
        assert other.observe(IDS[still_open], False) == 1
        other.train()
        assert other.verify() == []


def test_erasure_by_age_takes_the_history_and_its_samples_too(tmp_path):
    def marked(cases, prefix):
        return cases.with_columns(name=pl.format(f"{prefix}{{}}", pl.int_range(pl.len())))

    policy = FastPLOT().fit(marked(PAST, "xyzzy"), REPAID, rejected=marked(CASES, "xyzzy-r"), at=day(-900))
    with Desk.create(tmp_path / "desk.db", policy) as desk:
        desk.decide(marked(CASES[:50], "xyzzy-d"), at=day(-800))
        desk.decide(marked(CASES[50:], "recent"), at=day(-10))
        assert desk.erase(older_than="2y") == 450
        stored = everything_in(str(tmp_path / "desk.db"))
        assert (b"xyzzy" in stored, b"recent" in stored) == (False, True)
        assert desk.to_frame()["erased"].sum() == 50
        desk.train()
        assert (len(desk.decide(marked(CASES, "later"))), desk.verify()) == (200, [])


def test_erasure_reaches_the_entries_of_version_1(tmp_path):
    (tmp_path / "desk.db").write_bytes((Path(__file__).parents[1] / "frozen/v1/desk.db").read_bytes())
    with Desk.open(tmp_path / "desk.db") as desk:
        case = {"score": 640, "region": "north"}
        before = desk.predict_proba(case)
        assert desk.erase([f"A-{i}" for i in range(8)]) == 8
        sql(str(tmp_path / "desk.db"), "DELETE FROM snapshot")
    with Desk.open(tmp_path / "desk.db") as desk:
        assert_array_equal(desk.predict_proba(case), before)


def test_referred_cases_wait_until_an_underwriter_records_them(address):
    guards = {"must_refer": {"large": "income > 60000"}, "must_reject": "score < 560", "refer_band": "0.7,0.85"}
    with new(address, audit_rate=0.9, **guards) as desk:
        made = desk.decide(CASES, ids=IDS)
        by_rule = (CASES["income"] > 60000).fill_null(True).to_numpy()
        assert_array_equal(
            made.referred, (by_rule | (abs(made.p_good - 0.775) <= 0.075)) & (CASES["score"] >= 560).to_numpy()
        )
        assert not (made.accept & made.referred).any()
        waiting = desk.referrals()["id"].to_list()
        assert waiting == IDS[made.referred].tolist()
        desk.record(None, [True, False], ids=waiting[:2])
        assert desk.referrals()["id"].to_list() == waiting[2:]
        assert (desk.status()["referred"], desk.observe(waiting[0], True)) == (len(waiting) - 2, 1)
        assert desk.verify() == []


def test_files_are_written_without_hard_links_and_a_killed_draft_is_cleared(tmp_path, monkeypatch):
    def no_links(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", no_links)
    with new(tmp_path / "desk.db") as desk:
        (tmp_path / "desk.db").chmod(0o640)
        (killed := whole_file(tmp_path / "copy.db")).__enter__()
        desk.backup(tmp_path / "copy.db")
    assert (list(tmp_path.glob(".*")), (tmp_path / "copy.db").stat().st_mode & 0o777) == ([], 0o640)
    del killed


def test_a_desk_whose_cases_are_all_erased_goes_on_and_lists_no_erased_referral(tmp_path):
    with new(tmp_path / "desk.db", must_refer={"thin": "income is None"}) as desk:
        made = desk.decide(CASES, ids=IDS, at=day(-800))
        assert len(desk.referrals()) == made.referred.sum() > 0
        desk.erase(older_than="1y")
        assert desk.referrals().is_empty()
        desk.train()
        assert np.isfinite(desk.decide(CASES[:5], ids=list("abcde")).p_good).all()
        assert desk.verify() == []
        with pytest.raises(InputError, match="whole of it"):
            desk.verify(head=desk.head[:12])


def test_a_change_that_undoes_another_gives_a_notice(tmp_path):
    with new(tmp_path / "desk.db", approval=True) as desk:
        with pytest.warns(Notice, match="'scor', which is neither"):
            desk.configure(reason_codes={"scor": "R1"})
        desk.configure(loss=9)
        desk.promote(2)
        with pytest.warns(Notice, match="differs from the options in 'loss'"):
            desk.promote(1)


def test_reversing_a_book_from_too_late_takes_back_its_time_and_its_effect_on_the_budget(tmp_path):
    options = {"maturity": "360d", "incumbent": "score > 700", "budget": 100}
    with new(tmp_path / "desk.db", **options) as desk:
        made = desk.decide(CASES, ids=IDS, at=day(-800))
        desk.observe(IDS[made.explored][:1], [False], at=day(-790))
        before, estimate = desk.status(), desk.predict_proba(CASES)[:, 1].mean()
        desk.observe(IDS[made.explored][1:], GOOD[made.explored][1:] | True, at=day(-400))
        desk.reverse(desk.batches()["batch"][-1])
        assert [desk.status()[key] for key in ("time", "budget_left")] == [before["time"], before["budget_left"]]
        desk.train()
        assert desk.predict_proba(CASES)[:, 1].mean() == pytest.approx(estimate, abs=0.02)
        assert desk.verify() == []


def test_cells_that_were_written_differently_in_separate_calls_are_read_again_as_they_were(tmp_path):
    written = ["$40,000.50", "€40000.50", 40_000.5, "40000.50"]
    with new(tmp_path / "desk.db") as desk:
        for number, income in enumerate(written):
            desk.decide(CASES.row(0, named=True) | {"income": income}, ids=IDS[number])
        with warnings.catch_warnings(action="error"):
            _, book = reporting.whole(session_of(desk))
    assert book.cases.column("income").tolist() == [40_000.5] * 4
