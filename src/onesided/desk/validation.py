"""What a validator asks of a desk's model versions: a comparison of two, and the facts that document one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from onesided.data.cases import Cases
from onesided.desk import auditing
from onesided.desk.books import of_accepts
from onesided.desk.ledger import journal
from onesided.desk.session import Session
from onesided.desk.training_data import TrainingData
from onesided.engine.events import Change
from onesided.engine.protected import groups_by_column
from onesided.engine.view import PolicyView
from onesided.metrics.book import Book
from onesided.metrics.performance import Labels, calibration, gini
from onesided.models.capabilities import has_points
from onesided.training.status import Status, has_ended
from onesided.training.version import ModelVersion
from onesided.utils.arrays import Flags, Floats, expit, thinned
from onesided.utils.errors import InputError

_RECENT, _MAX_OUTCOMES, _BANDS = 5000, 200_000, 5
_ENOUGH_TO_TEST = 100
"""With this many good and this many bad outcomes, a Gini is known to within about 0.1 either way."""


class Documentation(NamedTuple):
    """The facts about one version.

    Attributes:
        sample: Applications like those that it meets, in its columns.
        new, trained_on: Its `performance` on the outcomes that came after its training, and on those before.
        held_out: Where too few outcomes are `new`, that of a refit on training cases which it was not shown. Its
            `since` is their first date, or NaN if they were picked at random.
    """

    version: ModelVersion
    view: PolicyView
    promotions: list[Change]
    sample: Cases
    new: dict[str, Any] | None
    held_out: dict[str, Any] | None
    trained_on: dict[str, Any] | None
    source: str


def comparison(session: Session, number: int | None, bands: Mapping[str, Sequence[float]] = {}) -> dict[str, Any]:
    """Compare a candidate, by default the latest version, with the active one."""
    with session.reading() as (connection, replica):
        view = replica.view
        active = view.version
        candidate = replica.look_up(connection, number or view.last_number)
        if active is None:
            raise InputError("No version is active yet, so there is none to compare with. See onesided model.")
        if candidate.number == active.number:
            raise InputError(f"Version {active.number} is the active one. Train a candidate, or name another version.")
        cells = auditing.latest_cells(connection, _RECENT)
        newer = max(active, candidate, key=lambda version: (version.lineage.reports, version.number))
        book, labels = _new_outcomes(view, newer)
        still_open = int(view.totals[Status.PENDING])
    both = (active, candidate)
    swaps = []
    groups = []
    if cells:
        recent = journal.cases_in(cells, view)
        (old, old_accepts), (new, new_accepts) = (_verdicts(version, recent) for version in both)
        kinds = {
            "both accept": (1, 1),
            "only the candidate accepts": (0, 1),
            "only the active version accepts": (1, 0),
            "both decline": (0, 0),
        }
        for name, (by_old, by_new) in kinds.items():
            rows = (old_accepts == by_old) & (new_accepts == by_new)
            rates = (float(1 - p_good[rows].mean()) if rows.any() else None for p_good in (old, new))
            swaps.append(
                {"cell": name, "cases": int(rows.sum()), "bad_by_active": next(rates), "bad_by_candidate": next(rates)}
            )
        groups = _accepts_by_group(recent, view.options.protected, bands, old_accepts, new_accepts)
    scored = [replace(labels, p_good=expit(version.logit(book.cases))) for version in both]
    outcomes = labels[labels.ended & (labels.weight > 0)]
    return {
        "active": active.number,
        "candidate": candidate.number,
        "changed": _differences(active, candidate),
        "applications": len(cells),
        "swap_set": swaps,
        "groups": groups,
        "outcomes": len(outcomes),
        "bad": int((~outcomes.good).sum()),
        "open": still_open,
        "performance": {"active": performance(scored[0]), "candidate": performance(scored[1])},
        "gini_gain": gini(scored[1], minus=scored[0].p_good),
    }


def documentation(session: Session, number: int | None) -> Documentation:
    with session.reading() as (connection, replica):
        view = replica.view
        version = replica.look_up(connection, number or (view.version.number if view.version else view.last_number))
        later = _new_outcomes(view, version)[1].counted()
        trained_on = performance(_outcomes_at_training(view, version))
    promotions = [change for change in view.changes if change.values.get("version") == version.number]
    sample = view.store.sample.cases(version.features)
    source = f"{session.database.name}, entry {replica.entry:,}"
    is_tested = min(later.good.sum(), (~later.good).sum()) >= _ENOUGH_TO_TEST
    held_out = None if is_tested else _held_out(session, version)
    return Documentation(version, view, promotions, sample, performance(later), held_out, trained_on, source)


def _held_out(session: Session, version: ModelVersion) -> dict[str, Any] | None:
    data = TrainingData.of(session, version.number)
    test = data.held_out() if data else None
    figures = performance(test.labels) if test else None
    return figures | {"since": test.since} if test and figures else None


def performance(labels: Labels) -> dict[str, Any] | None:
    """Gini and calibration of estimates against outcomes; None if there are no outcomes."""
    labels = labels.counted()
    if not labels.ended.any():
        return None
    actual = labels.bad_rate()
    return {
        "cases": int(labels.ended.sum()),
        "gini": gini(labels),
        "predicted_bad": 1 - labels.predicted_good,
        "actual_bad": actual[0] if actual else None,
        "is_calibrated": actual is None or bool(actual[1] <= 1 - labels.predicted_good <= actual[2]),
        "calibration": calibration(labels, _BANDS),
    }


def _new_outcomes(view: PolicyView, version: ModelVersion) -> tuple[Book, Labels]:
    """The accepts, with labels for what has shown of them since this version was trained."""
    store = view.store
    if view.timing and not np.isnan(version.lineage.time):
        book = _book(view, version, store["status"] != Status.WITHDRAWN)
        return book, book.labels(since=version.lineage.time)
    book = _book(view, version, has_ended(view.store["status"]) & (store["reported"] > version.lineage.reports))
    return book, book.labels()


def _outcomes_at_training(view: PolicyView, version: ModelVersion) -> Labels:
    """The accepts as they stood when this version was trained."""
    store = view.store
    known_then = has_ended(view.store["status"]) & (store["reported"] <= version.lineage.reports)
    if not (view.timing and version.lineage.open):
        return _book(view, version, known_then).labels()
    then = version.lineage.time
    book = _book(view, version, (store["status"] != Status.WITHDRAWN) & ~(store["decided_at"] > then))
    status = np.where(book.known_at > then, Status.PENDING, book.status)
    return replace(book, status=status, now=float(np.fmin(then, book.now))).labels()


def _book(view: PolicyView, version: ModelVersion, wanted: Flags) -> Book:
    """A book of an even sample of the `wanted` accepts, with this version's estimates."""
    rows = np.flatnonzero(wanted & ~view.store["erased"])
    rows = rows[thinned(rows, _MAX_OUTCOMES)]
    return of_accepts(view, rows, expit(version.logit(view.store.cases[rows])))


