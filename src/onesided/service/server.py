"""Running the service."""

import gc
import os
import socket
import sys
from collections.abc import Callable

import uvicorn

from onesided.desk import Desk
from onesided.service.access import is_loopback
from onesided.service.app import application
from onesided.service.writer import MAX_WAITING
from onesided.utils.errors import InputError

_MIN_TOKEN_LENGTH = 16


def serve(open_desk: Callable[[], Desk], host: str, port: int) -> None:
    """Serve a desk until SIGTERM or Ctrl-C, then finish the requests already accepted."""
    token = os.environ.get("ONESIDED_TOKEN", "").strip() or None
    if (token and len(token) < _MIN_TOKEN_LENGTH) or not (token or is_loopback(host)):
        raise InputError(
            f"To listen on {host}, put a token of {_MIN_TOKEN_LENGTH} characters or more in ONESIDED_TOKEN."
        )
    app = application(open_desk(), token, learn_aside=True)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    print(
        f"Serving on http://{host}:{listener.getsockname()[1]}, with its description at /docs",
        file=sys.stderr,
        flush=True,
    )
    settings = uvicorn.Config(
        app,
        access_log=False,
        log_level="warning",
        proxy_headers=False,
        server_header=False,
        limit_concurrency=4 * MAX_WAITING,
    )
    gc.freeze()  # Else each full collection walks all the libraries' objects, while every request waits.
    uvicorn.Server(settings).run([listener])
