"""Errors say in which column and rows the fault is."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from helpers import loans

from onesided import Desk, FastPLOT, InputError, Notice

CASES = [{"amount": amount, "age": 30 + i} for i, amount in enumerate([5, 6, 7, 8])]


def amounts(*values):
    return [case | {"amount": value} for case, value in zip(CASES, values, strict=True)]


@pytest.mark.parametrize(
    ("call", "column", "rows", "value"),
    [
        (lambda p: p.decide(amounts(1, "lots", 2, "few")), "amount", (1, 3), "lots"),
        (lambda p: p.decide(amounts(1, 2, np.inf, np.inf)), "amount", (2, 3), np.inf),
        (lambda p: p.decide(amounts(-1, 2, 3, -4)), "loss", (0, 3), -1),
        (lambda p: p.decide(CASES, ids=["x", "a", " ", "y"]), "ids", (1, 2), "a"),
        (lambda p: p.decide(CASES, at=["2024-01-01", None, None, "2024-01-01"]), "at", (1, 2), None),
        (lambda p: p.observe(["a", "q", "b", "r"], [True] * 4), "ids", (1, 3), "q"),
        (lambda p: p.observe(["d", "a", "b"], [True, False, False]), "ids", (0, 1), "d"),
        (lambda p: p.observe(["a", "b"], [True, "yes"]), "good", (1,), "yes"),
    ],
)
def test_an_error_carries_its_column_rows_and_value_also_to_another_process(call, column, rows, value):
    policy = FastPLOT(loss="amount").fit(CASES, [True, False, True, False], ids=list("abcd"))
    with pytest.raises(InputError) as caught:
        call(policy)
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.column, error.rows, error.value, str(error)) == (column, rows, value, str(caught.value))


def test_a_desk_counts_rows_in_the_whole_call_though_some_are_repeats(tmp_path):
    with Desk.create(tmp_path / "desk.db", FastPLOT(loss="amount")) as desk:
        desk.decide(CASES[:2], ids=[1, 2])
        with pytest.raises(InputError, match="in row 4") as caught:
            desk.decide(amounts(5, 6, 7, -8), ids=[1, 2, 3, 4])
    assert caught.value.rows == (3,)


@pytest.mark.thorough
def test_a_damaged_cache_of_compiled_code_is_only_compiled_again(tmp_path):
    script = "import numpy, onesided.models.laplace as m; print(m.curvature(numpy.zeros(1))[0])"
    for _ in range(2):
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        assert (
            subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, check=True).stdout.strip()
            == b"0.25"
        )
        assert [file.write_bytes(file.read_bytes()[:-20]) for file in tmp_path.rglob("*.nb?")]


def test_a_notice_carries_its_code_and_data_also_between_processes():
    cases, good = loans(200, seed=1)
    policy = FastPLOT().fit(cases, good)
    with pytest.warns(Notice) as caught:
        policy.decide(cases[:1].with_columns(colour=1))
    notice = pickle.loads(pickle.dumps(caught[0].message))
    assert (notice.code, notice.data) == ("ignored-columns", {"columns": ["colour"]})
    assert "'colour'" in str(notice)
