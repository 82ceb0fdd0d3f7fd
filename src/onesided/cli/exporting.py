"""The command that writes a model version for another system to run."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from onesided.cli.desks import DeskArgument, open_desk, show_csv
from onesided.cli.help import Command
from onesided.utils.errors import InputError

app = typer.Typer()

_FILE = "A name that ends in .pmml gets PMML, and any other gets SQL. By default, the SQL is printed."
_TEST_CASES = "Also write made-up cases with their right answers, to this new .csv or .parquet file."


@app.command(cls=Command)
def export_model(
    desk: DeskArgument,
    file: Annotated[str | None, typer.Argument(metavar="[FILE]", help=_FILE)] = None,
    dialect: Annotated[str, typer.Option(metavar="NAME", help="postgresql, sqlite or duckdb.")] = "postgresql",
    table: Annotated[str, typer.Option(metavar="NAME", help="The table or view with the cases.")] = "applications",
    version: Annotated[int | None, typer.Option(metavar="N", help="By default, the active version.")] = None,
    test_cases: Annotated[str | None, typer.Option(metavar="FILE", help=_TEST_CASES)] = None,
) -> None:
    """Write a model version and the rules as one SQL query, or a points scorecard as PMML. Neither explores."""
    from onesided.desk.desk import session_of
    from onesided.io.writing import to_bytes
    from onesided.utils.files import whole_file

    if test_cases is not None and not test_cases.lower().endswith((".csv", ".parquet")):
        raise InputError(f"The name after --test-cases must end in .csv or .parquet, unlike {test_cases!r}.")
    if file and test_cases and Path(file).resolve() == Path(test_cases).resolve():
        raise InputError(f"The export and its test cases cannot both be written to {file}.")
    export = "pmml" if file and file.lower().endswith(".pmml") else "sql"
    with open_desk(desk, None) as opened:
        active = session_of(opened).current().view.version
        if version is None and active:  # The two files must agree, even if another version takes over meanwhile.
            version = active.number
        model = opened.to_pmml(version=version) if export == "pmml" else opened.to_sql(dialect, table, version=version)
        contents = {} if file is None else {file: model.encode()}
        if test_cases is not None:
            contents[test_cases] = to_bytes(opened.to_test_cases(export, version=version), test_cases)

    with ExitStack() as drafts:  # If either name is taken, neither file is written.
        for name, content in contents.items():
            draft = drafts.enter_context(whole_file(name, like=session_of(opened).database.access))
            draft.write_bytes(content)
    if file is None:
        show_csv(model)
