"""The commands that create a desk and feed it files."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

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
    show_csv,
    show_frame,
    who,
)
from onesided.cli.flags import JsonFlag, SettingsFlag, given, with_flags
from onesided.cli.help import Command
from onesided.cli.own_code import model_named
from onesided.options import groups, rules
from onesided.options.settings import with_settings

if TYPE_CHECKING:
    from onesided.desk.feeds.feed import Feed

app = typer.Typer()
_command = app.command(cls=Command)

_File = Annotated[str, typer.Argument(metavar="FILE", help="A table, or - for standard input.")]
_At = Annotated[str | None, typer.Option(metavar="TIME", help="When it happened. By default the file's dates, or now.")]
_SkipBad = Annotated[bool, typer.Option("--skip-bad", help="Take the good rows, and report the others.")]
_READING = {"Reading the file": (groups.ReadOptions,)}
_APPLICATIONS = {"The table": (groups.IdOptions, groups.DateOptions), **_READING}


def _show_load(feed: "Feed", counts: dict[str, int], as_json: bool) -> None:
    from onesided.report import desk_text

    show(counts, as_json, desk_text.counts)
    for line in desk_text.loaded(feed.written, dry_run=feed.dry_run):
        print(line, file=sys.stderr if as_json else sys.stdout)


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
        "Money": (groups.EconomicsOptions, groups.ProfitOptions),
        "The model, and its approval": (groups.ModelOptions, groups.ApprovalOptions, groups.ReasonOptions),
        "Today's rule, and the guards": (groups.GuardOptions,),
        "Cases that are still open": (groups.MaturityOptions,),
        **_READING,
        "The policies' own options": rules.ALL,
    },
    shown=("must_reject", "approval"),
)
def init(
    desk: DeskArgument,
    history: Annotated[str | None, typer.Option(metavar="FILE", help="Past accepted cases, finished or open.")] = None,
    rejected: Annotated[str | None, typer.Option(metavar="FILE", help="Past rejected cases.")] = None,
    policy: Annotated[
        str | None, typer.Option(metavar="NAME", help="The policy. Default: fast-plot.", hidden=True)
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="The seed of its random draws. Default: 0.", hidden=True)
    ] = None,
    simulated: Annotated[bool, typer.Option("--simulated", help="Take dates in the future, for a rehearsal.")] = False,
    settings: SettingsFlag = None,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Create a desk: a policy that records every decision."""
    from onesided.desk.feeds.history import start
    from onesided.report.desk_text import counts

    options = with_settings(
        settings, given(options | {"policy": policy, "seed": seed, "model": model_named(options["model"])})
    )
    show(start(desk, history, rejected, options, simulated=simulated), as_json, counts)


@_command
@with_flags(_APPLICATIONS)
def decide(
    desk: DeskArgument,
    file: _File,
    shadow: Annotated[bool, typer.Option("--shadow", help="Only note what the policy would do.")] = False,
    reasons: Annotated[bool, typer.Option("--reasons", help="Also print each score, and its reasons.")] = False,
    at: _At = None,
    skip_bad: _SkipBad = False,
    dry_run: DryRunFlag = False,
    model: ModelFlag = None,
    **options: Any,
) -> None:
    """Decide on the cases of a file, and print the decisions as CSV."""
    from onesided.desk.feeds import applications, feed
    from onesided.io.writing import to_csv
    from onesided.utils.compiled import interpreting

    with interpreting(), open_desk(desk, model) as opened:
        fed = feed.Feed.of(opened, file, given(options), skip_bad, dry_run=dry_run)
        show_csv(to_csv(applications.decide(fed, at, shadow, with_reasons=reasons)))
    if dry_run:
        print("This was a dry run, so these decisions are not recorded. Do not act on them.", file=sys.stderr)


