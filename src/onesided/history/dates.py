"""A table's dates: when each case was decided, and when its outcome became known."""

from collections.abc import Iterator
from datetime import timedelta

import numpy as np

from onesided.data.month_dates import on_one_scale
from onesided.data.targets import Outcomes
from onesided.history.reading import days_of
from onesided.history.table import Labelled
from onesided.io.reading import Table
from onesided.options.groups import PolicyOptions, ReplayOptions
from onesided.utils.arrays import Flags, Floats, Integers
from onesided.utils.errors import InputError

_DAY = timedelta(days=1)
_FEW_TOO_YOUNG = 0.01
_FEW_EXCEPTIONS = 0.02


def check_options(replay: ReplayOptions, policy: PolicyOptions, *, for_desk: bool) -> None:
    dated = {
        "--outcome-date": replay.outcome_date,
        "A date as --history": not isinstance(replay.history, float),
        "A time as --delay": isinstance(replay.delay, timedelta),
        "--maturity": policy.maturity,
        "--good-after": policy.good_after,
        "--budget-pace": policy.budget_pace and not for_desk,
        "--budget-period": policy.budget_period and not for_desk,
    }
    for name, given in dated.items():
        if given and not replay.date:
            raise InputError(f"{name} needs --date, the column that says when each case was decided.")
    if replay.outcome_date and replay.delay:
        raise InputError("--outcome-date and --delay both say when outcomes come. Give only one.")


def with_silent_goods(source: Table, found: Outcomes, replay: ReplayOptions, policy: PolicyOptions) -> Outcomes:
    """Take a good status with no date for silence, as with a payment that is "paid" until a chargeback comes."""
    if not (replay.date and replay.outcome_date):
        return found
    known = days_of(source, replay.outcome_date)
    undated_good = (found.labels == 1) & np.isnan(known)
    if policy.good_after:
        return found._replace(empty=found.empty | undated_good)

    decided = days_of(source, replay.date)
    waits = (known - decided)[(found.labels == 0) & ~np.isnan(known - decided)]
    if len(waits) and only_bad_is_reported(found.labels == 1, found.still_open, known):
        age = np.nanmax(known) - decided[undated_good]
        too_young = np.count_nonzero(age < np.median(waits))
        if too_young > _FEW_TOO_YOUNG * len(age):
            raise InputError(
                f"No good case has a date of outcome, and {too_young:,} are younger than the {np.median(waits):,.0f} "
                "days that a bad outcome typically takes. So good seems to mean only that nothing has been reported "
                "yet. Say at what age such a case counts as good, as with --good-after 120d."
            )
    return found


def only_bad_is_reported(good: Flags, still_open: Flags, known: Floats) -> bool:
    """Whether hardly any good case has a date of outcome, and hardly any case is called open.

    An export of payments may have a few of each: disputes that were won, and payments that have not yet settled.
    """
    exceptions = still_open | (good & ~np.isnan(known))
    return bool(exceptions.sum() <= _FEW_EXCEPTIONS * good.sum())


def dates_in(
    source: Table, rows: Integers, silent: Flags, replay: ReplayOptions
) -> tuple[Floats | None, Floats | None]:
    """Return each row's day of decision and day of outcome, where known. The latter is NaN for `silent` rows."""
    if replay.date is None:
        return None, None
    date = days_of(source, replay.date)[rows]
    empty = np.isnan(date)
    if empty.any():
        raise InputError(f"--date {replay.date!r} is empty in {source.cells.place(rows[empty][0])}.")
    if replay.outcome_date:
        known = np.where(silent, np.nan, days_of(source, replay.outcome_date)[rows])
        known, _ = on_one_scale(date, known, np.fmax.reduce(known, initial=date.max()))
        early = known < date
        if early.any():
            raise InputError(
                f"--outcome-date {replay.outcome_date!r} is before --date {replay.date!r} in {early.sum():,} rows, "
                f"such as {source.cells.place(rows[early][0])}."
            )
    elif isinstance(replay.delay, timedelta) or not replay.delay:
        known = date + np.floor((replay.delay or timedelta()) / _DAY)
    else:
        return date, None
    return date, np.where(silent, np.nan, known)


def notices_of_time(table: Labelled, unreported: Flags, replay: ReplayOptions) -> Iterator[str]:
    """Yield warnings on the timing of outcomes. `unreported` marks rows that count as good only by their silence."""
    if table.date is None:
        return
    still_open = table.book.open.sum() if table.book else 0
    if still_open:
        rough = " Without --outcome-date that is rough." * (not replay.outcome_date)
        yield f"{still_open:,} cases are still open, and count as they are expected to end.{rough}"
    if not (replay.outcome_date or replay.delay):
        yield "With neither --outcome-date nor --delay, outcomes are known the next day, which flatters every policy."
    if table.known is None:
        return
    undated = table.finished & np.isnan(table.known) & ~unreported
    if undated.any():
        yield (
            f"{undated.sum():,} outcomes have no date, {(table.outcome[undated] == 0).sum():,} of them bad. They count "
            "in profit, but no policy is told of them."
        )
