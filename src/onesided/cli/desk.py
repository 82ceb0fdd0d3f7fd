"""The commands of a desk."""

import json
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

import onesided
from onesided.cli.flags import JsonFlag, SettingsFlag, given, with_flags
from onesided.options import groups, rules
from onesided.options.declare import option_values
from onesided.options.settings import read_settings, with_settings
from onesided.utils.errors import InputError

app = typer.Typer()
_command = app.command(rich_help_panel="A live desk")

_Desk = Annotated[str, typer.Argument(metavar="DESK", help="A file's name, or a postgresql:// address.")]
_File = Annotated[str, typer.Argument(metavar="FILE", help="A table, or - for standard input.")]
_At = Annotated[str | None, typer.Option(metavar="TIME", help="When it happened. By default the file's dates, or now.")]
_SkipBad = Annotated[bool, typer.Option("--skip-bad", help="Take the good rows, and report the others.")]
_READING = {"Reading the file": (groups.ReadOptions,)}
_APPLICATIONS = {"The table": (groups.IdOptions, groups.DateOptions), **_READING}


def _print(facts: Any, as_json: bool, layout: Callable[[Any], str] | None = None) -> None:
    from onesided.report.desk_text import counts

    print(json.dumps(facts, indent=2, allow_nan=False) if as_json else (layout or counts)(facts))


def _print_csv(text: str) -> None:
    sys.stdout.buffer.write(text.encode())


@_command
@with_flags(
    {
        "The table": (
            groups.TargetOptions,
            groups.ColumnOptions,
            groups.DateOptions,
            groups.OutcomeDateOptions,
            groups.HistoryOptions,
        ),
        **_READING,
        "Money": (groups.EconomicsOptions, groups.RealisedOptions),
        "Today's rule, and the guards": (groups.GuardOptions,),
        "Cases that are still open; fixed for good": (groups.MaturityOptions,),
        "The policies' own options": rules.ALL,
    }
)
def init(
    desk: _Desk,
    history: Annotated[str | None, typer.Option(metavar="FILE", help="Past accepted cases, finished or open.")] = None,
    rejected: Annotated[str | None, typer.Option(metavar="FILE", help="Past rejected cases.")] = None,
    policy: Annotated[str | None, typer.Option(metavar="NAME", help="The policy. Default: fast-plot.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The seed of its random draws. Default: 0.")] = None,
    settings: SettingsFlag = None,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Create a desk: a policy that records every decision."""
    from onesided.desk.feeds.history import start

    options = with_settings(settings, given(options | {"policy": policy, "seed": seed}))
    _print(start(desk, history, rejected, options), as_json)


@_command
@with_flags(_APPLICATIONS)
def decide(
    desk: _Desk,
    file: _File,
    shadow: Annotated[bool, typer.Option("--shadow", help="Only note what the policy would do.")] = False,
    at: _At = None,
    skip_bad: _SkipBad = False,
    **options: Any,
) -> None:
    """Decide on the cases of a file, and print the decisions as CSV."""
    from onesided.desk.feeds import applications, feed

    with onesided.Desk.open(desk) as opened:
        _print_csv(applications.decide(feed.Feed.of(opened, file, given(options), skip_bad), at, shadow).to_csv())


@_command
@with_flags(_APPLICATIONS)
def record(
    desk: _Desk,
    file: _File,
    accept: Annotated[str, typer.Option(metavar="COLUMN", help="Its cells are true or false, yes or no.")] = "accept",
    p_accept: Annotated[str | None, typer.Option(metavar="COLUMN", help="The chance of each accept.")] = None,
    correct: Annotated[bool, typer.Option("--correct", help="Let these undo earlier overrides.")] = False,
    at: _At = None,
    skip_bad: _SkipBad = False,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Take in decisions that were made elsewhere, and overrides."""
    from onesided.desk.feeds import applications, feed

    options = given(options | {"accept": accept, "p_accept": p_accept})
    with onesided.Desk.open(desk) as opened:
        _print(applications.record(feed.Feed.of(opened, file, options, skip_bad), at, correct), as_json)


@_command
@with_flags(
    {
        "The table; by default as at init": (groups.TargetOptions, groups.OutcomeDateOptions, groups.ProfitOptions),
        **_READING,
    }
)
def observe(
    desk: _Desk,
    file: _File,
    correct: Annotated[bool, typer.Option("--correct", help="Replace outcomes that conflict with these.")] = False,
    ignore_unknown: Annotated[bool, typer.Option("--ignore-unknown", help="Skip ids that the desk never saw.")] = False,
    signal: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="An early signal on open cases; may repeat.")
    ] = None,
    at: _At = None,
    skip_bad: _SkipBad = False,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Report outcomes. The file may be the whole loan book: what is open or known already is passed over."""
    from onesided.desk.feeds import feed, outcomes

    with onesided.Desk.open(desk) as opened:
        fed = feed.Feed.of(opened, file, given(options), skip_bad, typed=False)
        _print(outcomes.observe(fed, at, correct, ignore_unknown, signal or []), as_json)


@_command
@with_flags({"The table": (groups.IdOptions,), **_READING})
def withdraw(
    desk: _Desk, file: _File, at: _At = None, skip_bad: _SkipBad = False, as_json: JsonFlag = False, **options: Any
) -> None:
    """Close accepted cases that were never taken up. The file holds their ids."""
    from onesided.desk.feeds import feed, outcomes

    with onesided.Desk.open(desk) as opened:
        _print(outcomes.withdraw(feed.Feed.of(opened, file, given(options), skip_bad, typed=False), at), as_json)


@_command
@with_flags({"The guards": (groups.GuardOptions,)})
def configure(
    desk: _Desk,
    unset: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A guard to put back to its default.")] = None,
    settings: SettingsFlag = None,
    **options: Any,
) -> None:
    """Change the guards. --budget 0 pauses exploring. Rules that are given replace all rules of their kind."""
    defaults = option_values(groups.GuardOptions())
    changes = {name: value for name, value in read_settings(settings).items() if name in defaults} if settings else {}
    changes |= {(name := flag.replace("-", "_")): defaults.get(name) for flag in unset or []} | given(options)
    if not changes:
        raise InputError("Name a guard to change, such as --budget 5000.")
    with onesided.Desk.open(desk) as opened:
        opened.configure(**changes)
    print(f"Changed: {', '.join(changes)}.")


@_command
def status(desk: _Desk, as_json: JsonFlag = False) -> None:
    """Show how a desk is doing. That is counts, the budget left, overdue outcomes, calibration and drift."""
    from onesided.report import desk_text

    with onesided.Desk.open(desk) as opened:
        _print(opened.status(), as_json, desk_text.status)


@_command
def explain(
    desk: _Desk,
    id: Annotated[str, typer.Argument(metavar="ID", help="The case's id.")],
    rescore: Annotated[bool, typer.Option("--rescore", help="Score it again by the model of the time.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show what was decided on one case, why, and what became of it."""
    from onesided.report import desk_text

    with onesided.Desk.open(desk) as opened:
        _print(opened.explain_decision(id, rescore=rescore), as_json, desk_text.trail)


