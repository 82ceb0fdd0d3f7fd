"""Guessing when a table's cases were decided, and when and how their outcomes became known."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from onesided.history.dates import only_bad_is_reported
from onesided.history.reading import days_of
from onesided.io.parsing.labels import fold
from onesided.io.reading import Table
from onesided.studies.starter.names import best_named, columns_of_kind, is_about_the_case
from onesided.studies.starter.outcomes import rows_that_are
from onesided.utils.arrays import Floats

_DECIDED = [
    r"^(date|time|timestamp)$|\b(issue|origin|appl|deci|made|start|creat|fund|order|trans)",
    r"^(?!.*\b(last|next|due)\b).*\b(paid|payment|purchase|auth|txn|disburs)",
]
_ENDED = [
    r"\b(outcome|status|clos|ended|resol|charged? ?back|disput|fraud|report|default|charged? ?off|writ\w* ?off)",
    r"\b(end|known|settled|repaid|paid off)\b",
    r"\blast (pymnt|pmt|payment|paid)\b",
]
_MOST = 0.9
_FEWEST_WAITS = 9
"""A date that lies a fixed time after the decision, as a due date does, has fewer different waits than this."""
_DISPUTE_DAYS = 120
"""The time that card schemes commonly allow for a chargeback."""
_LONGEST_DISPUTE = 540


def decision_date(table: Table, _: Mapping[str, Any]) -> dict[str, Any]:
    """Find the date of the decision. Of several, as for the application and the payout, it is the earliest."""
    full = [name for name in columns_of_kind(table, "date") if not table.found.columns[name].null_count()]
    names = best_named(filter(is_about_the_case, full), _DECIDED)
    return {"date": min(names, key=lambda name: days_of(table, name).mean())} if names else {}


def timing(table: Table, options: Mapping[str, Any]) -> dict[str, Any]:
    """Guess `outcome_date` and, if the table reports only bad outcomes, `good_after`."""
    bad = rows_that_are("bad", table, options)
    if not options.get("date") or not bad.any() or options.get("delay"):
        return {}
    decided = days_of(table, options["date"])
    others = [name for name in columns_of_kind(table, "date") if fold(name) != fold(options["date"])]
    plausible = [name for name in others if _are_waits((days_of(table, name) - decided)[bad])]
    names = [options["outcome_date"]] if options.get("outcome_date") else best_named(plausible, _ENDED)
    found: dict[str, Any] = {"outcome_date": names[0]} if len(names) == 1 else {}
    waits = days_of(table, names[0]) - decided if found else np.full(len(bad), np.nan)

    good = rows_that_are("good", table, options)
    longest = np.fmax.reduce(waits[bad], initial=_DISPUTE_DAYS)
    only_bad_has_dates = bool(found) and only_bad_is_reported(good, rows_that_are("open", table, options), waits)
    if not good.any() or (only_bad_has_dates and longest <= _LONGEST_DISPUTE):
        found["good_after"] = f"{30 * math.ceil(longest / 30)}d"
    return found


def _are_waits(days: Floats) -> bool:
    """Whether these days from the decision, one for each bad case, can be the times that their outcomes took."""
    return bool(np.mean(days >= 0) >= _MOST) and len(np.unique(days)) >= min(_FEWEST_WAITS, len(days))
