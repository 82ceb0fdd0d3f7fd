"""A payments desk of ten million decisions against one of a million: peak memory, and the time of single calls.

    python benchmarks/ten_million.py FOLDER                  # builds both desks there once, in 9 GB
    python benchmarks/ten_million.py SMALL LARGE --millions 0.5 2    # two empty PostgreSQL databases, with two services

It reads memory from /proc, so it needs Linux.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
import uuid
import warnings
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
from desk import COMMAND
from large_desk import ask, milliseconds
from payments import START, new_desk, payments

import onesided

A_DAY = 50_000
PARTS = ["times", "serve", "observe", "report", "verify"]


def day_of(day):
    """A day's payments with their ids, and the day on which each would be charged back, if ever."""
    cases, _, good, delay = payments(A_DAY, day + 1)
    ids = np.arange(day * A_DAY, (day + 1) * A_DAY)
    return cases, ids, np.where(good, -1, day + delay.astype(int))


def build(address, days):
    """Decide each day's payments, and report the chargebacks each evening."""
    due = {}
    with new_desk(address) as desk:
        for day in range(days):
            cases, ids, shows = day_of(day)
            accept = desk.decide(cases, ids=ids, at=START + timedelta(day)).accept
            for id, when in zip(ids[accept & (shows >= 0)], shows[accept & (shows >= 0)], strict=True):
                due.setdefault(when, []).append(id)
            chargebacks = due.pop(day, [])
            desk.observe(chargebacks, [False] * len(chargebacks), at=START + timedelta(day))


def silent_accepts(address, days, count):
    """The ids of good payments that nobody has reported on, from all days alike."""
    rng = np.random.default_rng()
    with onesided.Desk.open(address) as desk:
        trails = (desk.explain_decision(id) for id in rng.choice(days * A_DAY, 2 * count, replace=False).tolist())
        accepted = (each for each in trails if each["decisions"][-1]["accept"])
        return [each["id"] for each in accepted if all(one["good"] is None for one in each["reports"])][:count]


def own_peak(pid):
    """In megabytes. The figure of `getrusage` would not do, since a new process starts with its parent's."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def peak_of(*arguments):
    """Run a command, and return its peak memory and its seconds."""
    started, peak = time.perf_counter(), 0
    with subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, own_peak(process.pid))
            time.sleep(0.02)
    assert process.returncode == 0, arguments
    return peak, time.perf_counter() - started


def peak_of_family(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return own_peak(pid) + sum(map(peak_of_family, children))


def served(address, days, services):
    """The peak memory of the services with their trainers, through new payments, chargebacks and a full fit."""
    started = time.perf_counter()
    with ExitStack() as stack:
        servers = []
        for _ in range(services):
            command = [*COMMAND, "serve", address, "--port", "0"]
            servers.append(stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True)))
            stack.callback(servers[-1].terminate)
        ports = [int(re.search(r"1:(\d+)", server.stderr.readline())[1]) for server in servers]
        last_fit = ask(ports[0], "/versions")[-1]["trained_at"]
        later = (np.datetime64(ask(ports[0], "/status")["time"][:10]) + 8).item().isoformat()
        chargebacks = [{"id": id, "good": False} for id in silent_accepts(address, days, 100)]
        ask(ports[0], "/outcomes", {"outcomes": chargebacks, "as_of": later})
        for turn, part in enumerate(payments(120_000, 0)[0].iter_slices(1000)):
            applications = [{"id": uuid.uuid4().hex, "case": case} for case in part.to_dicts()]
            ask(ports[turn % services], "/decisions", {"applications": applications, "at": later})
        while ask(ports[-1], "/versions")[-1]["trained_at"] == last_fit:
            time.sleep(1)
        return sum(peak_of_family(server.pid) for server in servers), time.perf_counter() - started


def observed(address, days, folder):
    """Load 500 chargebacks as of a week on, which brings a full fit."""
    status = subprocess.run([*COMMAND, "status", address, "--json"], check=True, capture_output=True).stdout
    later = np.datetime64(json.loads(status)["time"][:10]) + 8
    pl.DataFrame({"id": silent_accepts(address, days, 500)}).write_csv(folder / "chargebacks.csv")
    return peak_of("observe", address, folder / "chargebacks.csv", "--id", "id", "--bad", "chargeback", "--at", later)


def memory(desks, services, names):
    with tempfile.TemporaryDirectory() as folder:
        works = {
            "serve": lambda address, days: served(address, days, services),
            "observe": lambda address, days: observed(address, days, Path(folder)),
            "report": lambda address, _: peak_of("report", address, Path(folder) / "page.html"),
            "verify": lambda address, _: peak_of("verify", address),
        }
        for name in filter(names.__contains__, works):
            (small, soon), (large, late) = (works[name](*desk) for desk in desks)
            figures = f"{small:,.0f} MB in {soon:,.0f} s, then {large:,.0f} MB in {late:,.0f} s"
            print(f"{name}: {figures}; ratio {large / small:.2f}", flush=True)


def times(desks):
    """The two desks take turns at each call, so that the disk's moods fall on both."""

    def opened(address, turn):
        with onesided.Desk.open(address) as desk:
            return desk.budget_left

    cases = payments(30, 0)[0].to_dicts()
    silent = {address: silent_accepts(address, days, 30) for address, days in desks}
    with ExitStack() as stack:
        held = {address: stack.enter_context(onesided.Desk.open(address)) for address, _ in desks}
        now = {address: desk.status()["time"] for address, desk in held.items()}
        calls = {
            "opening": opened,
            "one decision": lambda address, turn: held[address].decide(cases[turn], at=now[address]),
            "one outcome": lambda address, turn: held[address].observe(silent[address][turn], False, at=now[address]),
            "status": lambda address, turn: held[address].status(),
        }
        for name, call in calls.items():
            small, large = np.median([[milliseconds(call, each, turn) for each in held] for turn in range(30)], axis=0)
            print(f"{name}: {small:.1f} ms, then {large:.1f} ms; ratio {large / small:.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("where", nargs="+")
    parser.add_argument("--millions", nargs=2, type=float, default=[1, 10])
    parser.add_argument("--only", nargs="+", default=PARTS, choices=PARTS)
    options = parser.parse_args()
    on_files = len(options.where) == 1
    addresses = [f"{options.where[0]}/{size:g}m.db" for size in options.millions] if on_files else options.where
    desks = [(each, round(size * 10**6 / A_DAY)) for each, size in zip(addresses, options.millions, strict=True)]
    for address, days in desks:
        with suppress(onesided.InputError):
            onesided.Desk.open(address).close()
            continue
        build(address, days)
    if "times" in options.only:
        times(desks)
    memory(desks, 1 if on_files else 2, options.only)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=onesided.Notice):
        sys.exit(main())
