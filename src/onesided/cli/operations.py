"""The commands that serve, watch, audit and look after a desk."""

from typing import Annotated, Any

import typer

from onesided.cli.desks import (
    ByFlag,
    DeskArgument,
    DryRunFlag,
    ModelFlag,
    NoteFlag,
    open_desk,
    open_ledger,
    show,
    who,
    write_frame,
)
from onesided.cli.flags import JsonFlag, given, with_flags
from onesided.cli.help import Command
from onesided.options import groups

app = typer.Typer()
_command = app.command(cls=Command)


@_command
def serve(
    desk: DeskArgument,
    host: Annotated[str, typer.Option(help="Any but loopback needs a token in ONESIDED_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port.")] = 8000,
    model: ModelFlag = None,
) -> None:
    """Offer the desk over HTTP."""
    from onesided.utils.extras import require

    for module in ("fastapi", "uvicorn", "prometheus_client"):
        require(module, "serve", "The service")
    from onesided.service.server import serve

    serve(lambda: open_desk(desk, model), host, port)


@_command
def status(desk: DeskArgument, model: ModelFlag = None, as_json: JsonFlag = False) -> None:
    """Show how a desk is doing. That is counts, the budget left, overdue outcomes, calibration and drift."""
    from onesided.report import desk_text

    with open_desk(desk, model) as opened:
        show(opened.status(), as_json, desk_text.status)


@_command
def explain(
    desk: DeskArgument,
    id: Annotated[str, typer.Argument(metavar="ID", help="The case's id.")],
    rescore: Annotated[bool, typer.Option("--rescore", help="Score it again, by the version that decided it.")] = False,
    model: ModelFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Show what was decided on one case, why, and what became of it."""
    from onesided.report import desk_text

    with open_desk(desk, model) if rescore else open_ledger(desk) as opened:
        show(opened.explain_decision(id, rescore=rescore), as_json, desk_text.trail)


@_command
def export(
    desk: DeskArgument,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A new .csv or .parquet file, or - for stdout.")] = "-",
) -> None:
    """Write a row per decision, with its reasons and its outcome."""
    with open_ledger(desk) as opened:
        write_frame(opened.to_frame(), file, opened)


@_command
@with_flags({"The report": (groups.DeskReportOptions,)}, shown=("since", "until", "currency", "bands"))
def report(
    desk: DeskArgument,
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="The page, or with .xlsx or .json its tables.")
    ] = "report.html",
    model: ModelFlag = None,
    **options: Any,
) -> None:
    """Write the committee's pack on a desk."""
    from onesided.desk.desk import session_of
    from onesided.report import writing
    from onesided.report.desk_page import page

    writing.check_target(file)
    with open_desk(desk, model) as opened:
        chosen = given(options)
        access = session_of(opened).database.access
        writing.write_report(file, lambda: page(opened, **chosen), lambda: opened.tables(**_of_tables(chosen)), access)
    print(f"Wrote {file}.")


def _of_tables(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in ("since", "until", "bands")}


@_command
def backup(desk: DeskArgument, file: Annotated[str, typer.Argument(metavar="FILE", help="A new file.")]) -> None:
    """Copy a SQLite desk, also while it is in use."""
    with open_ledger(desk) as opened:
        opened.backup(file)


@_command
def verify(
    desk: DeskArgument,
    head: Annotated[str | None, typer.Option(metavar="DIGEST", help="A head that verify printed earlier.")] = None,
    model: ModelFlag = None,
) -> None:
    """Check a desk's rows, its chain of digests and its snapshot. Exits with 1 if anything is amiss."""
    with open_desk(desk, model) as opened:
        digest = opened.head
        found = opened.verify(head=head)
    held = " It still holds the head that you kept." * bool(head)
    whole = f"The ledger is whole, and the snapshot agrees with it.{held}\nIts head, to keep elsewhere, is {digest}"
    print("\n".join(found) or whole)
    raise typer.Exit(bool(found))


@_command
@with_flags(
    {"By age": (groups.RetentionOptions,), "Reading the file": (groups.IdOptions, groups.ReadOptions)},
    shown=("older_than",),
)
def erase(
    desk: DeskArgument,
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="The cases to erase.")] = None,
    file: Annotated[str | None, typer.Option("--file", metavar="FILE", help="A table with the ids of more.")] = None,
    by: ByFlag = None,
    note: NoteFlag = None,
    dry_run: DryRunFlag = False,
    model: ModelFlag = None,
    **options: Any,
) -> None:
    """Remove cases' cells for good. Their ids, decisions, stakes and outcomes stay."""
    from onesided.desk import erasing
    from onesided.desk.desk import session_of
    from onesided.desk.feeds.feed import Feed
    from onesided.io.parsing.dates import shown_day

    with open_desk(desk, model) as opened:
        if file:
            ids = [*(ids or []), *Feed.of(opened, file, given(options), skip_bad=False, typed=False).ids]
        count = erasing.erase(session_of(opened), ids or None, options["older_than"], who(by), note, dry_run=dry_run)
    if options["older_than"]:
        print(f"By age, that is every case decided before {shown_day(erasing.cutoff_of(options['older_than']))}.")
    print(
        f"Cases that would be erased: {count:,}." if dry_run else f"Cases erased: {count:,}. Backups still hold them."
    )
