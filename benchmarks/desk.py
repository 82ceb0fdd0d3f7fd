"""The service against a bare route that commits one row, `onesided decide` on a large desk, and the ledger's growth.

python benchmarks/desk.py [http] [command] [bytes]
"""

import asyncio
import compileall
import json
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, closing
from datetime import timedelta
from pathlib import Path

import numpy as np
import payments
import polars as pl
from scipy.special import expit

import onesided

CLIENTS, SECONDS, ROUNDS = 16, 4, 5
COMMAND = [sys.executable, "-m", "onesided"]


def loans(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 8)).round(3)
    cases = pl.DataFrame(x).with_columns(**{name: rng.choice(list("abcde"), rows) for name in ("job", "region")})
    return cases, rng.random(rows) < expit(1.8 + 0.4 * x.sum(axis=1))


def bare_service(path):
    import socket

    import fastapi
    import uvicorn

    app, database = fastapi.FastAPI(), sqlite3.connect(path)
    database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE requests (body TEXT)")

    @app.post("/decisions")
    async def decide(body: dict):
        with database:
            database.execute("INSERT INTO requests VALUES (?)", [json.dumps(body)])
        return {"decisions": [{"accept": False}]}

    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning")).run([listener])


async def load(port, name, outcomes):
    """Bare sockets, since a client library would take more time than the server."""
    (cases, good), waits, accepted, end = loans(5000, 1), [], [], time.perf_counter() + SECONDS
    cases = cases.to_dicts()

    async def post(connection, route, body):
        (reader, writer), body = connection, json.dumps(body).encode()
        head = (
            f"POST {route} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        )
        writer.write(head.encode() + b"\r\n\r\n" + body)
        head = await reader.readuntil(b"\r\n\r\n")
        assert b" 200 " in head, head
        return json.loads(await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1])))

    async def client(number):
        connection = await asyncio.open_connection("127.0.0.1", port)
        while (started := time.perf_counter()) < end:
            id, i = f"{name}-{number}-{len(waits)}", (len(waits) + number) % len(cases)
            answer = await post(connection, "/decisions", {"applications": [{"id": id, "case": cases[i]}]})
            waits.append(time.perf_counter() - started)
            accepted.extend([{"id": id, "good": bool(good[i])}] * answer["decisions"][0]["accept"])

    async def reporter():
        connection = await asyncio.open_connection("127.0.0.1", port)
        while outcomes and time.perf_counter() < end:
            await asyncio.sleep(0.2)
            due, accepted[:1000] = accepted[:1000], []
            await post(connection, "/outcomes", {"outcomes": due})

    await asyncio.gather(reporter(), *map(client, range(CLIENTS)))
    return len(waits) / SECONDS, *(1000 * np.quantile(waits, [0.5, 0.99, 1]))


def over_http(folder):
    onesided.Desk.create(folder / "http.db", onesided.FastPLOT(loss=4).fit(*loans(5000, 0))).close()
    servers = {
        "bare": [sys.executable, __file__, "bare", folder / "bare.db"],
        "desk": [*COMMAND, "serve", folder / "http.db", "--port", "0"],
    }
    with ExitStack() as stack:
        ports = {}
        for name, arguments in servers.items():
            server = stack.enter_context(subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True))
            stack.callback(server.terminate)
            ports[name] = int(re.search(r"1:(\d+)", server.stderr.readline())[1])
        # They take turns, so that the machine's moods fall on all. In the first round the desk's trainer is starting.
        runs = {"bare": ("bare", False), "desk": ("desk", False), "desk, with outcomes": ("desk", True)}
        _, *rounds = (
            [asyncio.run(load(ports[name], uuid.uuid4().hex[:8], outcomes)) for name, outcomes in runs.values()]
            for _ in range(1 + ROUNDS)
        )
    rounds = np.array(rounds)
    shares = rounds[..., 0] / rounds[:, :1, 0]
    line = "{:,.0f} a second; median {:.0f} ms, 99th percentile {:.0f} ms, longest {:.0f} ms"
    for name, figures, share in zip(runs, np.median(rounds, axis=0), shares.T, strict=True):
        print(
            f"{name}: {line.format(*figures)}; {np.median(share):.2f} of bare ({share.min():.2f} to {share.max():.2f})"
        )


def bytes_of_one_decision(folder):
    """The ledger's growth, without its snapshot, which is replaced and does not grow with it."""
    path, count = folder / "bytes.db", 3000

    def size():
        with closing(sqlite3.connect(path)) as file:
            return file.execute("SELECT sum(pgsize) FROM dbstat WHERE name NOT LIKE '%snapshot%'").fetchone()[0]

    with payments.new_desk(path) as desk:
        before = size()
        for number, case in enumerate(payments.payments(count, 1)[0].to_dicts()):
            desk.decide(case, ids=f"pay-{number:08}", at=payments.START + timedelta(seconds=number))
        print(f"One decision sent alone, on 20 columns: {(size() - before) / count:.0f} bytes")


def seconds_of(*command):
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - started


def one_case_on_a_large_desk(folder):
    compileall.compile_dir(Path(onesided.__file__).parent, quiet=1)  # As pip does, unless the install is editable.
    with onesided.Desk.create(path := folder / "large.db", onesided.FastPLOT(loss=4).fit(*loans(5000, 0))) as desk:
        cases, good = loans(50_000, 1)
        made = desk.decide(cases)
        desk.observe(made.ids[made.accept], good[made.accept])
        desk.decide(loans(50_000, 2)[0])
    times = []
    for turn in range(9):
        loans(1, turn)[0].with_columns(id=pl.lit(f"one-{turn}")).write_csv(folder / "one.csv")
        ours = seconds_of(*COMMAND, "decide", path, folder / "one.csv", "--id", "id")
        times.append((ours, seconds_of(sys.executable, "-c", "import polars, sqlalchemy")))
    ours, imports = np.median(times, axis=0)
    print(f"onesided decide, after 100,000 decisions: {ours:.2f} s against {imports:.2f} s: {ours / imports:.1f} times")


if __name__ == "__main__":
    if sys.argv[1:2] == ["bare"]:
        bare_service(sys.argv[2])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            parts = {"http": over_http, "command": one_case_on_a_large_desk, "bytes": bytes_of_one_decision}
            for name in sys.argv[1:] or parts:
                parts[name](Path(scratch))
