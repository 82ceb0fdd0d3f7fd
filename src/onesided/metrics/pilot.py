"""The verdict on each segment of a pilot: widen, stop or wait.

The trials tell by how much the model misjudges a segment. Each stands for 1 / p cases, where p was its chance to be
drawn. That correction is then applied to every case of the segment that had a chance, at the amount of a trial.
"""

from collections.abc import Iterator

import numpy as np

from onesided.data.units import MONTH
from onesided.metrics.book import Book
from onesided.metrics.outcomes import Row, outcomes, share
from onesided.metrics.periods import months_of
from onesided.metrics.segments import TOGETHER, by_size
from onesided.metrics.verdicts import BOUNDARY, STOP, WAIT, WIDEN, Trials, verdict
from onesided.training.payoff import expected_profit
from onesided.utils.arrays import Flags, Floats

GO_ON = "go on with the trials"
KEEP_TO_PICKS = "go on with the trials that the model picks; the segment as a whole loses"
NEARLY_IN_FULL = 0.9
"""Trials that got this share of their requests speak for the full amounts."""
_MAX_WEIGHT = 4
"""No trial stands for more than this many times the cases that the median one does, or it would drown the others."""
_RECENT_MONTHS = 6
TIMING_SD = 0.15
"""The least error in the logit of the trials' timing. A verdict needs 2.8 of these, which covers a usual vintage."""


def pilot(book: Book) -> Iterator[Row]:
    """Yield the verdict on each segment that is being tried and, if there are several, on all of them together."""
    tried = book.explored & book.followed
    if not tried.any():
        return
    members = {name: book.segments == name for name in by_size(book.segments[tried])}
    if len(members) > 1:
        members[TOGETHER] = book.segments != ""
    book = book.lending(np.where(book.not_drawn, book.trial_share, book.share))
    gain, loss = _real_stakes(book)
    for name, rows in members.items():
        at_latest_size = rows & (book.stage == book.stage[rows & tried].max())
        yield {"segment": name, **_verdict(book, at_latest_size & tried, at_latest_size, gain, loss)}


def _verdict(book: Book, tried: Flags, members: Flags, gain: Floats, loss: Floats) -> Row:
    stands_for = 1 / np.nan_to_num(book.p_accept[tried], nan=1)
    stands_for = stands_for.clip(max=_MAX_WEIGHT * np.median(stands_for))
    weight = book.weight[tried] * stands_for

    # The trials may earn more or less than their stakes say, as through a cost that the stakes leave out.
    at_stakes = expected_profit(1 - book.forecast.chance[tried], gain[tried], loss[tried])
    beyond_stakes = book.forecast.profit[tried] - at_stakes
    extra = float(np.average(beyond_stakes, weights=weight))
    doubt_of_extra = BOUNDARY * float(np.linalg.norm(weight * (beyond_stakes - extra)) / weight.sum())

    def cases(rows: Flags, weight: Floats) -> Trials:
        return Trials(book.score[rows], gain[rows] + extra, loss[rows] - extra, weight)

    trials = cases(tried, book.weight[tried])
    weighted = cases(tried, weight)
    segment = cases(members, book.weight[members])
    evidence = book.bad[tried], book.shown[tried], book.timing_error(tried, TIMING_SD)
    per_case = segment.profit_per_case(weighted.shift_at(float(np.average(at_stakes, weights=weight)) + extra))
    riskiest, safest = weighted.shift_interval(*evidence)
    low = per_case - float(np.hypot(max(per_case - segment.profit_per_case(riskiest), 0), doubt_of_extra))
    high = per_case + float(np.hypot(max(segment.profit_per_case(safest) - per_case, 0), doubt_of_extra))

    figures = outcomes(book, tried)
    offered = (
        share(book.weight[tried] @ book.amount[tried], book.weight[tried] @ (book.amount / book.share)[tried]) or 1
    )
    found = verdict(low, high)
    next_step = _next_step(found, offered)
    in_doubt = segment
    if found == STOP and max(trials.profit_per_case(trials.shift_interval(*evidence)[1]), figures["profit"]) >= 0:
        # The policy tries a segment's better cases, and it is not yet shown that those lose too.
        found = WAIT
        next_step = KEEP_TO_PICKS
        in_doubt = trials
    return {
        "verdict": found,
        "known_by": _month_known(book, tried, trials, in_doubt.shift_at(0)) if found == WAIT else None,
        "profit_per_case": per_case,
        "profit_per_case_low": low,
        "profit_per_case_high": high,
        "applicants": book.count(members),
        **{key: figures[key] for key in ("cases", "ended", "bad_so_far", "bad_rate", "profit")},
        "break_even_bad_rate": share(trials.weight @ trials.gain, trials.weight @ (trials.gain + trials.loss)),
        "share_of_request": offered,
        "next_step": next_step,
    }


def _next_step(found: str, share_of_request: float) -> str:
    if found == WIDEN:
        return "widen today's rule" if share_of_request >= NEARLY_IN_FULL else "try larger amounts, or the full request"
    return "stop the trials" if found == STOP else GO_ON


def _real_stakes(book: Book) -> tuple[Floats, Floats]:
    """Scale the gains and the losses, so that over the whole book they add up as the reported profits do."""
    forecast = book.forecast
    ends_bad = book.weight * book.followed * forecast.chance
    ends_good = book.weight * book.followed - ends_bad
    gain_factor = share(ends_good @ forecast.if_good, ends_good @ book.gain)
    loss_factor = share(-ends_bad @ forecast.if_bad, ends_bad @ book.loss)
    gain = book.gain if gain_factor is None else gain_factor * book.gain
    loss = book.loss if loss_factor is None else loss_factor * book.loss
    return gain, loss


def _month_known(book: Book, rows: Flags, trials: Trials, break_even: float) -> str | None:
    """The month in which a verdict is expected, if the segment is as it now looks and trials go on as of late."""
    if book.curves is None or not book.dated or np.isnan(book.now) or not book.open.any():
        return None
    months = np.clip((book.now - book.at.min()) / MONTH, 1, _RECENT_MONTHS)
    new_a_month = book.weight @ (rows & (book.at > book.now - months * MONTH)) / months
    wait = trials.months_to_tell(book.forecast.risk[rows], book.curves[rows], book.age[rows], break_even, new_a_month)
    return None if wait is None else str(months_of(np.array([book.now + wait * MONTH]))[0])
