import json
import zipfile

import numpy as np
import pytest
from helpers import Shares, loans, stream
from polars.testing import assert_frame_equal

from onesided import PLOT, Greedy, InputError, Notice, Policy, Proposal, load
from onesided.data.intake import to_cases
from onesided.data.sample import MAX_CASES, Sample
from onesided.storage import archive


class Margin(Policy):
    """A user's own policy."""

    margin: float = 0.5

    def propose(self, block):
        accept = block.logit + self.margin >= block.threshold
        return Proposal(accept, 1.0 * accept)


@pytest.mark.parametrize("make", [PLOT, Margin])
def test_an_own_model_comes_back_from_its_data(make, tmp_path):
    policy = make(model=Shares("region"), loss=2)
    stream(policy, *loans(100))
    policy.save(tmp_path / "p")
    with pytest.raises(InputError, match=r"load\(path, model=Shares"):
        load(tmp_path / "p")
    restored = load(tmp_path / "p", model=Shares("region"))
    assert_frame_equal(stream(restored, *loans(100, 1)), stream(policy, *loans(100, 1)))


def test_another_model_than_the_saved_one_is_noticed(tmp_path):
    Greedy(model=Shares("region")).fit(*loans(200)).save(tmp_path / "p")
    with pytest.warns(Notice, match="was saved with another model"):
        load(tmp_path / "p", model=Shares("score"))


def test_an_own_model_that_fails_changes_nothing():
    class Fragile(Shares):
        def fit(self, rows, context):
            if not rows.target.all():
                raise RuntimeError("no bad news, please")
            return super().fit(rows, context)

    policy = Greedy(model=Fragile("x"))
    ids = policy.decide({"x": 0}).ids
    with pytest.raises(RuntimeError):
        policy.observe(ids, [False])
    policy.observe(ids, [True])
    assert policy.predict_proba({"x": 0})[0, 1] > 0.99


def test_an_own_model_cannot_reach_the_stored_cases():
    class InPlace(Shares):
        def fit(self, rows, context):
            seen.append(rows.cases.numbers.sum())
            rows.cases.numbers[:] = 0
            return super().fit(rows, context)

    seen, policy = [], Greedy(model=InPlace("x"))
    stream(policy, [{"x": 1.0}] * 3, np.ones(3), batch=1)
    assert seen == [1, 2, 3]


def test_a_rules_memory_comes_back_in_its_own_types(tmp_path):
    memory = {0: [1, (2.5, np.inf)], "k": {"list": None}}
    archive.write(tmp_path / "m", memory, kind="memory", version=1)
    assert archive.read(tmp_path / "m", kind="memory", version=1) == memory


def test_foreign_damaged_and_newer_files_are_refused(tmp_path):
    path = tmp_path / "p"
    with pytest.raises(InputError, match="No such file"):
        load(path)
    Greedy().fit(*loans(50)).save(path)
    for content in (path.read_bytes()[:500], b"id,score\n"):
        path.write_bytes(content)
        with pytest.raises(InputError, match="not a saved onesided policy, or it is damaged"):
            load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("index.json", json.dumps({"kind": "onesided policy", "version": 99}))
    with pytest.raises(InputError, match="Upgrade onesided"):
        load(path)


def test_a_failed_save_leaves_nothing_behind(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(InputError, match="Cannot write"):
        Greedy().save(tmp_path / "folder")
    assert [path.name for path in tmp_path.iterdir()] == ["folder"]


def test_the_sample_is_bounded_even_and_the_same_however_cases_are_batched():
    cases = to_cases(np.arange(50_000.0)[:, None])
    piecewise = Sample()
    for start in range(0, len(cases), 37):
        piecewise = piecewise.plus(cases[start : start + 37])
    kept = piecewise.cases(cases.schema).column("x0")
    assert MAX_CASES / 2 <= len(kept) <= MAX_CASES
    assert kept.tolist() == Sample().plus(cases).cases(cases.schema).column("x0").tolist()
    assert kept.mean() == pytest.approx(25_000, rel=0.01)
    assert (kept % 2).mean() == pytest.approx(0.5, abs=0.01)
