"""What a committee must not miss, for the first screen of a page."""

from collections.abc import Iterator

import numpy as np

from onesided.metrics.pack import ALL, Tables
from onesided.metrics.stability import SCORE
from onesided.report.sections import drifted_columns, rows_of

FOUR_FIFTHS = 0.8
NO_PROFITS = "No real profits were given (--profit), so all money is estimated from the loans' terms."
_MISCALIBRATION = 1.2
_MAX_NAMES = 3


def in_tables(tables: Tables) -> Iterator[str]:
    """Yield a sentence for each finding, the gravest kind first."""
    yield from _groups(tables)
    yield from _calibration(tables)
    yield from _drift(tables)


def _groups(tables: Tables) -> Iterator[str]:
    for row in rows_of(tables, "groups"):
        ratio = row["ratio_to_highest"]
        if ratio is not None and ratio < FOUR_FIFTHS:
            few = f", though it has only {row['cases']:,.0f} cases" if row["small"] else ""
            yield (
                f"Under four fifths: the protected group {row['column']} {row['group']} is accepted "
                f"{np.floor(100 * ratio) / 100:.2f} times as often as the highest{few}."
            )


def _calibration(tables: Tables) -> Iterator[str]:
    """Name the latest of the last three periods whose bad rate is off by over one and a half times its margin."""
    rows = [row for row in rows_of(tables, "ranking") if row["actual_bad"] is not None]
    periods = [row for row in rows if row["period"] != ALL] or rows
    for row in periods[:-4:-1]:
        predicted = row["predicted_bad"]
        actual = row["actual_bad"]
        nearer_end = row["actual_bad_low" if predicted < actual else "actual_bad_high"]
        beyond_luck = abs(actual - predicted) > 1.5 * abs(actual - nearer_end)
        if beyond_luck and max(predicted, actual) > _MISCALIBRATION * min(predicted, actual):
            found = f"they are heading for {actual:.1%}" if row["open"] else f"{actual:.1%} did"
            when = "" if row["period"] == ALL else f" in {row['period']}"
            yield f"The model expected {predicted:.1%} of the cases{when} to go bad, and {found}."
            return


def _drift(tables: Tables) -> Iterator[str]:
    names = ["the score" if name == SCORE else name for name in drifted_columns(tables)]
    if names:
        more = f" and {len(names) - _MAX_NAMES} more" if len(names) > _MAX_NAMES else ""
        columns = ", ".join(names[:_MAX_NAMES])
        yield f"The latest cases differ markedly from earlier ones in {columns}{more}: see Stability."