@_command
@with_flags(_APPLICATIONS)
def record(
    desk: DeskArgument,
    file: _File,
    accept: Annotated[str, typer.Option(metavar="COLUMN", help="Its cells are true or false, yes or no.")] = "accept",
    p_accept: Annotated[str | None, typer.Option(metavar="COLUMN", help="The chance of each accept.")] = None,
    amount: Annotated[str | None, typer.Option(metavar="COLUMN", help="What is lent. Default: amount.")] = None,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Who decided. Default: by.")] = None,
    reason: Annotated[str | None, typer.Option(metavar="COLUMN", help="Why. Default: reason.")] = None,
    correct: Annotated[bool, typer.Option("--correct", help="Let these undo earlier overrides.")] = False,
    at: _At = None,
    skip_bad: _SkipBad = False,
    dry_run: DryRunFlag = False,
    model: ModelFlag = None,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Take in decisions that were made elsewhere: overrides, counter-offers, and verdicts on referrals."""
    from onesided.desk.feeds import applications, feed

    options = given(options | {"accept": accept, "p_accept": p_accept, "amount": amount, "by": by, "reason": reason})
    with open_desk(desk, model) as opened:
        fed = feed.Feed.of(opened, file, options, skip_bad, dry_run=dry_run)
        _show_load(fed, applications.record(fed, at, correct), as_json)


@_command
@with_flags(
    {
        "The table; by default as at init": (groups.TargetOptions, groups.OutcomeDateOptions, groups.ProfitOptions),
        **_READING,
    },
    shown=("profit",),
)
def observe(
    desk: DeskArgument,
    file: _File,
    correct: Annotated[
        bool, typer.Option("--correct", help="Replace outcomes that conflict; an open status reopens its loan.")
    ] = False,
    ignore_unknown: Annotated[bool, typer.Option("--ignore-unknown", help="Skip ids that the desk never saw.")] = False,
    signal: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="An early signal on open cases; may repeat.")
    ] = None,
    withdraw_missing: Annotated[
        bool, typer.Option("--withdraw-missing", help="Withdraw the open cases that this whole book leaves out.")
    ] = False,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="As of when the file was drawn. Its own dates of outcomes stand.")
    ] = None,
    skip_bad: _SkipBad = False,
    dry_run: DryRunFlag = False,
    model: ModelFlag = None,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Report outcomes. The file may be the whole loan book: what is open or known already is passed over."""
    from onesided.desk.feeds import feed, outcomes

    with open_desk(desk, model) as opened:
        fed = feed.Feed.of(opened, file, given(options), skip_bad, typed=False, dry_run=dry_run)
        loading = outcomes.Loading(at, correct, ignore_unknown, withdraw_missing, signal or [])
        _show_load(fed, outcomes.observe(fed, loading), as_json)


@_command
@with_flags({"The table": (groups.IdOptions,), **_READING})
def withdraw(
    desk: DeskArgument,
    file: _File,
    at: _At = None,
    skip_bad: _SkipBad = False,
    dry_run: DryRunFlag = False,
    model: ModelFlag = None,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Close accepted cases that were never taken up. The file holds their ids."""
    from onesided.desk.feeds import feed, outcomes

    with open_desk(desk, model) as opened:
        fed = feed.Feed.of(opened, file, given(options), skip_bad, typed=False, dry_run=dry_run)
        _show_load(fed, outcomes.withdraw(fed, at), as_json)


@_command
def referrals(desk: DeskArgument) -> None:
    """Print the cases that wait for an underwriter, as CSV. record closes them."""
    from onesided.io.writing import to_csv

    with open_ledger(desk) as opened:
        show_csv(to_csv(opened.referrals()))


@_command
def notices(
    desk: DeskArgument,
    since: Annotated[str | None, typer.Option(metavar="DATE", help="Only decisions from this date on.")] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="Only decisions before this date.")] = None,
) -> None:
    """Print each final decline and reduced offer with its reasons, as CSV."""
    from onesided.io.writing import to_csv

    with open_ledger(desk) as opened:
        show_csv(to_csv(opened.notices(since=since, until=until)))


@_command
def batches(desk: DeskArgument, as_json: JsonFlag = False) -> None:
    """List what has been loaded, with the numbers that reverse takes."""
    from onesided.report import desk_text

    with open_ledger(desk) as opened:
        show_frame(opened.batches(), as_json, desk_text.batches)


@_command
def reverse(
    desk: DeskArgument,
    batch: Annotated[int, typer.Argument(metavar="BATCH", help="The batch's number.")],
    by: ByFlag = None,
    note: NoteFlag = None,
    dry_run: DryRunFlag = False,
    model: ModelFlag = None,
) -> None:
    """Take back a batch that was loaded by mistake."""
    from onesided.desk.desk import session_of
    from onesided.desk.reversing import reverse
    from onesided.report import desk_text

    with open_desk(desk, model) as opened:
        written = reverse(session_of(opened), batch, who(by), note, dry_run=dry_run)
    print("\n".join(desk_text.loaded([written], dry_run=dry_run)))
