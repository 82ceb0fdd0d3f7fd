"""The commands that govern a desk's model and its options."""

from typing import Annotated, Any

import typer

from onesided.cli.desks import ByFlag, DeskArgument, ModelFlag, NoteFlag, open_desk, show, show_frame, who, write_frame
from onesided.cli.flags import JsonFlag, SettingsFlag, given, with_flags
from onesided.cli.help import Command
from onesided.options import groups
from onesided.options.settings import read_settings

app = typer.Typer()
_command = app.command(cls=Command)
_Names = list[str] | None


@_command
def train(
    desk: DeskArgument,
    points: Annotated[str | None, typer.Option(metavar="FILE", help="An edited table of points to use.")] = None,
    model: ModelFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Fit a new model version on all that is known. Under approval it waits to be promoted."""
    from onesided.desk.desk import session_of
    from onesided.report import version_text

    with open_desk(desk, model) as opened:
        number = opened.train(points=points)
        active = session_of(opened).current().view.version
    show({"version": number, "active": bool(active and active.number == number)}, as_json, version_text.trained)


@_command
def points(
    desk: DeskArgument,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A new .xlsx or .csv file, or - for stdout.")] = "-",
    version: Annotated[int | None, typer.Option(metavar="N", help="The version. By default the active one.")] = None,
) -> None:
    """Write a points scorecard's table, to read or to edit. train --points takes it back."""
    from onesided.desk.desk import session_of
    from onesided.models.scorecard.points.lines import for_editing

    with open_desk(desk, None) as opened:
        table = opened.points_table(version)
        schema = session_of(opened).current().view.store.schema
    assert schema is not None
    write_frame(for_editing(table, schema), file, opened)


@_command
def training_rows(
    desk: DeskArgument,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A new .csv or .parquet file, or - for stdout.")] = "-",
    version: Annotated[int | None, typer.Option(metavar="N", help="The version. By default the active one.")] = None,
    model: ModelFlag = None,
) -> None:
    """Write the cases that a version was trained on, with labels and weights for a refit."""
    with open_desk(desk, model) as opened:
        write_frame(opened.training_rows(version), file, opened)


@_command
def versions(desk: DeskArgument, model: ModelFlag = None, as_json: JsonFlag = False) -> None:
    """List the model's versions, and who promoted them."""
    from onesided.report import version_text

    with open_desk(desk, model) as opened:
        show_frame(opened.versions(), as_json, version_text.versions)


@_command
def compare(
    desk: DeskArgument,
    version: Annotated[
        int | None, typer.Argument(metavar="[VERSION]", help="The candidate. By default the latest.")
    ] = None,
    model: ModelFlag = None,
    bands: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=25,62", help="Where to cut a protected column into groups.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Set a candidate beside the active version: the swap set, each group, and Gini and calibration on new outcomes."""
    from onesided.desk import validation
    from onesided.desk.desk import session_of
    from onesided.report import version_text

    with open_desk(desk, model) as opened:
        cuts = groups.ReportOptions(bands=bands or ()).bands
        show(validation.comparison(session_of(opened), version, cuts), as_json, version_text.comparison)


@_command
def promote(
    desk: DeskArgument,
    version: Annotated[int, typer.Argument(metavar="VERSION", help="Any version, so this is also the way back.")],
    by: ByFlag = None,
    note: NoteFlag = None,
    force: Annotated[bool, typer.Option("--force", help="Promote it despite an objection. Needs --note.")] = False,
    model: ModelFlag = None,
) -> None:
    """Make a version the one that decides."""
    with open_desk(desk, model) as opened:
        opened.promote(version, by=who(by), note=note, force=force)
    print(f"Version {version} is active.")


@app.command("model", cls=Command)
def document(
    desk: DeskArgument,
    file: Annotated[str, typer.Argument(metavar="FILE", help="Where to write the page.")] = "model.html",
    version: Annotated[int | None, typer.Option(metavar="N", help="The version. By default the active one.")] = None,
    model: ModelFlag = None,
) -> None:
    """Write a version's documentation as one HTML page."""
    from onesided.desk import validation
    from onesided.desk.desk import session_of
    from onesided.report import model_page, writing

    writing.check_target(file)
    with open_desk(desk, model) as opened:
        session = session_of(opened)
        writing.write_page(
            file, lambda: model_page.page(validation.documentation(session, version)), session.database.access
        )
    print(f"Wrote {file}.")


@_command
@with_flags(
    {
        "The guards": (groups.GuardOptions,),
        "Approval and reasons": (groups.ApprovalOptions, groups.ReasonOptions),
        "These make a new model version": (groups.EconomicsOptions, groups.MaturityOptions, groups.FeatureOptions),
    },
    shown=("must_reject", "approval"),
)
def configure(
    desk: DeskArgument,
    unset: Annotated[_Names, typer.Option(metavar="NAME", help="An option to put back to its default.")] = None,
    add_column: Annotated[_Names, typer.Option(metavar="COLUMN", help="A new column for the model; repeat it.")] = None,
    remove_rule: Annotated[_Names, typer.Option(metavar="NAME", help="A rule to remove; repeat it.")] = None,
    settings: SettingsFlag = None,
    by: ByFlag = None,
    note: NoteFlag = None,
    model: ModelFlag = None,
    **options: Any,
) -> None:
    """Change a desk's options. --budget 0 pauses exploring. A rule is added to those in force."""
    from onesided.desk.desk import session_of
    from onesided.desk.feeds.settings import changes_for
    from onesided.report import version_text

    with open_desk(desk, model) as opened:
        session = session_of(opened)
        from_file = read_settings(settings) if settings else {}
        changes = changes_for(session, from_file, given(options), unset or [], add_column or [], remove_rule or [])
        before = session.current().view.last_number
        opened.configure(by=who(by), note=note, **changes)
        view = session.current().view
    print(f"Changed: {', '.join(changes)}.")
    if view.last_number > before:
        is_active = view.version is not None and view.version.number == view.last_number
        print(version_text.trained({"version": view.last_number, "active": is_active}))


@_command
def changes(desk: DeskArgument, model: ModelFlag = None, as_json: JsonFlag = False) -> None:
    """List each change of options and each promotion, with who made it and why."""
    from onesided.report import version_text

    with open_desk(desk, model) as opened:
        show_frame(opened.changes(), as_json, version_text.changes)
