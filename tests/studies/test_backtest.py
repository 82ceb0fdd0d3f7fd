import numpy as np
import polars as pl
import pytest
from helpers import Shares, loans
from scipy import stats

from onesided import Greedy, InputError, Notice, Policy, Proposal, backtest, read_table
from onesided.data.intake import to_cases
from onesided.history.leaks import find_suspects
from onesided.history.reference import cross_fitted
from onesided.metrics.intervals import paired_difference

CASES, GOOD = loans(400)
TABLE = CASES.with_columns(status=pl.Series(np.where(GOOD, "paid", "lost")))


def run(table=TABLE, **options):
    return backtest(table, **{"target": "status", "good": "paid", "policy": "greedy", "seeds": 1, "jobs": 1} | options)


def spy(log):
    """A policy that accepts scores from 650 up, and logs what it knew at each block."""

    class Spy(Policy):
        def propose(self, block):
            log.append((block.cases.names, block.training()[0].cases.column("score") if block.observed else []))
            accept = block.cases.column("score") >= 650
            return Proposal(accept, 1.0 * accept)

    return Spy(model=Shares("score"))


def test_the_figures_are_those_counted_by_hand():
    result = run(gain=1, loss=4, incumbent="score >= 680", policy=spy([]))
    for name, accept in {"spy": CASES["score"] >= 650, "incumbent": CASES["score"] >= 680}.items():
        accept, figures = accept.to_numpy(), result.policies[name]
        assert figures["profit"] == (GOOD & accept).sum() - 4 * (~GOOD & accept).sum()
        assert figures["accept_rate"] == pytest.approx(accept.mean())
        assert figures["bad_rate"] == pytest.approx((~GOOD[accept]).mean())
        assert figures["good_rejected"] == (GOOD & ~accept).sum()
    ours, theirs = result.policies["spy"], result.policies["incumbent"]
    assert ours["explored"] == CASES["score"].is_between(650, 680).sum()
    assert ours["explored_profit"] == ours["profit"] - theirs["profit"]
    assert ours["regret"] + ours["profit"] == theirs["regret"] + theirs["profit"]
    assert result.policies["accept-all"]["profit"] == GOOD.sum() - 4 * (~GOOD).sum()


@pytest.mark.parametrize("delay", [0, 50])
def test_a_policy_gets_only_the_outcomes_of_its_accepts_and_only_when_due(delay):
    log = []
    book = run(policy=spy(log), delay=delay, batch=20).books["spy"][0]
    scores = CASES["score"].to_numpy()[book["row"].to_numpy()]
    for batch, (_, known) in enumerate(log):
        due = scores[: max(0, 20 * batch - delay)]
        assert list(known) == list(due[due >= 650])


def test_the_incumbent_picks_which_of_the_history_has_outcomes():
    log = []
    book = run(policy=spy(log), history=0.25, incumbent="score >= 700").books["spy"][0]
    past = np.delete(CASES["score"].to_numpy(), book["row"].to_numpy())
    assert len(past) == 100
    assert sorted(log[0][1]) == sorted(past[past >= 700])


@pytest.mark.parametrize(
    ("options", "seen"),
    [
        ({"id": "ref"}, ("score", "income", "region")),
        ({"drop": ["ref", "income"], "incumbent": "income is None"}, ("score", "region")),
        ({"features": "score", "gain": "ref / 100 + 1"}, ("score",)),
    ],
)
def test_the_model_sees_only_the_chosen_columns(options, seen):
    log = []
    run(TABLE.with_row_index("ref"), policy=spy(log), **options)
    assert {names for names, _ in log} == {seen}


@pytest.mark.thorough
def test_policies_are_compared_in_pairs_and_parallel_runs_change_nothing():
    result = run(policy=["greedy", "epsilon-greedy"], seeds=4)
    ours, theirs = (
        [book.filter("accept").select(2 * pl.col("good") - 1).sum().item() for book in result.books[name]]
        for name in ("greedy", "epsilon-greedy")
    )
    expected = stats.ttest_rel(ours, theirs).confidence_interval()
    assert paired_difference(ours, theirs)[1:] == pytest.approx(tuple(expected))
    mean, low, high = result.difference("greedy", "epsilon-greedy")
    assert low < expected.low < mean < expected.high < high
    assert run(policy=["greedy", "epsilon-greedy"], seeds=4, jobs=2).to_dict() == result.to_dict()
    assert "within the noise" in str(run(policy={"a": Greedy, "b": Greedy()}, seeds=2))


@pytest.mark.thorough
def test_the_interval_covers_the_luck_of_the_cases():
    """On pure noise at break-even 1/2, no rule is truly better than accepting everyone."""
    covered = []
    for seed in range(30):
        noise = np.random.default_rng(seed).random(100) < 0.5
        result = run(CASES[:100].with_columns(status=noise), good=True, incumbent="score > 650", seeds=2, batch=100)
        covered.append(result.difference("incumbent", "accept-all").within_noise)
    assert sum(covered) >= 26


