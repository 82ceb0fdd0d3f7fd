"""Extreme values, damaged files, Ctrl-C and read-only folders give the right result or a clear error."""

import io
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile

import numpy as np
import polars as pl
import pytest
from helpers import loans, stream

import onesided
from onesided import PLOT, Desk, FastPLOT, InputError, LocalPLOT, NeuralUCB

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and permissions")]

ROOT = os.name == "posix" and os.geteuid() == 0
CASES, GOOD = loans(600)
COMMAND = [sys.executable, "-m", "onesided"]
ODD = {
    "huge": pl.col("score") * 1e300,
    "tiny": pl.col("score") * 1e-322,
    "at both ends": (pl.col("score") - 650).sign() * 1.79e308,
    "one outlier": pl.when(pl.int_range(pl.len()) % 233 == 0).then(1e200).otherwise("score"),
    "constant": 0 * pl.col("score"),
    "empty": pl.col("score") + None,
}


@pytest.mark.parametrize("policy", [FastPLOT(), PLOT(radius=1), LocalPLOT(), NeuralUCB()], ids=lambda p: p.name())
@pytest.mark.parametrize("name", ODD)
def test_an_odd_column_gives_finite_estimates(name, policy):
    cases = CASES.with_columns(score=ODD[name])
    assert stream(policy.fit(cases[:500], GOOD[:500]), cases[500:], GOOD[500:])["p_good"].is_finite().all()


def test_the_scale_of_a_column_does_not_matter():
    plain, huge = (
        FastPLOT(model=onesided.Scorecard(trees=False)).fit(c, GOOD).predict_proba(c)
        for c in (CASES, CASES.with_columns(pl.col("score") * 2.0**900))
    )
    assert abs(plain - huge).max() < 1e-6


@pytest.mark.parametrize(
    "call",
    [
        lambda: FastPLOT(loss=1e308),
        lambda: FastPLOT(loss="score * 1e200").decide(CASES),
        lambda: FastPLOT().fit(CASES, GOOD, ids=range(600)).observe(0, GOOD[0], profit=-1e308),
        lambda: onesided.backtest(CASES.with_columns(good=GOOD), target="good", good=True, profit="score * 1e200"),
    ],
)
def test_money_that_could_not_be_added_up_is_refused(call):
    with pytest.raises(InputError, match=r"1e\+30"):
        call()


def test_a_huge_id_or_delay_does_no_harm():
    assert FastPLOT().decide(CASES[:1], ids=[10**60]).to_frame()["id"][0] == str(10**60)
    options = {"target": "good", "good": True, "policy": "greedy", "seeds": 1, "jobs": 1}
    assert (
        onesided.backtest(CASES.with_columns(good=GOOD), delay=10**30, **options).policies["greedy"]["accept_rate"] == 1
    )


def zipped(index):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("index.json", index)
    return buffer.getvalue()


def test_a_damaged_policy_is_refused_and_never_misread(tmp_path):
    policy, path, rng = FastPLOT().fit(CASES, GOOD), tmp_path / "policy", np.random.default_rng(0)
    policy.save(path)
    whole, hollow = path.read_bytes(), json.dumps({"kind": "onesided policy", "version": 1, "value": None})
    for content in (b"", b"a,b\n", whole[:-1], whole[:999], zipped("[]"), zipped("[" * 10**5), zipped(hollow)):
        path.write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            onesided.load(path)
    for place in [*rng.integers(len(whole), size=100), *rng.integers(-1500, 0, size=100)]:
        flipped = bytearray(whole)
        flipped[place] ^= 1 << rng.integers(8)
        path.write_bytes(flipped)
        try:
            loaded = onesided.load(path)
        except InputError:
            continue
        assert (loaded.predict_proba(CASES) == policy.predict_proba(CASES)).all()


@pytest.mark.parametrize("kept", [0, 0.1, 0.9])
def test_a_desk_that_is_cut_short_is_refused_and_left_alone(kept, tmp_path):
    Desk.create(path := tmp_path / "desk.db", FastPLOT().fit(CASES, GOOD)).close()
    path.write_bytes(content := path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=r"damaged|empty"), Desk.open(path) as desk:
        desk.decide(CASES)
    assert path.read_bytes() == content


def interrupted(arguments, folder, ready):
    """Ctrl-C as a terminal sends it, to the whole group, once `ready` holds."""
    with subprocess.Popen(
        [*COMMAND, *arguments],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A shell's background job ignores it.
    ) as process:
        while not ready() and process.poll() is None:
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGINT)
        said = process.communicate()[1]
    assert (process.returncode, "Traceback" in said, "Interrupted" in said) == (130, False, True), said


def test_ctrl_c_in_a_backtest_keeps_the_finished_runs(tmp_path):
    CASES.with_columns(good=GOOD).write_csv(tmp_path / "loans.csv")
    arguments = ["backtest", "loans.csv", "--target=good", "--good=true", "--policy=greedy", "--jobs=1", "--cache=runs"]
    interrupted([*arguments, "--seeds=999"], tmp_path, lambda: len([*tmp_path.rglob("output.pkl")]) > 1)
    again = subprocess.run([*COMMAND, *arguments, "--seeds=1"], cwd=tmp_path, capture_output=True, text=True)
    assert "1 of 1 runs are taken from the cache" in again.stderr


def test_ctrl_c_in_decide_records_all_or_nothing(tmp_path):
    loans(30_000)[0].with_row_index("id").write_csv(tmp_path / "new.csv")
    Desk.create(tmp_path / "desk.db", FastPLOT().fit(CASES, GOOD)).close()
    interrupted(["decide", "desk.db", "new.csv", "--id=id"], tmp_path, (tmp_path / "desk.db-lock").exists)
    with Desk.open(tmp_path / "desk.db") as desk:
        assert (desk.status()["decided"] in (0, 30_000), desk.verify()) == (True, [])


@pytest.mark.skipif(ROOT and not shutil.which("setpriv"), reason="root may write anywhere")
def test_a_read_only_folder_is_named_as_the_cause(tmp_path):
    CASES.with_columns(good=GOOD).write_csv(tmp_path / "loans.csv")
    Desk.create(tmp_path / "desk.db", FastPLOT()).close()
    before, backtest = sorted(tmp_path.iterdir()), ["backtest", "loans.csv", "--target=good", "--good=true"]
    unprivileged = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] * ROOT
    tmp_path.chmod(0o555)
    try:
        for arguments, cause in [
            ([*backtest, "--report=out.html"], "folder is read-only"),
            ([*backtest, "--cache=runs"], "as a cache: Permission denied"),
            (["init", "new.db"], "Cannot write new.db: Permission denied"),
            (["status", "desk.db"], "folder is read-only"),
        ]:
            done = subprocess.run([*unprivileged, *COMMAND, *arguments], cwd=tmp_path, capture_output=True, text=True)
            assert done.stderr.startswith("Error:")
            assert cause in done.stderr
    finally:
        tmp_path.chmod(0o755)
    assert sorted(tmp_path.iterdir()) == before
