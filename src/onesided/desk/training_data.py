"""What a model version was trained on: its rows for a validator, and a test on some that a refit has not seen."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sa

from onesided.data.cases import PRIOR
from onesided.desk.books import of_accepts
from onesided.desk.ledger import entries
from onesided.desk.ledger.schema import VERSIONS
from onesided.desk.replica import Replica
from onesided.desk.session import Session
from onesided.engine.view import PolicyView
from onesided.io.parsing.columns import as_times
from onesided.metrics.performance import Labels
from onesided.models.capabilities import has_points, learns_from_ages
from onesided.models.dated import DatedRows, labels_for
from onesided.models.protocols import TrainingRows, estimate
from onesided.training.case_store import CaseStore
from onesided.training.snapshot import TrainingSnapshot
from onesided.training.status import Status
from onesided.training.version import ModelVersion
from onesided.utils.arrays import Flags, Floats, Integers, expit
from onesided.utils.errors import InputError

HELD_OUT = 0.25
"""The share of the labels that a refit is tested on."""


class HeldOut(NamedTuple):
    """A refit's estimates for cases that it has not seen. `since` is their first date; NaN for a random pick."""

    labels: Labels
    since: float


class TrainingData(NamedTuple):
    """A version with the policy as it then was. `places` are those of its `rows` in the store."""

    version: ModelVersion
    view: PolicyView
    snapshot: TrainingSnapshot
    rows: DatedRows
    places: Integers

    @classmethod
    def of(cls, session: Session, number: int | None) -> "TrainingData | None":
        """Replay the ledger up to a version. Returns None if its policy learned more before the desk was created."""
        with session.reading() as (connection, replica):
            view = replica.view
            version = replica.look_up(connection, number or (view.version.number if view.version else view.last_number))
        with session.database.reading() as connection:
            entry = connection.scalar(sa.select(VERSIONS.c.entry).where(VERSIONS.c.version == version.number))
            then = Replica.rebuilt(connection, entry or 1, session.model)
            erased = _erased_since(connection, then.view.store)
        if then.entry == 1 and then.view.store.reports != version.lineage.reports:
            return None
        snapshot = replace(then.planner.snapshot(), features=version.features, last_timing=version.timing)
        rows = snapshot.dated_rows(version.lineage.time)
        store = snapshot.store
        (places,) = np.nonzero(rows.ageing | ((store["status"] <= Status.GOOD) & ~store["erased"]))
        kept = (rows.weight > 0) & ~erased[places]
        return cls(version, then.view, snapshot, rows[kept], places[kept])

    def labels(self) -> tuple[Floats, Floats]:
        """Targets and weights with which a plain classifier allows for the open cases, as the version does."""
        risk = expit(-self.version.logit(self.rows.cases))
        target, weight = labels_for(self.rows.target, self.rows.by_age, risk)
        return target, weight * self.rows.weight

    def to_frame(self) -> pl.DataFrame:
        """The facts of each case, and then its columns. One of those that has a fact's name gets "case." before it."""
        store = self.snapshot.store
        target, weight = self.labels()
        facts = pl.DataFrame(
            {
                "id": pl.Series(store["key"][self.places].tolist(), dtype=pl.String).replace("", None),
                "at": self.rows.at,
                "open": store["status"][self.places] == Status.PENDING,
                "good": target == 1,
                "weight": weight,
                "p_good": expit(self.version.logit(self.rows.cases)),
            },
            nan_to_null=True,
        )
        cases = self.rows.cases.to_frame().drop(PRIOR, strict=False)
        cases = cases.rename({name: f"case.{name}" for name in cases.columns if name in facts.columns})
        return facts.with_columns(as_times(pl.col("at"))).hstack(cases)

    def held_out(self) -> HeldOut | None:
        """Fit the same kind of model without the latest cases, or without a random part, and score those."""
        rows = self.rows
        tested = self._latest() if rows.dated else np.random.default_rng(0).random(len(rows)) < HELD_OUT
        if tested.all() or not tested.any():
            return None
        model = self.version.model
        unfitted: Any = self.view.unfitted
        if has_points(model):
            unfitted = replace(unfitted, bins=model.bins)
        earlier: TrainingRows = rows[~tested]
        if not learns_from_ages(unfitted):
            target, weight = self.labels()
            earlier = TrainingRows(rows.cases, target, weight, rows.position)[~tested & (weight > 0)]
        refitted = unfitted.fit(earlier, self.snapshot.context)
        book = of_accepts(self.view, self.places[tested], expit(estimate(refitted, rows.cases[tested])))
        return HeldOut(book.labels(), float(rows.at[tested].min()) if rows.dated else np.nan)

    def _latest(self) -> Flags:
        """Mark the cases of the last dates, which together are worth the share `HELD_OUT` of the labels."""
        time, _ = self.rows.clock(0)
        order = time.argsort()
        known = (self.rows.known * self.rows.weight)[order].cumsum()
        first = order[known.searchsorted((1 - HELD_OUT) * known[-1])]
        return np.asarray(time >= time[first])


def _erased_since(connection: sa.Connection, store: CaseStore) -> Flags:
    """Mark the rows of an earlier store whose cases have been erased by now."""
    erased = np.zeros(len(store), dtype=bool)
    for erasure in entries.erasures(connection):
        erased[store.find([id for id in erasure.ids if id in store.row_of])] = True
        erased[erasure.unnamed] = True
    return erased


def training_rows(session: Session, number: int | None) -> pl.DataFrame:
    data = TrainingData.of(session, number)
    if data is None:
        raise InputError("That version is from before the desk was created, so the ledger cannot tell what it knew.")
    return data.to_frame()
