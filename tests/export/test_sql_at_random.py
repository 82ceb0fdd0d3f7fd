"""Random rules on odd cells, in real databases. The query gives the library's answer, or else none and a cause."""

import copy
import os
import re
from contextlib import suppress
from functools import cache

import numpy as np
import polars as pl
import pytest
from odd_cells import fitted, odd_cases, pick, random_rule, usual_cases

from onesided import InputError
from onesided.data.formulas import parse
from onesided.export.description import describe
from onesided.export.names import REASON_CODES
from onesided.export.sql.cells import Cells
from onesided.export.sql.formulas import Formulas
from onesided.export.sql.steps import Steps
from onesided.export.sql.writing import Dialect, name
from onesided.policies.base import view_of

pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")

SEEDS = range(int(os.environ.get("EXPORT_SEEDS", 2)))
"""Set EXPORT_SEEDS for a longer search."""
USUAL = 30
"""So many cases, at the start of each table, are spelt as the history spelt them."""


@cache
def cases_for(seed):
    rng = np.random.default_rng(seed)
    return pl.concat([usual_cases(USUAL, rng), odd_cases(rng)])


@cache
def read_alone(seed):
    """Each case as the library reads it in a request of its own; None where it refuses to."""

    def read(case):
        with suppress(InputError):
            return view_of(fitted()).read([case])

    return list(map(read, cases_for(seed).to_dicts()))


def truth_of(rule, case):
    """True, False, None for undecided, or "refused"."""
    if case is None:
        return "refused"
    try:
        (holds,) = parse(rule).holds(case)
    except InputError:
        return "refused"
    return None if np.isnan(holds) else bool(holds)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.thorough
def test_each_rule_holds_where_it_does_in_the_library(database, seed):
    rng = np.random.default_rng(seed)
    rules = {f"rule {k}": random_rule(rng, rng.integers(3)) for k in range(80)}
    policy = copy.deepcopy(fitted())
    object.__setattr__(policy, "must_reject", rules)  # `configure` would refuse those that fail on some case.
    view = view_of(policy)
    description = describe(view, view.version)

    # One query gives every rule's result, where a decision would show only the first that holds.
    steps = Steps(Dialect(database.dialect))
    formulas = Formulas(Cells(description, steps))
    outputs = {}
    for rule in description.must_reject:
        outputs[rule.name] = formulas.condition(rule.condition)
        outputs[f"cause of {rule.name}"] = formulas.cells.take_cause()
    cases = cases_for(seed)
    database.load(cases)
    found = database.select(steps.query(name(database.table), outputs))

    answered = 0
    for rule_name, rule in rules.items():
        results = zip(found[rule_name], found[f"cause of {rule_name}"], read_alone(seed), strict=True)
        for row, (holds, cause, case) in enumerate(results):
            expected = truth_of(rule, case)
            cells = {column: cases[row, column] for column in parse(rule).columns}
            if cause:
                assert row >= USUAL or expected == "refused" or "cannot compare" in cause, (rule, cells, cause)
            elif expected != "refused":
                assert holds == expected, (rule, cells)
                answered += 1
    assert answered > 0.75 * len(rules) * len(cases)


@cache
def decided_alone(seed):
    """A policy with random rules, and its explained decision on each case; None where it refuses the case."""
    rng = np.random.default_rng(seed)
    policy = copy.deepcopy(fitted(points=seed % 2 == 0))

    def rule(low, high):
        """A rule that bars a share of the history between these limits."""
        while True:
            text = random_rule(rng, 2)
            truths = [truth_of(text, case) for case in read_alone(seed)[:USUAL]]
            if "refused" not in truths and low <= np.mean([each is not False for each in truths]) <= high:
                return text

    policy.configure(
        must_reject={"first": rule(0.03, 0.2), "second": rule(0.03, 0.2)},
        must_refer={"third": rule(0.03, 0.2)},
        must_accept={"fourth": rule(0.05, 0.3)},
        incumbent=pick(rng, [None, f"({rule(0.7, 1)}) and ({rule(0.7, 1)})"]),
        refer_band=(0.7, 0.73),
        cut_off=pick(rng, [None, 0.55]),
    )

    def decided(case):
        with suppress(InputError):
            return policy.explain([case], policy.decide([case], shadow=True))

    return policy, list(map(decided, cases_for(seed).to_dicts()))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.thorough
def test_each_decision_is_the_librarys_or_none(database, seed):
    policy, explained = decided_alone(seed)
    found = database.results(policy, cases_for(seed))
    for row, why in zip(found.to_dicts(), explained, strict=True):
        if row["accept"] is None:
            assert row["cause"], row
            assert row["settled_by"] is None
            continue
        if why is None:
            # Where a rule wants text in a column that was never filled, only the library refuses a date.
            assert not row["accept"] or re.match(r"\d{4}-", row["blank"] or ""), row
            continue
        made = why.decisions
        assert (row["accept"], row["referred"]) == (made.accept[0], made.referred[0]), row
        is_left_unexplored = made.settled_by[0] in ("budget", "caution")
        assert row["settled_by"] == ("incumbent" if is_left_unexplored else made.settled_by[0]), row
        if not row["cause"]:
            assert row["p_good"] == pytest.approx(made.p_good[0], abs=1e-6), row
        if why.points is not None and not row["cause"]:
            assert row["points"] == why.points.sum_horizontal().item(), row
            assert [row[code] for code in REASON_CODES if row[code]] == why.codes[0], row
    assert found["accept"].count() > 0.7 * len(found)
