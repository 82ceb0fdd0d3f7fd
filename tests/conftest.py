import os
import sys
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


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in the test's own folder, checks its exit status, and returns what it printed."""
    from onesided.cli import main

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["onesided", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        printed = capsys.readouterr()
        assert exit.value.code == code, printed.err
        return printed

    monkeypatch.chdir(tmp_path)
    return run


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
