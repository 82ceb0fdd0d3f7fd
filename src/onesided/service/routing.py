"""A quicker way into the route that decides. FastAPI's own takes longer than the decision does."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute


class DirectRoute(APIRoute):
    """Hands a valid JSON body straight to an endpoint that takes nothing else. FastAPI gets any other request."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        usual = super().get_route_handler()
        model = self.endpoint.__annotations__["body"]

        async def handle(request: Request) -> Response:
            if request.headers.get("content-type") != "application/json":
                return await usual(request)
            try:
                body = model.model_validate(await request.json())
            except (ValueError, RecursionError):
                return await usual(request)
            response: Response = await self.endpoint(body)
            return response

        return handle
