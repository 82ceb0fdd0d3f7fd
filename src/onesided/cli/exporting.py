"""The command that writes a model version for another system to run."""

from typing import Annotated

import typer

from onesided.cli.desks import DeskArgument, open_desk, show_csv
from onesided.cli.help import Command

app = typer.Typer()


@app.command(cls=Command)
def export_model(
    desk: DeskArgument,
    file: Annotated[str | None, typer.Argument(metavar="[FILE]", help="By default, the query is printed.")] = None,
    dialect: Annotated[str, typer.Option(metavar="NAME", help="postgresql, sqlite or duckdb.")] = "postgresql",
    table: Annotated[str, typer.Option(metavar="NAME", help="The table or view with the cases.")] = "applications",
    version: Annotated[int | None, typer.Option(metavar="N", help="By default, the active version.")] = None,
) -> None:
    """Write a model version and the rules as one SQL query, which scores and decides but never explores."""
    from onesided.desk.desk import session_of
    from onesided.utils.files import whole_file

    with open_desk(desk, None) as opened:
        sql = opened.to_sql(dialect, table, version=version)
    if file is None:
        show_csv(sql)
        return
    with whole_file(file, like=session_of(opened).database.access) as draft:
        draft.write_bytes(sql.encode())