@pytest.mark.parametrize("blank", [" ", "NA"])
def test_rows_with_no_outcome_are_counted_and_left_out(blank):
    table = pl.concat([TABLE[:7].with_columns(status=pl.lit(blank)), TABLE])
    with pytest.warns(Notice, match="7 of 407 rows have no outcome"):
        result = run(table)
    assert result.policies == run().policies
    assert result.books["greedy"][0]["row"].min() == 7
    assert f"bad is 'lost' ({(~GOOD).sum()})" in result.setting


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE.with_columns(a=pl.col("score") * 9, b=pl.col("score") * 9 + 100 * GOOD), {}, "Together, the columns"),
        (TABLE.with_columns(fee=1.0 + GOOD), {"gain": "fee", "drop": "fee"}, "'fee' gives the outcome away"),
        (pl.concat([TABLE] * 3), {}, "800 of 1,200 rows repeat"),
        (TABLE.with_columns(n=np.arange(400) // 2), {"id": "n"}, "200 of 400 rows repeat an id"),
        (TABLE, {"incumbent": "region != 'nort'"}, "no value 'nort'. Did you mean 'north'"),
        (TABLE, {"incumbent": "income > 0"}, "undecided by an empty cell"),
    ],
    ids=["two columns", "hidden", "rows", "ids", "spelling", "undecided"],
)
@pytest.mark.thorough
def test_what_could_mislead_is_noticed(table, options, message):
    with pytest.warns(Notice) as caught:
        result = run(table, **options)
    assert any(message in notice for notice in result.notices)
    assert [str(warning.message) for warning in caught] == list(result.notices)


@pytest.mark.parametrize(("column", "good"), [(GOOD, "True"), (GOOD, 1), (1.0 * GOOD, "1"), (1 - GOOD, "0.0")])
def test_a_flag_finds_its_value_in_a_target_of_any_type(column, good):
    assert run(CASES.with_columns(status=column), good=good).policies == run().policies


def test_each_of_many_statuses_must_be_named():
    table = pl.concat([TABLE, TABLE[:7].with_columns(status=pl.lit("Current"))])
    for bad in ([], ["lost"]):
        with pytest.raises(InputError, match=r"'Current' \(7\).*not yet named.*'Current'"):
            run(table, bad=bad)
    assert run(table, good=["paid", "Current"], bad="lost").rows == 407


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "Staus"}, "Did you mean 'status'"),
        ({"drop": "incom"}, "Did you mean 'income'"),
        ({"gain": "scor"}, "Did you mean 'score'"),
        ({"gain": "income"}, "gain must be an amount of 0 or more.* but 'income' is empty in row"),
        ({"good": "repaid"}, r"never occurs.*'paid' \(\d+\), 'lost'"),
        ({"table": TABLE.filter(GOOD)}, "one class only"),
        ({"bad": "paid"}, "more than one of --good, --bad"),
        ({"features": "status"}, "cannot be a feature"),
        ({"incumbent": "status == 'paid'"}, "must not use the target"),
        ({"policy": "gredy"}, "Did you mean 'greedy'"),
        ({"sedes": 3}, "Did you mean 'seeds'"),
        ({"radius": 3}, "no effect on 'greedy'"),
        ({"history": 1}, r"history must be a number in \[0, 1\)"),
    ],
)
def test_bad_options_are_refused_with_their_cause(options, message):
    with pytest.raises(InputError, match=message):
        run(**options)


def test_the_reference_never_sees_the_label_that_it_predicts():
    noise = np.random.default_rng(0).random(len(CASES)) < 0.5
    assert np.corrcoef(cross_fitted(to_cases(CASES), noise), noise)[0, 1] < 0.1
    assert np.corrcoef(cross_fitted(to_cases(CASES), GOOD), GOOD)[0, 1] > 0.4


def test_leaks_and_ids_are_named_and_honest_columns_are_not():
    cases, good = loans(3000)
    rng = np.random.default_rng(0)
    planted = {
        "recovered": np.where(good | (rng.random(3000) < 0.7), 0, rng.random(3000)),
        "paid_in": good + rng.normal(0, 0.3, 3000),
        "number": rng.permutation(3000),
        "code": [f"A-{i}" for i in range(3000)],
    }
    table = cases.with_columns(**{name: pl.Series(cells) for name, cells in planted.items()})
    assert [suspect.column for suspect in find_suspects(to_cases(table), good)] == list(planted)


@pytest.mark.parametrize(
    ("file", "target", "good", "named", "spared"),
    [
        ("lending-club-2007-2011.csv.gz", "loan_status", "Fully Paid", {"recoveries"}, {"grade", "annual_inc", "dti"}),
        ("default-of-credit-card-clients.csv.gz", "default payment next month", "0", {"ID"}, {"PAY_0", "BILL_AMT1"}),
        ("hmeq.csv", "BAD", "0", set(), {"DEBTINC", "CLAGE", "LOAN"}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*read as categories")
@pytest.mark.slow
def test_the_leak_check_on_real_tables(data, file, target, good, named, spared):
    table = read_table(data / file)
    outcomes = table[target].cast(pl.String).str.ends_with(good).to_numpy()
    found = {suspect.column for suspect in find_suspects(to_cases(table.drop(target)), outcomes)}
    assert named <= found
    assert not spared & found


@pytest.mark.slow
def test_plot_ends_with_a_profit_on_taiwan(data):
    table = read_table(data / "default-of-credit-card-clients.csv.gz")[:6000]
    result = run(table, target="default payment next month", good=0, gain=1, loss=4, id="ID", policy="plot")
    assert result.policies["plot"]["profit"] > 0 > result.policies["accept-all"]["profit"]
