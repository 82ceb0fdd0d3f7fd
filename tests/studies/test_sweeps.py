"""Sweeps, the cache of finished runs, and a real cluster on loopback."""

import socket
import subprocess
import sys
import threading
import time

import pytest
from helpers import loans

import onesided
from onesided import InputError
from onesided.studies import cluster, parallel

CASES, GOOD = loans(800)
TABLE = CASES.with_columns(good=GOOD)
RUN = {"target": "good", "good": True, "loss": 2, "incumbent": "score > 680", "history": 0.3, "seeds": 2, "jobs": 1}
RUN |= {"policy": "fast-plot"}
VARY = {"budget": [0, 10, None], "delay": [0, 200]}


@pytest.fixture(scope="module")
def sweep():
    return onesided.backtest(TABLE, vary=VARY, **RUN)


@pytest.mark.thorough
def test_each_combination_is_the_backtest_of_its_options(sweep):
    assert sweep.results[3].to_dict() == onesided.backtest(TABLE, budget=10, delay=200, **RUN).to_dict()
    ours = sweep.to_frame().filter(policy="fast-plot")
    assert ours.select("budget", "delay").rows() == [(b, d) for b in VARY["budget"] for d in VARY["delay"]]
    assert (ours["worst_loss"] <= ours["budget"]).all()
    assert "Worst loss" in str(sweep)


@pytest.mark.thorough
def test_an_interrupted_sweep_goes_on_and_a_change_is_never_served_from_the_cache(sweep, tmp_path, monkeypatch):
    def counting(*arguments):
        if len(started) == stop_at:
            raise KeyboardInterrupt
        started.append(arguments[0])
        return run(*arguments)

    def runs_of(table=TABLE, **changes):
        started.clear()
        return onesided.backtest(table, vary=VARY, cache=tmp_path, **RUN | changes), len(started)

    started, stop_at, run = [], 5, parallel._run
    monkeypatch.setattr(parallel, "_run", counting)
    with pytest.raises(KeyboardInterrupt):
        runs_of()
    stop_at = None
    resumed, count = runs_of()
    assert (resumed.to_dict(), count) == (sweep.to_dict(), 7)
    assert runs_of()[1] == 0
    edited = TABLE.clone()
    edited[5, "region"] = "west"
    assert runs_of(edited, seeds=1)[1] == runs_of(loss=3, seeds=1)[1] == 6
    monkeypatch.setattr("onesided.studies.caching.versions", lambda: "another")
    assert runs_of(seeds=1)[1] == 6


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ("budget", "list its values"),
        ("budgt=1,2", "Did you mean 'budget'"),
        ("budget=1,-1", "must be"),
        ("seed=1,2", "cannot"),
    ],
)
def test_a_bad_sweep_is_refused(vary, message):
    with pytest.raises(InputError, match=message):
        onesided.backtest(TABLE, vary=vary, **RUN)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_a_cluster_gives_the_local_results_though_a_worker_dies(sweep, tmp_path, monkeypatch):
    dask = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with dask.LocalCluster(n_workers=0, **local) as scheduler, dask.Client(scheduler) as client:
        flags = [
            "--host",
            "127.0.0.1",
            "--nthreads",
            "1",
            "--no-nanny",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address, *flags]
        workers = [subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) for _ in range(2)]

        def kill_one_at_work():
            while not (over.is_set() or all(client.processing().values())):
                time.sleep(0.01)
            workers[0].kill()

        over = threading.Event()
        try:
            client.wait_for_workers(2, timeout=60)
            (killer := threading.Thread(target=kill_one_at_work)).start()
            assert (
                onesided.backtest(TABLE, vary=VARY, cluster=scheduler.scheduler_address, **RUN).to_dict()
                == sweep.to_dict()
            )
            assert workers[0].poll() is not None
            theory = {"rounds": 2000, "seeds": 12}
            assert str(onesided.reproduce("theory", cluster=client, **theory)) == str(
                onesided.reproduce("theory", jobs=1, **theory)
            )
            monkeypatch.setattr(cluster, "versions", lambda: "onesided 9")
            with pytest.raises(InputError, match="this machine has onesided 9"):
                onesided.backtest(TABLE, cluster=client, **RUN)
        finally:
            over.set()
            for worker in workers:
                worker.kill()
                worker.wait()
        killer.join()


@pytest.mark.filterwarnings("ignore")
def test_an_unreachable_scheduler_is_a_clear_error(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "_PATIENCE", 0.5)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="Cannot use the cluster at tcp:"):
            onesided.backtest(TABLE, cluster=f"tcp://127.0.0.1:{closed.getsockname()[1]}", **RUN)
