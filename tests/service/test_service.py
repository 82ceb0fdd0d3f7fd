"""A real server on loopback."""

import asyncio
import contextlib
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from helpers import loans

from onesided import Desk, FastPLOT, InputError
from onesided.service import messages, server, writer

PAST, REPAID = loans(400, seed=1)
CASES = loans(200, seed=2)[0].to_dicts()
TOKEN = "a-token-for-these-tests"


@contextlib.contextmanager
def serving(path, token=""):
    Desk.create(path, FastPLOT(loss=3, budget=50).fit(PAST, REPAID)).close()
    arguments = [sys.executable, "-m", "onesided", "serve", path, "--port", "0"]
    with subprocess.Popen(
        arguments, stderr=subprocess.PIPE, text=True, env=os.environ | {"ONESIDED_TOKEN": token}
    ) as process:
        try:
            url = re.search(r"http://[\d.:]+", process.stderr.readline())[0]
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                yield client, process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("service") / "desk.db") as (client, _):
        yield client


def apply(client, id, case, **headers):
    return client.post("/decisions", json={"applications": [{"id": id, "case": case}]}, headers=headers)


@pytest.mark.thorough
def test_a_decision_its_outcome_and_its_record(client):
    (made,) = apply(client, "A/1", {"score": 760, "income": 5e4, "region": "south"}).json()["decisions"]
    assert (made["id"], made["accept"]) == ("A/1", True)
    assert [
        client.post("/outcomes", json={"outcomes": [{"id": "A/1", "good": True, "profit": 2}]}).json() for _ in range(2)
    ] == [{"new": 1}, {"new": 0}]
    assert client.post("/withdrawals", json={"ids": ["A/1"]}).status_code == 422
    assert client.get("/decisions/A/1").json()["reports"][0]["profit"] == 2
    assert client.get("/decisions/nobody").status_code == 404
    assert client.get("/status").json()["observed"] == 1
    assert "onesided_budget_left" in client.get("/metrics").text
    shown = client.get("/openapi.json").json()["components"]["schemas"]["Application"]["properties"]["case"]
    assert list(shown["properties"]) == ["score", "income", "region"]


def test_a_shadow_run_learns_from_records(client):
    body = {"applications": [{"id": "S-1", "case": CASES[0]}], "shadow": True}
    assert client.post("/decisions?shadow=true", json={"applications": body["applications"]}).status_code == 422
    assert client.post("/decisions", json=body).json()["shadow"]
    for records in ([{"id": "S-1", "accept": True}], [{"id": "S-2", "accept": False, "case": CASES[1]}]):
        assert [client.post("/records", json={"records": records}).json()["new"] for _ in range(2)] == [1, 0]
    assert client.post("/outcomes", json={"outcomes": [{"id": "S-1", "good": False}]}).json() == {"new": 1}
    assert "needs the case" in client.post("/records", json={"records": [{"id": "S-3", "accept": True}]}).text


@pytest.mark.thorough
def test_one_clients_fault_fails_no_other(client):
    def send(i):
        return apply(client, i, CASES[i] | ({"score": "high"} if i % 10 == 0 else {}))

    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(send, range(100)))
    assert [answer.status_code for answer in answers] == [422 if i % 10 == 0 else 200 for i in range(100)]
    assert "'score' must hold numbers" in answers[0].json()["detail"]
    assert all(answer.json()["decisions"][0]["id"] == i for i, answer in enumerate(answers) if i % 10)


@pytest.mark.parametrize(
    ("content", "code", "field"),
    [
        ("{", 422, "body"),
        ('{"applications": [{"case": {}}]}', 422, "applications.0.id"),
        ('{"applications": [{"id": 1e3, "case": {}}]}', 422, "applications.0.id"),
        ('{"applications": [{"id": "x", "case": {}}]}', 422, "'score'"),
        ('{"applications": [{"id": "x", "case": {"score": NaN}}]}', 422, "case.score"),
        ('{"applications": [{"id": "x", "case": {"score": 1, "income": 1, "region": "\\ud800"}}]}', 422, "region"),
        (" " * (messages.MAX_BYTES + 1), 413, '{"detail":"Content Too Large'),
        ('{"applications": [], "at": 20241226}', 422, "write a date as"),
        ('{"applications": [], "at": "20241226"}', 422, "write a date as"),
    ],
    ids=range(9),
)
def test_bad_input_names_its_field(client, content, code, field):
    answer = client.post("/decisions", content=content, headers={"Content-Type": "application/json"})
    assert (answer.status_code, field in answer.text) == (code, True)


def test_a_body_that_does_not_say_its_length_is_limited_too(client):
    pieces = (b" " * (messages.MAX_BYTES // 4) for _ in range(5))
    answer = client.post("/decisions", content=pieces, headers={"Content-Type": "application/json"})
    assert (answer.status_code, answer.json()["detail"][:17]) == (413, "Content Too Large")


@pytest.mark.parametrize("headers", [{"Host": "example.test"}, {"Origin": "http://example.test"}, {"Origin": "null"}])
def test_a_web_page_cannot_get_in(client, headers):
    assert apply(client, "w", CASES[0], **headers).status_code == 403


def test_other_addresses_need_a_token(monkeypatch, tmp_path):
    monkeypatch.delenv("ONESIDED_TOKEN", raising=False)
    with pytest.raises(InputError, match="ONESIDED_TOKEN"):
        server.serve(str(tmp_path / "none.db"), "example.test", 0)


@pytest.mark.slow
def test_a_token_is_checked_and_sigterm_finishes_what_was_taken_on(tmp_path):
    def send(i):
        if i == 60:
            process.send_signal(signal.SIGTERM)
        with contextlib.suppress(httpx.TransportError):
            return apply(client, i, CASES[i], Authorization=f"Bearer {TOKEN}").json()["decisions"][0]["id"]

    with serving(tmp_path / "desk.db", TOKEN) as (client, process), ThreadPoolExecutor(8) as pool:
        assert [client.get(route).status_code for route in ("/status", "/health")] == [401, 200]
        answered = {str(id) for id in pool.map(send, range(200)) if id is not None}
        process.wait(30)
    with Desk.open(tmp_path / "desk.db") as desk:
        assert set(desk.to_frame()["id"]) == answered
    assert len(answered) > 50


def test_the_queue_has_a_limit_and_a_job_outlives_its_client():
    async def scene():
        busy, done = writer.Writer(None), []
        waiting = [busy.submit(done.append) for _ in range(writer.MAX_WAITING)]
        with pytest.raises(asyncio.QueueFull):
            busy.submit(print)
        waiting[0].cancel()
        await busy.finish()
        assert len(done) == writer.MAX_WAITING
        assert all(each.done() for each in waiting)

    asyncio.run(scene())


def test_the_writer_waits_for_as_many_as_came_together_last_time(monkeypatch):
    monkeypatch.setattr(writer, "_LINGER_SECONDS", 600)
    monkeypatch.setattr(writer.Writer, "_decide_together", lambda _, requests: [len(requests)] * len(requests))

    async def scene():
        busy, request = writer.Writer(None), writer.Applications([{}], [1])
        assert [await busy.submit(request) for _ in range(2)] == [1, 1]
        assert await asyncio.gather(busy.submit(request), busy.submit(request)) == [2, 2]
        first = busy.submit(request)
        await asyncio.sleep(0.2)
        assert not first.done()
        await busy.finish()
        assert first.result() == 1

    asyncio.run(scene())
