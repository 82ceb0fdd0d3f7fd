"""The connection to SQLite or PostgreSQL: transactions, the write lock, and the schema's version."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import locket
import sqlalchemy as sa

from onesided.utils.errors import InputError, StorageError
from onesided.utils.extras import require
from onesided.utils.files import Access, share_access

REVISIONS = ("1", "2", "3")
"""The revisions in migrations/versions, oldest first."""

_BUSY_TIMEOUT_SECONDS = 600
_DAMAGED = ("SQLITE_NOTADB", "SQLITE_CORRUPT", "SQLITE_CORRUPT_INDEX")
_LOCK = 0x6F6E6573
"""With the schema, this names a desk's advisory lock in PostgreSQL. Version 1 of the format locked on it alone."""
_LIMITS = {
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "30000",
}
"""A dead connection is given up within half a minute. The address may set each of these otherwise."""
_EXACT_FLOATS = "set_config('extra_float_digits', '3', true)"


class Database:
    """A desk's database. `name` is its address without the password; `path` is the SQLite file, or None."""

    def __init__(self, address: str | os.PathLike[str]) -> None:
        address = os.fspath(address)
        self.path = None
        self.address = address
        self._process = os.getpid()
        self._secrets: list[str] = []
        self._file: os.stat_result | None = None
        if "://" not in address:
            self.name = address
            self.path = Path(address).resolve()
            self._engine = sa.create_engine(
                "sqlite://", creator=self._sqlite, poolclass=sa.QueuePool, max_overflow=-1, hide_parameters=True
            )
            return
        try:
            url = sa.make_url(address)
        except (sa.exc.ArgumentError, ValueError):
            url = None
        if url is None or url.get_backend_name() not in ("postgres", "postgresql") or "@" in (url.host or ""):
            raise InputError(
                "A desk's address is a file's name, or postgresql://user:password@host/database. In a password, "
                "write @ as %40 and / as %2F."
            )
        require("psycopg", "postgres", "A desk on PostgreSQL")
        self._secrets = [str(secret) for secret in (url.password, url.query.get("password")) if secret]
        self.name = url.set(query={}).render_as_string(hide_password=True)
        url = url.set(drivername="postgresql+psycopg", query={**_LIMITS, **url.query, "client_encoding": "utf8"})
        # At a stricter level, which may be a server's default, a writer would miss commits made while it waited.
        # PgBouncer may give each transaction another session, so nothing is prepared or set for one.
        self._engine = sa.create_engine(
            url,
            isolation_level="READ COMMITTED",
            pool_pre_ping=True,
            hide_parameters=True,
            connect_args={"prepare_threshold": None},
        )

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """A transaction that sees the ledger as of one moment."""
        with self._translate_errors(), self._engine.connect() as connection:
            connection.exec_driver_sql(
                "BEGIN" if self.path else f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT {_EXACT_FLOATS}"
            )
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """A transaction that holds the one write lock from its start, and is on disk once the block ends."""
        with self._translate_errors(), self._writer_lock(), self._engine.begin() as connection:
            lock = f"SELECT pg_advisory_xact_lock({_LOCK}, hashtext(current_schema())), {_EXACT_FLOATS}, "
            lock += "set_config('synchronous_commit', 'on', true)"
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.path else lock)
            yield connection

    @property
    def access(self) -> Access:
        """Who may read a file that is written from this desk. A database server's rights cannot be copied to a file."""
        return self.path or "owner"

    def version(self, connection: sa.Connection) -> str | None:
        """Return the schema's version, or None if the database holds no desk."""
        if not {"alembic_version", "head"} <= set(sa.inspect(connection).get_table_names()):
            return None
        version = str(connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar())
        if version not in REVISIONS:
            raise InputError(
                f"{self.name} has format version {version}, and this release reads up to {REVISIONS[-1]}. "
                "Upgrade onesided to open it."
            )
        return version

    def migrate(self, connection: sa.Connection) -> None:
        from alembic import command, config  # Slow to import, and seldom needed.

        if not self.path:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_LOCK})")
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", "onesided.desk:migrations")
        command.upgrade(settings, REVISIONS[-1])

    def backup(self, target: Path) -> None:
        """Copy the file with SQLite's backup API, which gives a consistent copy even while others write."""
        with self._translate_errors(), closing(self._sqlite()) as source, closing(sqlite3.connect(target)) as copy:
            source.backup(copy)

    def require_unicode(self, connection: sa.Connection) -> None:
        """Refuse a database that could not hold every name. SQL_ASCII can, since it keeps bytes as they come."""
        encoding = "UTF8" if self.path else connection.exec_driver_sql("SHOW server_encoding").scalar()
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise InputError(f"{self.name} is encoded in {encoding}. A desk needs a database with ENCODING 'UTF8'.")

    def purge(self) -> None:
        """Rewrite a SQLite file and empty its log, so that nothing deleted lingers in either."""
        if self.path:
            with self._translate_errors(), self._writer_lock(), closing(self._sqlite()) as connection:
                connection.execute("VACUUM")
                if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                    raise StorageError(
                        f"A reader keeps erased cells in {self.name}-wal. Erase again once it has ended."
                    )

    def close(self) -> None:
        self._engine.dispose()

    def _sqlite(self) -> sqlite3.Connection:
        assert self.path is not None
        address = f"{self.path.as_uri()}?mode=rw"  # Never creates a file.
        connection = sqlite3.connect(
            address, _BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        for pragma in ("synchronous=FULL", "fullfsync=ON"):
            connection.execute(f"PRAGMA {pragma}")
        return connection

    def use_write_ahead_log(self) -> None:
        """Switch the file to WAL mode for good, so that readers and the writer do not wait for each other."""
        with self._translate_errors(), closing(self._sqlite()) as connection:
            connection.execute("PRAGMA journal_mode=WAL")

    @contextmanager
    def _writer_lock(self) -> Iterator[None]:
        """Queue the writers of a file. SQLite's own lock is unfair, so one writer could starve another."""
        with ExitStack() as stack:
            if self.path:
                with suppress(FileExistsError), (lock := Path(f"{self.path}-lock")).open("x"):
                    share_access(self.path, lock)
                with suppress(PermissionError):  # It is another user's. SQLite's own lock is still safe.
                    stack.enter_context(locket.lock_file(str(lock)))
            yield

    def _check_file(self) -> None:
        """Raise if the file was moved or replaced: an open connection would go on writing to the old one."""
        if self.path and self._file is None:
            self._file = self.path.stat()
        elif self.path and self._file and not (self.path.exists() and os.path.samestat(self.path.stat(), self._file)):
            raise StorageError(f"The desk {self.name} was moved or replaced while it was open. Open it anew.")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            if self._process != os.getpid():  # A forked process must not use its parent's connections.
                self._process = os.getpid()
                self._engine.dispose(close=False)
            self._check_file()
            yield
        except sa.exc.TimeoutError:
            raise StorageError(f"All connections to the desk {self.name} are in use. Repeat the call.") from None
        except (sa.exc.DBAPIError, sqlite3.Error, OSError) as error:
            original: Any = getattr(error, "orig", error)
            cause = (getattr(original, "strerror", None) or str(original)).strip().partition("\n")[0]
            for secret in self._secrets:
                cause = cause.replace(secret, "***")
            if self.path and not os.access(self.path.parent, os.W_OK):
                cause += ". Its folder is read-only, and SQLite writes beside the file even to read it. Use a copy"
            if getattr(original, "sqlstate", "") == "22P05":
                raise InputError(f"{self.name} cannot hold this text, since it is not in UTF8: {cause}.") from None
            if getattr(original, "sqlite_errorname", "") in _DAMAGED or cause.startswith("Could not decode"):
                advice = "If it was one, move it aside with its -wal and -shm files, and restore a backup."
                raise InputError(f"{self.name} is not a desk, or it is damaged ({cause}). {advice}") from None
            raise StorageError(
                f"The desk {self.name} could not be reached or written: {cause}. Nothing is half recorded. Repeat the "
                "call with the same ids once that is mended."
            ) from None
