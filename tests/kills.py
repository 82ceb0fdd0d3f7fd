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
from onesided.desk import calls
from onesided.desk.desk import session_of
from onesided.desk.ledger import entries
from onesided.engine.outcomes import Report
from onesided.training import thinning

BATCH, BUDGET = 7, 400


def write(address, name, log):
    """Logs each call's answer once it has returned. Explored cases all end badly, to press on the budget."""
    warnings.simplefilter("ignore", onesided.Notice)
    entries.MAX_REPORTS = 2  # So that kills also fall among the rows of a large load, and around a thinning.
    thinning.MOST = 100
    with onesided.Desk.open(address) as desk, Path(log).open("a", buffering=1) as file:
        silent = []
        for batch in range(10**6):
            cases, good = loans(BATCH, seed=[name, batch])
            ids = np.array([f"{name}-{batch}-{i}" for i in range(BATCH)])
            made = desk.decide(cases, ids=ids)
            print(json.dumps({"decided": dict(zip(ids.tolist(), made.accept.tolist(), strict=True))}), file=file)
            taken, turn = ids[made.accept].tolist(), (name + batch) % 12
            if turn > 3 and turn % 3:
                silent += ids[made.accept & ~made.explored].tolist()
            if turn % 3 == 0:
                desk.observe(taken, (good & ~made.explored)[made.accept])
                print(json.dumps({"observed": taken}), file=file)
            elif turn == 1 and taken:
                report = calls.read(Report(taken, [False] * len(taken)))
                batch_number = session_of(desk).load(calls.observe, report).number
                desk.reverse(batch_number)
                print(json.dumps({"reversed": taken}), file=file)
            elif turn == 2 and silent:
                desk.observe(silent, [True] * len(silent))
                print(json.dumps({"observed": silent}), file=file)
                silent = []
            elif turn == 4:
                desk.promote(desk.train() if name % 8 == 4 else 1, note=ids[0], force=True)
                print(json.dumps({"promoted": [ids[0]]}), file=file)
            elif turn == 7 and name % 4 == 3:
                desk.erase(ids[0])
                print(json.dumps({"erased": [ids[0]]}), file=file)


def run(address, kills):
    """Returns how many calls of each kind were answered, and raises if anything was lost, doubled or overdrawn."""
    policy = onesided.FastPLOT(loss=2, budget=BUDGET, incumbent="score > 660", approval=True, good_after="1y")
    policy.fit(*loans(300), at="2020-01-01", known_at="2020-06-01")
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
        book, notes = desk.to_frame(), desk.changes()["note"]
        assert desk.verify() == []
    accepts, outcomes = dict(book.select("id", "accept").rows()), set(book.drop_nulls("good")["id"])
    assert len(accepts) == len(book)
    assert set(Counter(id.rpartition("-")[0] for id in accepts).values()) == {BATCH}
    assert all(accepts[id] == accept for line in logs for id, accept in line.get("decided", {}).items())
    kept = {"observed": outcomes, "reversed": set(book.filter(report="reversal")["id"]), "promoted": set(notes)}
    for verb, ids in (kept | {"erased": set(book.filter(erased=True, case="{}")["id"])}).items():
        assert all(id in ids for line in logs for id in line.get(verb, []))
    assert 0 < 2 * book["explored"].sum() <= BUDGET
    return Counter(verb for line in logs for verb in line)


if __name__ == "__main__":
    print(f"None lost or doubled of these calls: {dict(run(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 200))}")
