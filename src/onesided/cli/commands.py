"""The entry point, and the commands that need no desk."""

import gc
import io
import json
import os
import sys
import warnings
from contextlib import suppress
from typing import Annotated, Any, cast

import typer

import onesided
from onesided.cli import exporting, feeding as loading, governance as approving, operations as keeping
from onesided.cli.desks import ModelFlag
from onesided.cli.flags import JsonFlag, SettingsFlag, given, with_flags
from onesided.cli.help import Command, Program
from onesided.cli.own_code import model_named, policies_named
from onesided.options import groups, rules
from onesided.options.declare import from_options
from onesided.options.settings import with_settings
from onesided.utils.errors import InputError, Notice, StorageError, printable

app = typer.Typer(
    cls=Program, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
_command = app.command(cls=Command)

_GC_THRESHOLD = 100_000
"""Imports make many objects and no garbage, so collecting as often as usual would only slow the start."""
_INTERRUPTED = 130
"""The exit status that typer uses for Ctrl-C."""
_POLICIES = (
    "A policy to run; may repeat: fast-plot, greedy, epsilon-greedy, plot, local-plot, neural-ucb, ad-opt, "
    "or your own as FILE.py:NAME."
)
_Policies = Annotated[list[str] | None, typer.Option(metavar="NAME", help=_POLICIES, hidden=True)]
_Report = Annotated[
    str | None, typer.Option(metavar="FILE", help="Also write a page, or with .xlsx or .json its tables.")
]


def _version(wanted: bool) -> None:
    if wanted:
        print(f"onesided {onesided.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    """Learn whom to accept, when only those accepted ever report back."""


@_command
@with_flags({"Runs": (groups.RunOptions,)})
def demo(
    policy: _Policies = None,
    write: Annotated[
        str | None, typer.Option(metavar="FILE", help="Only write the book to a new file, to practise on.")
    ] = None,
    report: _Report = None,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """See the problem and the cure on a simulated loan book."""
    from onesided.report import writing
    from onesided.studies import demo, demo_book

    if write is not None:
        if policy or report or as_json:
            raise InputError("--write runs no policy, so it goes without --policy, --report and --json.")
        count = demo_book.write(write, from_options(groups.RunOptions, given(options)).seed)
        print(f"Wrote {count:,} simulated loans to {printable(write)}.")
        return
    writing.check_target(report)
    shown = demo.demo(policy=policies_named(policy), progress=True, **given(options))
    _show(shown, as_json)
    writing.write_report(report, shown.result.to_html, shown.result.tables)


@_command
@with_flags(
    {
        "The table": (groups.TargetOptions, groups.ColumnOptions, groups.HistoryOptions),
        "Reading the file": (groups.ReadOptions,),
        "Money": (groups.EconomicsOptions, groups.ProfitOptions),
        "Today's rule, and the guards": (groups.GuardOptions,),
        "The model": (groups.ModelOptions, groups.ApprovalOptions),
        "The replay": (groups.ReplayOptions, groups.MaturityOptions, groups.RunOptions),
        "The report": (groups.ReportOptions,),
        "The policies' own options": rules.ALL,
    },
    shown=("history",),
)
def backtest(
    file: Annotated[str, typer.Argument(metavar="FILE", help="Past cases with outcomes, or - for standard input.")],
    policy: _Policies = None,
    settings: SettingsFlag = None,
    vary: Annotated[
        list[str] | None, typer.Option(metavar="NAME=A,B", help="Run each value of an option; may repeat.")
    ] = None,
    report: _Report = None,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Show what each policy would have earned on past cases."""
    options["model"] = model_named(options["model"])
    options = given(options | {"policy": policies_named(policy), "settings": settings, "vary": vary, "report": report})
    _show(onesided.backtest(file, progress=True, **options), as_json)


@_command
@with_flags(
    {
        "The table": (groups.TargetOptions, groups.FeatureOptions, groups.DateOptions),
        "Reading the file": (groups.ReadOptions,),
    }
)
def inspect(
    file: Annotated[str, typer.Argument(metavar="FILE", help="CSV, Excel, JSON or Parquet, or - for standard input.")],
    write_settings: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write a new .toml file for --settings, from what is found.")
    ] = None,
    settings: SettingsFlag = None,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Show how a file is read, and start a file of settings for it. With --target, also look for leaks."""
    from onesided.studies.inspecting import inspect
    from onesided.studies.starter import starter
    from onesided.utils.files import whole_file

    if write_settings is not None and not write_settings.lower().endswith(".toml"):
        raise InputError(f"The name after --write-settings must end in .toml, unlike {write_settings!r}.")
    options = with_settings(settings, given(options))
    result, text = starter(file, options) if write_settings else (inspect(file, options), "")
    _show(result, as_json)
    result.table.checked()
    if write_settings:
        with whole_file(write_settings) as draft:
            draft.write_text(text, encoding="utf-8")
        print(f"Wrote {printable(write_settings)}. Look at each CHECK and FILL IN there.", file=sys.stderr)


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
        "Reading the files": (groups.ReadOptions,),
        "Money": (groups.EconomicsOptions,),
        "Today's rule, and the guards": (groups.GuardOptions,),
        "The pilot": (groups.MaturityOptions, groups.PilotOptions),
    },
    shown=("months",),
)
def plan(
    file: Annotated[str, typer.Argument(metavar="FILE", help="The funded cases, finished or open.")],
    rejected: Annotated[str, typer.Option(metavar="FILE", help="The rejected applications. They need no outcomes.")],
    budgets: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="The budgets to compare. By default --budget, its half and its double."),
    ] = None,
    trial_amounts: Annotated[
        str | None, typer.Option(metavar="A,B", help="The sizes of a trial to compare with the full request.")
    ] = None,
    settings: SettingsFlag = None,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Show what a pilot would cost, whom it would try, and when it would tell."""
    from onesided.studies.pilot import plan_pilot

    _show(plan_pilot(file, rejected, budgets, with_settings(settings, given(options)), trial_amounts), as_json)


@_command
@with_flags({"For a file of logged decisions": groups.LOG_GROUPS}, shown=("accept", "p_accept"))
def evaluate(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A desk, or a table with a row per decision.")],
    rule: Annotated[
        str | None, typer.Option("--rule", metavar="RULE", help='Whom to accept, such as "score >= 660".')
    ] = None,
    version: Annotated[int | None, typer.Option(metavar="N", help="Or else one of the desk's model versions.")] = None,
    since: Annotated[str | None, typer.Option(metavar="DATE", help="Count only cases decided from then on.")] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="Count only cases decided before then.")] = None,
    model: ModelFlag = None,
    settings: SettingsFlag = None,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Show what another rule or model version would have earned on logged decisions."""
    chosen = {"version": version, "since": since, "until": until, "model": model_named(model), "settings": settings}
    _show(onesided.evaluate(source, rule, **given(options | chosen)), as_json)


@_command
@with_flags({"Runs": (groups.ExperimentOptions,)}, shown=("seeds", "rounds"))
def reproduce(
    name: Annotated[str, typer.Argument(metavar="NAME", help="adult, bank, mnist, clusters or theory.")],
    policy: Annotated[list[str] | None, typer.Option(metavar="NAME", help=_POLICIES)] = None,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Rerun an experiment of the PLOT paper. The published figures are shown too."""
    _show(onesided.reproduce(name, policy=policies_named(policy), progress=True, **given(options)), as_json)


for _commands in (loading, approving, exporting, keeping):
    app.add_typer(_commands.app)


def _show(result: Any, as_json: bool) -> None:
    print(json.dumps(result.to_dict(), indent=2, allow_nan=False) if as_json else result)


def main() -> None:
    """Run a command. Notices go to stderr, bad input exits with 2, and a failing database or disk with 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        raw = sys.stdout.buffer
        if isinstance(raw, io.RawIOBase):  # Unbuffered, a write may be cut short in silence.
            sys.stdout = io.TextIOWrapper(io.BufferedWriter(raw), sys.stdout.encoding, line_buffering=True)
        cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    gc.set_threshold(_GC_THRESHOLD)
    with warnings.catch_warnings():
        warnings.simplefilter("default", Notice)
        warnings.showwarning = lambda message, *_, **__: print(f"Notice: {printable(str(message))}", file=sys.stderr)
        try:
            try:
                app(prog_name="onesided")
            finally:
                sys.stdout.flush()
                gc.freeze()  # Or else Python would walk every library's objects once more as it exits.
        except SystemExit as stop:
            if stop.code == _INTERRUPTED:
                print("Interrupted. Nothing is half written, and the same command can be run again.", file=sys.stderr)
            raise
        except (InputError, StorageError) as error:
            print("Error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
            sys.exit(2 if isinstance(error, InputError) else 1)
        except OSError as error:  # Most likely the disk is full, or the reader of the output has gone.
            cause = f"{error.strerror or error}{f' ({error.filename})' if error.filename else ''}"
            print(
                f"Error: {printable(cause)}. The output is incomplete; the command can be run again.", file=sys.stderr
            )
            with suppress(OSError):  # Or else Python would fail again as it exits, on what is left in the buffer.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
