"""A desk that has grown large: what each call costs as it grows, and how a service answers while outcomes are loaded.

python benchmarks/large_desk.py [growth] [load]
"""

import datetime as dt
import gc
import http.client
import json
import re
import subprocess
import sys
import tempfile
import threading
import time
import uuid
import warnings
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
from desk import COMMAND, loans

import onesided

CHUNK = 50_000
TODAY = dt.datetime.now(dt.UTC).date()


def new_desk(path, **options):
    cases, good = loans(5000, 0)
    made = TODAY - dt.timedelta(900)
    ended = [made + dt.timedelta(360 if each else 20 + i % 300) for i, each in enumerate(good)]
    return onesided.Desk.create(
        path, onesided.FastPLOT(loss=4, **options).fit(cases, good, at=made, known_at=ended), simulated=True
    )


def grow(desk, start, stop, at):
    """Decide more cases, and return the ids and the outcomes of the accepted ones."""
    parts = []
    for first in range(start, stop, CHUNK):
        cases, good = loans(CHUNK, first + 1)
        made = desk.decide(cases, ids=np.arange(first, first + CHUNK), at=at(first))
        parts.append(pl.DataFrame({"id": made.ids.astype(int), "good": good}).filter(made.accept))
    return pl.concat(parts)


def milliseconds(call, *arguments):
    started = time.perf_counter()
    call(*arguments)
    return 1000 * (time.perf_counter() - started)


def growth(folder):
    """The two desks take turns at each call, so that the disk's moods fall on both."""
    with new_desk(folder / "small.db") as small, new_desk(folder / "large.db") as large:
        desks, cases = [], loans(200, 3)[0].to_dicts()
        for desk, size in ((small, 100_000), (large, 1_000_000)):
            taken = grow(desk, 0, size, lambda _: None)
            desk.observe(taken["id"][400 : len(taken) // 2], taken["good"][400 : len(taken) // 2])
            desks.append((desk, taken))
        calls = {
            "status": lambda desk, taken, turn: desk.status(),
            "one withdrawal": lambda desk, taken, turn: desk.withdraw(taken["id"][turn]),
            "one outcome": lambda desk, taken, turn: desk.observe(*taken.row(200 + turn)),
            "one decision": lambda desk, taken, turn: desk.decide(cases[turn]),
        }
        for name, call in calls.items():
            times = np.median([[milliseconds(call, *each, turn) for each in desks] for turn in range(100)], axis=0)
            print(f"{name}: {times[0]:.1f} ms at 100,000, {times[1]:.1f} at 1,000,000; ratio {times[1] / times[0]:.2f}")


def ask(port, route, body=None):
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        headers = {"Content-Type": "application/json"}
        connection.request("POST" if body else "GET", route, body and json.dumps(body), headers)
        answer = connection.getresponse()
        assert answer.status == 200, answer.read()
        return json.loads(answer.read())


def waits_during(port, work):
    """The times of single decisions, one after the other, while `work` runs in a thread."""
    (thread := threading.Thread(target=work)).start()
    cases, waits = loans(1000, 5)[0].to_dicts(), []
    while thread.is_alive():
        body = {"applications": [{"id": uuid.uuid4().hex, "case": cases[len(waits) % 1000]}]}
        started = time.perf_counter()
        ask(port, "/decisions", body)
        waits.append(1000 * (time.perf_counter() - started))
    return np.array(waits)


def load(folder):
    path, days = folder / "load.db", [TODAY]
    with new_desk(path, maturity="12m") as desk:
        taken = grow(desk, 0, 500_000, lambda first: TODAY - dt.timedelta(380 - first // 2000))
    taken[:CHUNK].write_csv(folder / "book.csv")
    gc.freeze()  # A pause of this process must not count as the service's.
    with subprocess.Popen([*COMMAND, "serve", path, "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.search(r"1:(\d+)", server.stderr.readline())[1])

            def until_learned(send):
                """With a maturity the model learns on a schedule, so a date a fortnight on brings its next update."""
                before = ask(port, "/versions")[-1]["bad"]
                send()
                days.append(days[-1] + dt.timedelta(14))
                ask(port, "/withdrawals", {"ids": [taken["id"][-len(days)]], "at": str(days[-1])})
                while ask(port, "/versions")[-1]["bad"] == before:
                    time.sleep(1)

            def from_a_file():
                flags = ["--id", "id", "--target", "good", "--good", "true", "--bad", "false"]
                subprocess.run(
                    [*COMMAND, "observe", path, folder / "book.csv", *flags], check=True, capture_output=True
                )

            def over_http():
                for part in taken[CHUNK : 2 * CHUNK].iter_slices(1000):
                    ask(port, "/outcomes", {"outcomes": part.to_dicts()})

            waits_during(port, lambda: time.sleep(40))  # The trainer first catches up with today's date.
            spells = {
                "idle": lambda: time.sleep(10),
                "onesided observe, until it is learned": lambda: until_learned(from_a_file),
                "POST /outcomes, until it is learned": lambda: until_learned(over_http),
                "GET /status every second": lambda: [(ask(port, "/status"), time.sleep(1)) for _ in range(10)],
            }
            idle = None
            for name, work in spells.items():
                waits = waits_during(port, work)
                median, slow, longest = np.quantile(waits, [0.5, 0.99, 1])
                idle = idle or slow
                print(
                    f"{name}: {len(waits):,} decisions; median {median:.1f} ms, "
                    f"99th percentile {slow:.1f} ms ({slow / idle:.1f} times), longest {longest:.0f} ms "
                    f"({longest / idle:.1f} times)",
                    flush=True,
                )
        finally:
            server.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore", category=onesided.Notice):
        for benchmark in (growth, load):
            if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
                benchmark(Path(scratch))
