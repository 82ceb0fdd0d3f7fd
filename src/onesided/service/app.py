"""The HTTP routes."""

import asyncio
import json
import time
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import Any

import prometheus_client as prometheus
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

import onesided
from onesided.desk import Desk, calls, clock, overview, records
from onesided.desk.background import BackgroundTrainer
from onesided.desk.desk import session_of
from onesided.desk.records import Records
from onesided.engine.outcomes import Report
from onesided.service import messages
from onesided.service.access import Access, BodyLimit
from onesided.service.routing import BodyOnlyRoute
from onesided.service.writer import Applications, Writer
from onesided.training.health.feed import FeedHealth
from onesided.training.health.waves import Wave
from onesided.utils.errors import InputError, StorageError, printable

_PROBLEMS: dict[int | str, dict[str, Any]] = {
    code: {"model": messages.Problem} for code in (400, 401, 403, 404, 413, 422, 503)
}
_HEALTH = {
    "silent_days": "Days since outcomes were last reported; NaN if open cases do not age",
    "stalled": "1 if outcomes are overdue",
    "recent_bad": "Bad outcomes among the latest reports",
    "expected_bad": "Bad outcomes that were expected among those",
    "too_few_bad": "1 if far fewer bad outcomes came than were expected",
}


def application(desk: Desk, token: str | None, *, learn_aside: bool = False) -> FastAPI:
    """Build the FastAPI application for a desk, which it closes at the end. `learn_aside` runs the trainer with it."""
    with session_of(desk).reading() as (_, replica):
        store = replica.view.store
        decision_request, record_request = messages.requests_for(store.schema)
        if store.schema:  # Load the compiled code now, so that the first request does not wait for it.
            with warnings.catch_warnings(action="ignore"), suppress(InputError):
                replica.policy.explain(store.sample.cases(store.schema).without_prior()[:32])
    writer = Writer(desk)
    registry = prometheus.CollectorRegistry()
    seconds = prometheus.Histogram("onesided_request_seconds", "Waiting and working", ["route"], registry=registry)
    answers = prometheus.Counter("onesided_decisions", "Decisions given, repeats too", ["accept"], registry=registry)
    answered = {accept: answers.labels(str(accept).lower()) for accept in (False, True)}
    left = prometheus.Gauge("onesided_budget_left", "NaN with no budget", registry=registry)
    too_many = prometheus.Gauge(
        "onesided_reports_too_many_bad", "Segments in a wave of bad outcomes", registry=registry
    )
    excess = prometheus.Gauge("onesided_excess_bad", "Bad outcomes beyond the usual", ["segment"], registry=registry)
    gauges = {
        name: prometheus.Gauge(f"onesided_reports_{name}", meaning, registry=registry)
        for name, meaning in _HEALTH.items()
    }
    prometheus.Gauge("onesided_waiting", "Requests in the queue", registry=registry).set_function(
        lambda: writer.waiting
    )

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with BackgroundTrainer(session_of(desk)) if learn_aside else nullcontext():
            yield
            await writer.finish()
        desk.close()

    async def submit(route: str, work: Applications | Callable[[Desk], Any]) -> Any:
        started = time.perf_counter()
        answer = await writer.submit(work)
        seconds.labels(route).observe(time.perf_counter() - started)
        return answer

    app = FastAPI(
        title="onesided", version=onesided.__version__, lifespan=lifespan, responses=_PROBLEMS, redoc_url=None
    )
    app.add_middleware(BodyLimit)
    app.add_middleware(Access, token=token)
    for kind, code in ((InputError, 422), (RequestValidationError, 422), (StorageError, 503), (asyncio.QueueFull, 503)):
        app.add_exception_handler(kind, _error_handler(code))

    async def decide(body: decision_request) -> Response:  # type: ignore[valid-type]
        """Decide, and record the decisions. An id that comes again gets its recorded decision."""
        sent: Any = body
        cases = [one.case for one in sent.applications]
        ids = [one.id for one in sent.applications]
        decisions = await submit("decisions", Applications(cases, ids, sent.at, sent.shadow))
        for decision in decisions:
            answered[decision["accept"]].inc()
        return JSONResponse({"decisions": decisions, "shadow": sent.shadow})

    app.router.add_api_route(
        "/decisions",
        decide,
        methods=["POST"],
        response_model=messages.DecisionResponse,
        route_class_override=BodyOnlyRoute,
    )

    @app.post("/records")
    async def record(body: record_request) -> messages.Taken:  # type: ignore[valid-type]
        """Take in decisions that were made elsewhere, and overrides. Ids that the desk has seen need no case."""
        sent: Any = body

        def each(name: str) -> list[Any]:
            return [getattr(one, name) for one in sent.records]

        cases = each("case")
        if None in cases and any(cases):
            raise InputError("records: give a case with every record, or with none.")
        made = Records(
            cases=None if None in cases else cases,
            accept=each("accept"),
            ids=each("id"),
            at=sent.at,
            p_accept=each("p_accept"),
            correct=sent.correct,
            amount=each("amount"),
            by=each("by"),
            reason=each("reason"),
        )
        return messages.Taken(new=await submit("records", lambda desk: session_of(desk).write(records.record, made)[1]))

    @app.post("/outcomes")
    async def observe(body: messages.OutcomeRequest) -> messages.Taken:
        """Report outcomes of accepted cases. A repeat is ignored, and a conflict needs `correct`."""
        ids, good, profit = ([getattr(one, name) for one in body.outcomes] for name in ("id", "good", "profit"))
        now = clock.now()
        at = [one.at or body.as_of or now for one in body.outcomes] or None
        report = calls.read(Report(ids, good, profit, body.correct, at, body.as_of))
        new = await submit("outcomes", lambda desk: session_of(desk).write(calls.observe, report))
        return messages.Taken(new=new)

    @app.post("/signals")
    async def signal(body: messages.SignalRequest) -> messages.Taken:
        """Report early signals on open cases. They are no outcomes, and a repeat is ignored."""
        ids = [one.id for one in body.signals]
        names = {name: None for one in body.signals for name in one.signal}
        cells = [names | one.signal for one in body.signals]
        return messages.Taken(new=await submit("signals", lambda desk: desk.signal(ids, cells, at=body.at)))

    @app.post("/withdrawals")
    async def withdraw(body: messages.WithdrawalRequest) -> messages.Taken:
        """Close accepted cases that were never taken up."""
        return messages.Taken(new=await submit("withdrawals", lambda desk: desk.withdraw(body.ids, at=body.at)))

    @app.get("/decisions/{id:path}")
    def explain_decision(id: str) -> dict[str, Any]:
        """One case's decisions, reasons and reports."""
        try:
            return desk.explain_decision(id)
        except InputError as error:
            raise HTTPException(404, printable(str(error))) from None

    @app.get("/status")
    def status() -> dict[str, Any]:
        """As `onesided status --json`."""
        return desk.status()

    @app.get("/versions")
    def versions() -> list[dict[str, Any]]:
        """As `onesided versions --json`. No route can train or promote one."""
        return list(json.loads(desk.versions().write_json()))

    @app.get("/referrals")
    def referrals() -> list[dict[str, Any]]:
        """The cases that wait for an underwriter, oldest first. `POST /records` closes one."""
        return [row | {"case": json.loads(row["case"])} for row in json.loads(desk.referrals().write_json())]

    @app.get("/health")
    def health() -> dict[str, str]:
        """Whether the database answers. It needs no token."""
        session_of(desk).head()
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response)
    def metrics() -> Response:
        """For Prometheus."""
        money, reports, waves = _gauges(desk)
        left.set(float("nan") if money is None else money)
        for name, gauge in gauges.items():
            gauge.set(getattr(reports, name, float("nan")))
        too_many.set(len(waves))
        excess.clear()
        for wave in waves:
            excess.labels(segment=wave.segment or "everyone").set(wave.bad - wave.expected)
        return Response(prometheus.generate_latest(registry), media_type=prometheus.CONTENT_TYPE_LATEST)

    return app


def _gauges(desk: Desk) -> tuple[float | None, FeedHealth | None, list[Wave]]:
    with session_of(desk).reading() as (_, replica):
        return overview.budget_left(replica.view), *overview.health_of_reports(replica)


def _error_handler(code: int) -> Callable[[Request, Exception], Awaitable[Response]]:
    async def refuse(request: Request, error: Exception) -> Response:
        detail = "Too many requests are waiting." if isinstance(error, asyncio.QueueFull) else ""
        if isinstance(error, RequestValidationError):
            detail = " ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in error.errors()[:5])
            detail += " Send Content-Type: application/json." * ("json" not in request.headers.get("content-type", ""))
        return JSONResponse(
            {"detail": printable(detail or str(error))}, code, {"Retry-After": "1"} if code == 503 else None
        )

    return refuse
