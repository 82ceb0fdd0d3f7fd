"""What follows from the search for leaks in a table of past cases: notices, and columns to leave out."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from onesided.data.cases import Cases
from onesided.history.leaks import suspects, too_good_together
from onesided.history.reference import cross_fitted
from onesided.history.table import Labelled
from onesided.utils.errors import InputError, Notice


class Screened(NamedTuple):
    """The features that do not give the outcome away, and a notice on each finding."""

    sound: Cases
    notices: list[Notice]


def screened(
    table: Labelled, features: Cases, vouched_for: Collection[str], *, payments: bool, for_desk: bool
) -> Screened:
    """Search the table for leaks. A desk is given only the sound features.

    A live model that has learned from a leak would take every new case for good, since none of those has ended yet.
    """
    done = table.finished
    only_bad_is_reported = payments or not (table.outcome == 1).any()
    if only_bad_is_reported:  # Those are then set against the silent cases.
        done = np.ones_like(done)
    good = table.outcome[done] != 0
    decided = None if table.date is None else table.date[done]

    notices = []
    leaks = set()
    for suspect in suspects(table.cases[done], good, decided, payments=payments):
        column = suspect.column
        is_feature = column in features.names
        if column in vouched_for or (suspect.is_id and not is_feature):
            continue
        if is_feature and not (suspect.is_id or suspect.may_be_a_score):
            leaks.add(column)
        if for_desk and column in leaks:
            advice = "So the model does not see it. If it was known at each decision, pass it to --not-a-leak."
        elif is_feature:
            advice = "Unless it belongs in the model, leave it out with --drop."
        else:
            advice = "Gain, loss and today's rule may use only what is known in advance."
        code = "id" if suspect.is_id else "leak"
        notices.append(Notice(f"Column {column!r} {suspect.reason}. {advice}", code=code, data={"column": column}))

    sound_names = set(features.names) - leaks
    if for_desk and not sound_names:
        raise InputError("\n".join([*map(str, notices), "That leaves the model no column to learn from."]))
    sound = features.select(features.schema.only(sound_names or features.names))
    unexplained = set((sound if for_desk else features).names) - set(vouched_for)
    if unexplained:
        seen = features.select(features.schema.only(unexplained))
        is_cross_fitted = seen.names == features.names and np.array_equal(done, table.finished)
        reference = table.reference[done] if is_cross_fitted else cross_fitted(seen[done], good, None)
        notices += [Notice(message, code="leak") for message in too_good_together(seen[done], good, reference)]
    return Screened(sound, notices)
