import sqlite3

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from onesided import InputError
from onesided.data.formulas import parse
from onesided.data.intake import to_cases

ROWS = [{"a": a, "b": b, "c": c} for a in (1.0, 5.0, None) for b in (2.0, 5.0, None) for c in ("x", "y", None)]
ATOMS = ["a < b", "a * 2 - 1 >= -b + 6", "b / 2 == a", "c != 'x'", "c in ('y', 'z')", "a not in (1, 2)", "b is None"]


def random_rule(rng, depth):
    if depth == 0:
        return rng.choice(ATOMS)
    return rng.choice(["({}) and ({})", "({}) or ({})", "not ({})"]).format(
        random_rule(rng, depth - 1), random_rule(rng, depth - 1)
    )


def test_rules_treat_empty_cells_as_sql_does():
    database = sqlite3.connect(":memory:")
    database.execute("create table t (a, b, c)")
    database.executemany("insert into t values (:a, :b, :c)", ROWS)
    rng = np.random.default_rng(0)
    for _ in range(200):
        rule = str(random_rule(rng, rng.integers(4)))
        expected = database.execute(f"select {rule.replace('None', 'null')} from t").fetchall()
        assert_array_equal(parse(rule).holds(to_cases(ROWS)), np.array(expected, dtype=float)[:, 0], rule)
    database.close()


def test_names_with_spaces_and_dots_dates_and_chains():
    cases = to_cases([{"net pay": 900, "cons.idx": 93, "opened": "2020-06-01", "job": "it`s`"}])
    rule = "0 < `net pay` <= 900 and cons.idx == 93 and opened > '2020-05-31' and job == 'it`s`'"
    assert parse(rule).holds(cases) == [1]
    assert parse("job != '' and cons.idx == '93'").holds(cases) == [1]
    assert parse("max(`net pay` / 100, 2) + abs(-1)").amounts(cases) == [10]
    assert parse("net pay", cases.names).amounts(cases) == [900]


@pytest.mark.parametrize(
    "rule",
    ["open('f')", "a[0] > 1", "a > avg(a)", "a IN (SELECT 1)", "a = 1", "(lambda: 1)()", "9 ** 9", "-" * 5000 + "1"],
    ids=lambda rule: rule[:20],
)
def test_anything_outside_the_grammar_is_refused(rule):
    with pytest.raises(InputError, match="Cannot read"):
        parse(rule)


@pytest.mark.parametrize(("rule", "message"), [("c > 3", "compared with text"), ("a + b", "a condition is needed")])
def test_a_rule_of_the_wrong_type_is_refused(rule, message):
    with pytest.raises(InputError, match=message):
        parse(rule).holds(to_cases(ROWS))
