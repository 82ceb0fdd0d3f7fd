import os
import uuid
from pathlib import Path

import pytest

# Tests run side by side, and OpenMP's threads spin while they wait for a core.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def data():
    """The folder of real tables."""
    folder = os.environ.get("ONESIDED_DATA")
    if not folder:
        pytest.skip("needs real tables: set ONESIDED_DATA (see docs/benchmarks.md)")
    return Path(folder)


@pytest.fixture(params=["sqlite", "postgresql"])
def address(request, tmp_path):
    """Where a new desk can be made. On PostgreSQL, that is a schema of its own."""
    return str(tmp_path / "desk.db") if request.param == "sqlite" else request.getfixturevalue("postgres")


@pytest.fixture
def postgres():
    """The address of an empty schema."""
    server = os.environ.get("ONESIDED_POSTGRES")
    if not server:
        pytest.skip("needs a PostgreSQL server: set ONESIDED_POSTGRES (see CONTRIBUTING.md)")
    import psycopg

    name = f"desk_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {name}")
        yield f"{server}?options=-csearch_path%3D{name}&application_name={name}"
        connection.execute(f"DROP SCHEMA {name} CASCADE")
