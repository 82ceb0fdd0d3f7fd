"""Real databases in which the exported queries run, and an independent evaluator of PMML."""

import json
import shutil
import sqlite3
import warnings
from contextlib import closing

import duckdb
import polars as pl
import pytest

TYPES = {
    pl.Float64: "DOUBLE PRECISION",
    pl.Float32: "REAL",
    pl.Int64: "BIGINT",
    pl.Int32: "INTEGER",
    pl.String: "TEXT",
    pl.Null: "TEXT",
    pl.Boolean: "BOOLEAN",
    pl.Date: "DATE",
    pl.Datetime: "TIMESTAMP",
}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class Database:
    table = 'new "cases"'

    def __init__(self, dialect, connection):
        self.dialect = dialect
        self.cursor = connection.cursor()

    def load(self, cases, types=None):
        """Put cases into the table, after a column `n` that numbers them. `types` overrides those of some columns."""
        cases = cases.with_row_index("n").cast({"n": pl.Int64})
        types = {name: TYPES[kind.base_type()] for name, kind in cases.schema.items()} | (types or {})
        columns = ", ".join(f"{quoted(name)} {kind}" for name, kind in types.items())
        self.cursor.execute(f"DROP TABLE IF EXISTS {quoted(self.table)}")
        self.cursor.execute(f"CREATE TABLE {quoted(self.table)} ({columns})")
        mark = "%s" if self.dialect == "postgresql" else "?"
        row = "(" + ", ".join([mark] * cases.width) + ")"
        for part in cases.cast({pl.Date: pl.String, pl.Datetime: pl.String}).iter_slices(100):
            cells = [cell for case in part.rows() for cell in case]
            self.cursor.execute(f"INSERT INTO {quoted(self.table)} VALUES {', '.join([row] * len(part))}", cells)

    def select(self, query):
        self.cursor.execute(query)
        names = [each[0] for each in self.cursor.description]
        return pl.DataFrame(self.cursor.fetchall(), names, orient="row", infer_schema_length=None).sort("n")

    def results(self, policy, cases, types=None, **options):
        """What a policy's query makes of some cases."""
        self.load(cases, types)
        return self.select(policy.to_sql(self.dialect, table=self.table, **options))


@pytest.fixture(params=["sqlite", "duckdb", "postgresql"])
def database(request):
    if request.param == "postgresql":
        import psycopg

        connection = psycopg.connect(request.getfixturevalue("postgres"))
    elif request.param == "duckdb":
        connection = duckdb.connect(":memory:")
    else:
        connection = sqlite3.connect(":memory:")
        connection.setlimit(sqlite3.SQLITE_LIMIT_FUNCTION_ARG, 127)  # As in the oldest release that the manual names.
    with closing(connection):
        yield Database(request.param, connection)


@pytest.fixture(scope="session")
def evaluate_pmml():
    """A function that gives the results of a PMML document for a frame of cases. NaN becomes None."""
    if not shutil.which("java"):
        pytest.skip("needs Java, for pypmml")
    from pypmml import Model, PMMLContext

    def evaluate(document, cases):
        model = Model.fromString(document)
        request = json.dumps({"columns": cases.columns, "data": cases.rows()})
        reply = json.loads(model.predict(request))
        return pl.DataFrame(reply["data"], reply["columns"], orient="row", infer_schema_length=None).fill_nan(None)

    with warnings.catch_warnings(action="ignore", category=ResourceWarning):  # Py4J never waits for its Java process.
        PMMLContext.getOrCreate()
    yield evaluate
    Model.close()
