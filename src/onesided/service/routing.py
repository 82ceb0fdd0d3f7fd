"""A route for the calls that come most often."""

from collections.abc import Callable, Coroutine
from inspect import signature
from typing import Any, cast

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect


class BodyOnlyRoute(APIRoute):
    """A route whose function takes only a `body`, and returns a `Response`.

    A sound request goes straight to that function, which spares a third of FastAPI's time. Any other takes FastAPI's
    usual way, and so gets its usual refusal.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        usual = super().get_route_handler()
        model = signature(self.endpoint).parameters["body"].annotation

        async def handle(request: Request) -> Response:
            if request.headers.get("content-type") != "application/json":
                return await usual(request)
            try:
                body = model.model_validate(await request.json())
            except (ValueError, RecursionError, ClientDisconnect):
                return await usual(request)
            return cast(Response, await self.endpoint(body))

        return handle
