"""The trainer that runs beside a service, so that no decision waits for a fit or a snapshot.

While it lives, the service renews a lease in the ledger's head. Every process that sees the lease leaves the slow
learning to the trainer. If the lease runs out, they all learn within their own calls again.
"""

import multiprocessing
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from onesided.desk import learning
from onesided.desk.ledger.database import Database
from onesided.desk.ledger.schema import HEAD
from onesided.desk.session import Session
from onesided.policies import BUILT_IN
from onesided.utils.errors import InputError, Notice, StorageError, printable

_LEASE_SECONDS, _RENEWAL_SECONDS, _PAUSE_SECONDS, _PAUSE_AFTER_FAULT = 30, 10, 0.25, 30
_REST_AFTER_SNAPSHOT = 30
"""The next snapshot waits this many times as long as the last one took."""


class BackgroundTrainer:
    """Runs from `with` to its end: in a process of its own or, if it needs the user's code, in a thread."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._stop = threading.Event()
        self._keeper = threading.Thread(target=self._keep, daemon=True)
        self._worker: Any = None

    def __enter__(self) -> None:
        self._start_worker()
        self._lease(time.time() + _LEASE_SECONDS)
        self._keeper.start()

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._keeper.join()
        if not isinstance(self._worker, threading.Thread):
            self._worker.kill()  # It writes only in transactions, so nothing is left half done.
            self._worker.join()
        with suppress(InputError, StorageError):
            self._lease(0)

    def _start_worker(self) -> None:
        session = self._session
        policy = self._session.current().policy
        if session.model is None and type(policy) in BUILT_IN.values():
            context = multiprocessing.get_context("spawn")
            self._worker = context.Process(target=_work_for_parent, args=(session.database.address,), daemon=True)
        else:
            own = Session(Database(session.database.address), session.model)
            own.handed_over = session.handed_over
            self._worker = threading.Thread(target=work, args=(own, self._stop.wait), daemon=True)
        self._worker.start()

    def _keep(self) -> None:
        while not self._stop.wait(_RENEWAL_SECONDS):
            with suppress(InputError, StorageError):  # The requests report a database that is down.
                if not self._worker.is_alive():
                    print("The trainer has stopped, and is started again.", file=sys.stderr)
                    self._start_worker()
                self._lease(time.time() + _LEASE_SECONDS)

    def _lease(self, until: float) -> None:
        with self._session.database.writing() as connection:
            connection.execute(HEAD.update(), {"trainer_until": until})


def work(session: Session, should_stop: Callable[[float], bool]) -> None:
    """Learn, thin and write snapshots as they fall due. `should_stop` waits some seconds, and says whether to end."""
    seen = ""
    pause = 0.0
    next_snapshot = 0.0
    while not should_stop(pause):
        pause = _PAUSE_SECONDS
        try:
            digest = session.head().digest
            if digest != seen:
                learning.learn_what_is_due(session)
                session.thin()
                seen = digest
            started = time.monotonic()
            if started > next_snapshot:
                session.snapshot()
                next_snapshot = started + _REST_AFTER_SNAPSHOT * (time.monotonic() - started)
        except Exception as error:  # A user's model may raise anything, and the active version goes on deciding.
            print(f"The trainer failed, and will try again: {printable(str(error))}", file=sys.stderr)
            pause = _PAUSE_AFTER_FAULT
    session.database.close()


def _work_for_parent(address: str) -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None

    def parent_has_ended(seconds: float) -> bool:
        parent.join(seconds)
        return not parent.is_alive()

    if hasattr(os, "nice"):
        os.nice(10)
    warnings.simplefilter("default", Notice)
    warnings.showwarning = lambda message, *_, **__: print(f"Notice: {printable(str(message))}", file=sys.stderr)
    with suppress(KeyboardInterrupt):
        work(Session(Database(address)), parent_has_ended)
