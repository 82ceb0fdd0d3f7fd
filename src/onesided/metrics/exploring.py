"""What the accepts beyond today's rule have cost and found, and how the rule could be widened."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from onesided.data.formulas import conditions, parse
from onesided.metrics.blind_spots import blind_spots
from onesided.metrics.intervals import interval, share_interval
from onesided.metrics.loan_book import LoanBook

_MAX_SEGMENTS = 6


def segments(book: LoanBook) -> Iterator[dict[str, Any]]:
    """Yield the explored accepts' results, by the conditions of today's rule that they failed."""
    (rows,) = book.explored.nonzero()
    names = np.full(len(rows), "all explored accepts", dtype=object)
    if book.rule and len(rows):
        failed = [np.where(part.holds(book.cases[rows]) == 1, "", part.text) for part in conditions(book.rule)]
        names[:] = [
            "fails " + (" and ".join(filter(None, texts)) or "an earlier rule") for texts in zip(*failed, strict=True)
        ]
        common = [name for name, _ in Counter(names.tolist()).most_common(_MAX_SEGMENTS)]
        names[~np.isin(names, common)] = "all others"
    for name, count in Counter(names.tolist()).most_common():
        own = rows[names == name]
        ended = own[book.ended[own]]
        still_open = own[book.open[own]]
        rate = share_interval(int(book.bad[ended].sum()), len(ended))
        stakes = (book.gain + book.loss)[own].sum()
        yield {
            "segment": name,
            "explored": count,
            "ended": len(ended),
            **interval("bad_rate", rate),
            "break_even_bad_rate": float(book.gain[own].sum() / stakes) if stakes else None,
            "lost_on_bad": float(-book.profit[own[book.bad[own]]].sum()),
            "profit": float(book.profit[ended].sum()),
            "open_loss": float(book.loss[still_open].sum()),
        }


def proposal(book: LoanBook) -> Iterator[dict[str, Any]]:
    """Yield the segments that today's rule declines though they clearly paid, each with the rule widened so far.

    A desk knows only the outcomes of the cases that it chose to try, which are the better ones. So a segment is left
    out if, by the model's estimate for its untried cases, it would not pay as a whole.
    """
    if book.rule is None or book.by_rule is None:
        return
    (rows,) = book.ended.nonzero()
    declined = ~book.by_rule & ~book.barred
    rule = f"({book.rule})"
    features = book.features.without_prior()
    for spot in blind_spots(features[rows], declined[rows], ~book.bad[rows], book.profit[rows]):
        inside = declined if spot.formula is None else declined & (parse(spot.formula).holds(features) == 1)
        untried = inside & ~book.accept & ~book.ended
        guess = float(np.nansum(book.expected[untried]))
        if book.profit[inside & book.ended].sum() + guess <= 0:
            continue
        rule = f"{rule} or ({spot.formula})" if spot.formula else rule
        declined = declined & ~inside
        yield {
            "segment": spot.words,
            "applicants": int(inside.sum()),
            "measured": int(spot.measured.sum()),
            **interval("good_rate", spot.good_rate),
            **interval("profit", spot.profit),
            "accepted": float(book.accept[inside].mean()),
            "untried": int(untried.sum()),
            "guessed_profit_of_untried": guess,
            "widened_rule": spot.formula and rule,
        }
