"""The accepts beyond today's rule: what they cost and earn, and whether each segment should be widened."""

from collections.abc import Iterator

import numpy as np

from onesided.data.formulas import parse
from onesided.data.units import MONTH
from onesided.metrics.book import Book
from onesided.metrics.outcomes import Row, outcomes, share
from onesided.metrics.periods import months_of
from onesided.metrics.segments import TOGETHER, by_size
from onesided.metrics.verdicts import WAIT, Trials, verdict
from onesided.utils.arrays import Flags, Floats

_RECENT_MONTHS = 6


def by_segment(book: Book) -> Iterator[Row]:
    """Yield the explored accepts' results, by the conditions of today's rule that they failed."""
    for name in by_size(book.segments):
        rows = book.segments == name
        weight = book.weight * rows
        figures = outcomes(book, rows)
        yield {
            "segment": name,
            "explored": figures.pop("cases"),
            "sure": int((rows & book.sure).sum()),
            **figures,
            "break_even_bad_rate": share(weight @ book.gain, weight @ (book.gain + book.loss)),
            "lost_on_bad": float(-weight[book.bad] @ book.profit[book.bad]),
            "open_loss": float(weight[book.open] @ book.loss[book.open]),
        }


def by_route(book: Book) -> Iterator[Row]:
    """Yield all accepts beyond today's rule, by how they came about. The budget caps only the explored ones."""
    beyond = book.explored
    if book.rule and book.by_rule is not None:
        only_referred = book.referred & (parse(book.rule).holds(book.cases) == 1)  # A hard rule sent it for review.
        beyond = beyond | (book.accept & ~book.by_rule & ~only_referred)
    routes = {
        "explored as a trial": book.explored & ~book.sure,
        "explored, with the model sure": book.explored,
        "referral": book.referred,
        "override": book.overridden,
        "decided elsewhere": beyond,
    }
    left = beyond & book.followed
    for route, members in routes.items():
        rows = left & members
        left = left & ~members
        if rows.any():
            yield {
                "route": route,
                "capped": bool(book.explored[rows].all()),
                "amount": float(book.weight[rows] @ book.amount[rows]),
                "open_amount": float((book.weight * book.open)[rows] @ book.amount[rows]),
                **outcomes(book, rows),
            }


def pilot(book: Book) -> Iterator[Row]:
    """Yield the verdict on each segment that is being tried and, if there are several, on all of them together."""
    tried = book.explored & book.followed
    parts = {name: tried & (book.segments == name) for name in by_size(book.segments[tried])}
    if len(parts) > 1:
        parts[TOGETHER] = tried
    gain, loss = _real_stakes(book)
    for name, rows in parts.items():
        trials = Trials(book.score[rows], gain[rows], loss[rows], book.weight[rows])
        low, high = trials.profit_interval(book.bad[rows], book.shown[rows], book.timing_error(rows))
        figures = outcomes(book, rows)
        per_case = figures["profit"] / trials.weight.sum()
        low = min(low, per_case)
        high = max(high, per_case)
        found = verdict(low, high)
        yield {
            "segment": name,
            "verdict": found,
            "known_by": _month_known(book, rows, trials) if found == WAIT else None,
            "profit_per_case": per_case,
            "profit_per_case_low": low,
            "profit_per_case_high": high,
            **{key: figures[key] for key in ("cases", "ended", "bad_so_far", "bad_rate", "profit")},
            "break_even_bad_rate": share(trials.weight @ trials.gain, trials.weight @ (trials.gain + trials.loss)),
        }


def _real_stakes(book: Book) -> tuple[Floats, Floats]:
    """Scale the gains and the losses, so that over the whole book they add up as the reported profits do."""
    forecast = book.forecast
    ends_bad = book.weight * book.followed * forecast.chance
    ends_good = book.weight * book.followed - ends_bad
    gain_factor = share(ends_good @ forecast.if_good, ends_good @ book.gain)
    loss_factor = share(-ends_bad @ forecast.if_bad, ends_bad @ book.loss)
    return book.gain * (1 if gain_factor is None else gain_factor), book.loss * (
        1 if loss_factor is None else loss_factor
    )


def _month_known(book: Book, rows: Flags, trials: Trials) -> str | None:
    """The month in which a verdict is expected, if the segment is as it now looks and trials go on as of late."""
    if book.curves is None or not book.dated or np.isnan(book.now) or not book.open.any():
        return None
    months = np.clip((book.now - book.at.min()) / MONTH, 1, _RECENT_MONTHS)
    new_a_month = book.weight @ (rows & (book.at > book.now - months * MONTH)) / months
    wait = trials.months_to_tell(book.forecast.risk[rows], book.curves[rows], book.age[rows], new_a_month)
    return None if wait is None else str(months_of(np.array([book.now + wait * MONTH]))[0])
