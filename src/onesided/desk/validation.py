"""What a validator asks of a desk's model versions: a comparison of two, and the facts that document one."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from onesided.data.cases import Cases
from onesided.desk import auditing
from onesided.desk.ledger import journal
from onesided.desk.session import Session
from onesided.engine.events import Change
from onesided.engine.view import PolicyView
from onesided.metrics.performance import calibration, gini
from onesided.training.status import Status
from onesided.training.version import ModelVersion
from onesided.utils.arrays import Flags, Floats, expit, thinned
from onesided.utils.errors import InputError

_RECENT, _MAX_OUTCOMES, _BANDS = 5000, 200_000, 5


class Documentation(NamedTuple):
    """The facts about one version.

    Attributes:
        sample: Applications like those that it meets, in its columns.
        new, trained_on: Its `performance` on the outcomes that came after its training, and on those before.
    """

    version: ModelVersion
    view: PolicyView
    promotions: list[Change]
    sample: Cases
    new: dict[str, Any] | None
    trained_on: dict[str, Any] | None
    source: str


def comparison(session: Session, number: int | None) -> dict[str, Any]:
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
        cases, good = _outcomes(view, max(active.lineage.reports, candidate.lineage.reports), later=True)
        still_open = int(view.store.counts[Status.PENDING])
    both = (active, candidate)
    swaps = []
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
    scores = [expit(version.logit(cases)) for version in both]
    return {
        "active": active.number,
        "candidate": candidate.number,
        "changed": _differences(active, candidate),
        "applications": len(cells),
        "swap_set": swaps,
        "outcomes": len(good),
        "bad": int((~good).sum()),
        "open": still_open,
        "performance": {name: performance(p, good) for name, p in zip(("active", "candidate"), scores, strict=True)},
        "gini_gain": gini(scores[1], good, minus=scores[0]),
    }


def documentation(session: Session, number: int | None) -> Documentation:
    with session.reading() as (connection, replica):
        view = replica.view
        version = replica.look_up(connection, number or (view.version.number if view.version else view.last_number))
        parts = [_outcomes(view, version.lineage.reports, later=later) for later in (True, False)]
    new, trained_on = (performance(expit(version.logit(cases)), good) for cases, good in parts)
    promotions = [change for change in view.changes if change.values.get("version") == version.number]
    sample = view.store.sample.cases(version.features)
    source = f"{session.database.name}, entry {replica.entry:,}"
    return Documentation(version, view, promotions, sample, new, trained_on, source)


def performance(p_good: Floats, good: Flags) -> dict[str, Any] | None:
    """Gini and calibration of estimates against outcomes; None if there are no outcomes."""
    if not len(good):
        return None
    bands = calibration(pl.DataFrame({"p_good": p_good, "good": good}), _BANDS)
    rates = {"predicted_bad": float(1 - p_good.mean()), "actual_bad": float(1 - good.mean())}
    return {"cases": len(good), "gini": gini(p_good, good), **rates, "calibration": bands}


def _outcomes(view: PolicyView, reports: int, *, later: bool) -> tuple[Cases, Flags]:
    """The cases whose outcomes came after, or else by, the store's report with this number. Presumed ones are good."""
    store = view.store
    ended = ((store["status"] <= Status.GOOD) | (store["status"] == Status.PRESUMED)) & ~store["erased"]
    rows = np.flatnonzero(ended & ((store["reported"] > reports) == later))
    rows = rows[thinned(rows, _MAX_OUTCOMES)]
    return store.cases[rows], store["status"][rows] != Status.BAD


def _verdicts(version: ModelVersion, cases: Cases) -> tuple[Floats, Flags]:
    """Each case's P(good), and whether the version alone would accept it."""
    logit = version.logit(cases)
    return expit(logit), version.accepts(cases, logit)


def _differences(old: ModelVersion, new: ModelVersion) -> list[str]:
    found = [
        f"{name}: {new.settings[name]}, and was {was}"
        for name, was in old.settings.items()
        if new.settings[name] != was
    ]
    found += [f"the column {name} is new" for name in new.features.names if name not in old.features.names]
    return found + [f"the column {name} is gone" for name in old.features.names if name not in new.features.names]
