"""Access control for HTTP requests."""

import hmac
import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from onesided.service.messages import MAX_BYTES

_TOO_LARGE = f"Content Too Large: send at most {MAX_BYTES // 2**20} MB in a request."


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class Access:
    """Middleware that requires the token, except at /health. With no token, it keeps out other sites' web pages."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._expected = token and f"Bearer {token}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Headers(scope=scope), scope["path"]) if scope["type"] == "http" else None
        if not refusal and scope.get("method") == "POST" and scope["query_string"]:
            # Ignoring ?shadow=true would make a real decision.
            refusal = JSONResponse({"detail": "Options go into the body, and not into the query."}, 422)
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, headers: Headers, path: str) -> JSONResponse | None:
        if self._expected:
            if path == "/health" or hmac.compare_digest(
                headers.get("authorization", "").encode("latin-1"), self._expected
            ):
                return None
            return JSONResponse(
                {"detail": "Send Authorization: Bearer and the token."}, 401, {"WWW-Authenticate": "Bearer"}
            )
        if _is_from_here(headers.get("host", ""), headers.get("origin")):
            return None
        return JSONResponse({"detail": "Without a token, Host and Origin must be this machine's."}, 403)


@lru_cache(maxsize=16)
def _is_from_here(host: str, origin: str | None) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname) and origin in (None, f"http://{host}")
    except ValueError:
        return False


class BodyLimit:
    """Middleware that stops reading a body at `MAX_BYTES`, and refuses the request."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        declared, size = Headers(scope=scope).get("content-length", "") if scope["type"] == "http" else "", 0

        async def limited() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > MAX_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        if declared.isdecimal() and float(declared) > MAX_BYTES:
            await JSONResponse({"detail": _TOO_LARGE}, 413)(scope, receive, send)
        else:
            await self._app(scope, limited, send)