@_command
def export(
    desk: _Desk,
    file: Annotated[str, typer.Argument(metavar="FILE", help="A new .csv or .parquet file, or - for stdout.")] = "-",
) -> None:
    """Write a row per decision, with its reasons and its outcome."""
    from onesided.io.writing import to_csv
    from onesided.utils.files import whole_file

    if file != "-" and not file.lower().endswith((".csv", ".parquet")):
        raise InputError(f"The file's name must end in .csv or .parquet, unlike {file!r}.")
    with onesided.Desk.open(desk) as opened:
        frame = opened.to_frame()
    if file == "-":
        return _print_csv(to_csv(frame))
    with whole_file(file) as draft:
        if file.lower().endswith(".parquet"):
            return frame.write_parquet(draft)
        draft.write_bytes(to_csv(frame).encode())
    return None


@_command
def report(
    desk: _Desk,
    file: Annotated[str, typer.Argument(metavar="FILE", help="Where to write the page.")] = "report.html",
) -> None:
    """Write the desk's book as one HTML page."""
    from onesided.report import writing
    from onesided.report.desk_page import page

    writing.check_target(file)
    with onesided.Desk.open(desk) as opened:
        writing.write_page(file, lambda: page(opened))
    print(f"Wrote {file}.")


@_command
def backup(desk: _Desk, file: Annotated[str, typer.Argument(metavar="FILE", help="A new file.")]) -> None:
    """Copy a SQLite desk, also while it is in use."""
    with onesided.Desk.open(desk) as opened:
        opened.backup(file)


@_command
def verify(desk: _Desk) -> None:
    """Check a desk against its whole ledger. Exits with 1 if the snapshot or the rows disagree."""
    with onesided.Desk.open(desk) as opened:
        found = opened.verify()
    print("\n".join(found) or "The ledger is whole, and the snapshot agrees with it.")
    raise typer.Exit(bool(found))


@_command
def serve(
    desk: _Desk,
    host: Annotated[str, typer.Option(help="Any but loopback needs a token in ONESIDED_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port.")] = 8000,
) -> None:
    """Offer the desk over HTTP."""
    from onesided.utils.extras import require

    for module in ("fastapi", "uvicorn", "prometheus_client"):
        require(module, "serve", "The service")
    from onesided.service.server import serve

    serve(desk, host, port)
