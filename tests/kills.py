"""Four writers share a desk, and are killed at random. Run as `python tests/kills.py ADDRESS [KILLS]`."""

import json
import multiprocessing
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from helpers import loans

import onesided

BATCH, BUDGET = 7, 400


def write(address, name, log):
    """Logs each call's answer once it has returned. Explored cases all end badly, to press on the budget."""
    warnings.simplefilter("ignore", onesided.Notice)
    with onesided.Desk.open(address) as desk, Path(log).open("a", buffering=1) as file:
        for batch in range(10**6):
            cases, good = loans(BATCH, seed=[name, batch])
            ids = np.array([f"{name}-{batch}-{i}" for i in range(BATCH)])
            made = desk.decide(cases, ids=ids)
            print(json.dumps({"decided": dict(zip(ids.tolist(), made.accept.tolist(), strict=True))}), file=file)
            if batch % 3 == 0:
                desk.observe(ids[made.accept], (good & ~made.explored)[made.accept])
                print(json.dumps({"observed": ids[made.accept].tolist()}), file=file)


def run(address, kills):
    """Returns the number of decisions, and raises if anything was lost, doubled or overdrawn."""
    policy = onesided.FastPLOT(loss=2, budget=BUDGET, incumbent="score > 660").fit(*loans(300))
    onesided.Desk.create(address, policy).close()
    context, rng = multiprocessing.get_context("forkserver"), np.random.default_rng(0)
    context.set_forkserver_preload(["onesided.desk"])
    with tempfile.TemporaryDirectory() as folder:

        def start(name):
            (log := Path(folder, str(name))).touch()
            (process := context.Process(target=write, args=(address, name, log), daemon=True)).start()
            return process, log

        writers = [start(name) for name in range(4)]
        try:
            for kill in range(kills):
                process, log = writers[slot := kill % 4]
                while process.is_alive() and not log.stat().st_size and kill % 5 < 4:  # Every fifth dies as it opens.
                    time.sleep(0.01)
                time.sleep(rng.uniform(0, 0.1))
                assert process.is_alive(), "A writer failed by itself."
                process.kill()
                process.join()
                writers[slot] = start(4 + kill)
        finally:
            for process, _ in writers:
                process.kill()
                process.join()
        logs = [json.loads(line) for log in Path(folder).iterdir() for line in log.read_text().split("\n")[:-1]]

    with onesided.Desk.open(address) as desk:
        book = desk.to_frame()
        assert desk.verify() == []
    accepts, outcomes = dict(book.select("id", "accept").rows()), set(book.drop_nulls("good")["id"])
    assert len(accepts) == len(book)
    assert set(Counter(id.rpartition("-")[0] for id in accepts).values()) == {BATCH}
    assert all(accepts[id] == accept for line in logs for id, accept in line.get("decided", {}).items())
    assert all(id in outcomes for line in logs for id in line.get("observed", []))
    assert 0 < 2 * book["explored"].sum() <= BUDGET
    return len(book)


if __name__ == "__main__":
    print(f"{run(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 200):,} decisions; none lost or doubled.")
