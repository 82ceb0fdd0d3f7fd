"""PostgreSQL as it is really run: behind a pooler, with odd settings, with many desks, and from forked workers."""

import os
import subprocess
import sys
import uuid

import pytest
import sqlalchemy as sa
from helpers import loans, stream

from onesided import Desk, FastPLOT, InputError, StorageError
from onesided.desk.desk import session_of

psycopg = pytest.importorskip("psycopg")
pytestmark = pytest.mark.filterwarnings("ignore::onesided.Notice")
CASES, GOOD = loans(120)


@pytest.fixture
def database():
    """Makes a database with the given settings, and returns its address."""
    if not (server := os.environ.get("ONESIDED_POSTGRES")):
        pytest.skip("needs a PostgreSQL server: set ONESIDED_POSTGRES (see CONTRIBUTING.md)")
    name = f"desk_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:

        def make(encoding="UTF8", through=server, setting=None):
            connection.execute(f"CREATE DATABASE {name} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
            if setting:
                connection.execute(f"ALTER DATABASE {name} SET {setting}")
            return sa.make_url(through).set(database=name).render_as_string(hide_password=False)

        yield make
        connection.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


def works(address):
    with Desk.create(address, FastPLOT()) as first, Desk.open(address) as second:
        for start in range(0, 120, 10):
            stream((first, second)[start % 20 // 10], CASES[start : start + 10], GOOD[start : start + 10])
        first.record(CASES[0], True, ids="Zoë 李")
        return second.observe("Zoë 李", True) == 1 and second.verify() == []


def test_behind_pgbouncer_in_transaction_mode(database):
    if not (pooler := os.environ.get("ONESIDED_PGBOUNCER")):
        pytest.skip("needs PgBouncer: set ONESIDED_PGBOUNCER (see CONTRIBUTING.md)")
    assert works(database(through=pooler))


def test_with_rounded_floats_and_no_encoding(database):
    assert works(database("SQL_ASCII", setting="extra_float_digits = 0"))


def test_a_database_that_cannot_hold_every_name_is_refused(database):
    with pytest.raises(InputError, match="encoded in LATIN1"):
        Desk.create(database("LATIN1"), FastPLOT())


def test_desks_in_two_schemas_do_not_wait_for_each_other(database):
    with psycopg.connect(address := database(), autocommit=True) as connection:
        connection.execute("CREATE SCHEMA a; CREATE SCHEMA b")
    addresses = (f"{address}?options=-csearch_path%3D{name}%20-clock_timeout%3D5000" for name in "ab")
    with (
        Desk.create(next(addresses), FastPLOT()) as a,
        Desk.create(next(addresses), FastPLOT()) as b,
        session_of(a).database.writing(),
    ):
        assert len(b.decide(CASES)) == 120


def test_a_full_pool_is_a_storage_error(database):
    with Desk.create(database(), FastPLOT()) as desk:
        engine = session_of(desk).database._engine
        engine.pool._timeout, held = 0.01, [engine.connect() for _ in range(15)]
        with pytest.raises(StorageError, match="connections"):
            desk.status()
        for connection in held:
            connection.close()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_worker_has_its_own_connection(database):
    script = """
import os, sys, onesided
from onesided.desk.desk import session_of
def backend():
    with session_of(desk).database.reading() as connection:
        return connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()
desk = onesided.Desk.create(sys.argv[1], onesided.FastPLOT())
parents = backend()
if not os.fork():
    os._exit(backend() == parents)
sys.exit(os.wait()[1] != 0 or backend() != parents)
"""
    assert subprocess.run([sys.executable, "-c", script, database()], check=False, timeout=120).returncode == 0