def _accepts_by_group(
    cases: Cases, protected: Sequence[str], bands: Mapping[str, Sequence[float]], active: Flags, candidate: Flags
) -> list[dict[str, Any]]:
    """The share of each protected group that each version would accept."""
    rows = []
    for column, groups in groups_by_column(cases, protected, bands).items():
        for name in np.unique(groups).tolist():
            members = groups == name
            shares = {"active": float(active[members].mean()), "candidate": float(candidate[members].mean())}
            rows.append({"column": column, "group": name, "cases": int(members.sum()), **shares})
    return rows


def _verdicts(version: ModelVersion, cases: Cases) -> tuple[Floats, Flags]:
    """Each case's P(good), and whether the version alone would accept it."""
    logit = version.logit(cases)
    return expit(logit), version.accepts(cases, logit)


def _setting(version: ModelVersion, name: str) -> object:
    if name in ("gain", "loss") and version.settings.get("interest") is not None:
        return "from each loan's terms"
    return "not set" if version.settings[name] is None else version.settings[name]


def _differences(old: ModelVersion, new: ModelVersion) -> list[str]:
    found = [
        f"{name}: {_setting(new, name)}, and was {_setting(old, name)}"
        for name in old.settings
        if _setting(new, name) != _setting(old, name)
    ]
    found += ["the points are set by hand"] * (has_points(new.model) and new.model.is_set_by_hand)
    found += [f"the column {name} is new" for name in new.features.names if name not in old.features.names]
    return found + [f"the column {name} is gone" for name in old.features.names if name not in new.features.names]
