"""Training a candidate, looking a version up, and listing them all."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from numbers import Integral
from typing import Any, cast

import numpy as np
import polars as pl

from onesided.data.cases import PRIOR
from onesided.engine.events import Change, Learned, Registered
from onesided.engine.planner import Planner
from onesided.io.parsing.columns import as_times
from onesided.models.capabilities import has_points
from onesided.models.scorecard.points.editing import EditedTable
from onesided.options.times import in_days
from onesided.training.registry import Record, record_of, version_of
from onesided.training.trainer import Update, is_surprised
from onesided.training.version import ModelVersion
from onesided.utils.errors import InputError
from onesided.utils.forks import require_polars_threads

SUMMARY = {
    "version": pl.Int64,
    "fit": pl.Int64,
    "trained_at": pl.Float64,
    "good": pl.Int64,
    "bad": pl.Int64,
    "open": pl.Int64,
    "first_case": pl.Float64,
    "last_case": pl.Float64,
    "columns": pl.String,
}
"""The facts about a version. A small update leaves the last three to the version `fit`."""


def candidate(planner: Planner, *, allow_blank: bool = False) -> Update:
    """Fit in full on all that is known, which with `allow_blank` may be nothing. This is slow, and changes nothing."""
    state = planner.state
    update = Update(None, planner.snapshot())
    if len(planner.store) or allow_blank:
        with planner.threads():
            update = planner.trainer.fit_now(state.learner, update.snapshot, state.time)
    if not (update.version or allow_blank):
        raise InputError("There is nothing to train on yet. Give a history, or report some outcomes first.")
    return update


def candidate_from_points(planner: Planner, source: Any) -> ModelVersion:
    """Build a version from an edited table of points. It is fitted on the table's bins, for the points left empty."""
    trainer = planner.trainer
    if not has_points(trainer.unfitted):
        raise InputError("A table of points needs a policy whose model is a PointsScorecard (--model points).")
    if not planner.options.approval:
        raise InputError("Without approval, the next update would replace these points. Configure approval first.")
    if not len(planner.store):
        raise InputError("A table of points needs the columns of some cases. Give a history first.")
    snapshot = planner.snapshot()
    features = snapshot.features
    table = EditedTable.read(source, features, snapshot.constraints, trainer.unfitted.bins)
    bins = table.bins(features)
    trainer = replace(trainer, unfitted=replace(trainer.unfitted, bins=bins))
    constraints = replace(snapshot.constraints, special=table.special)
    snapshot = replace(snapshot, features=features.only(bins), constraints=constraints)
    with planner.threads():
        version = trainer.fit_now(None, snapshot, planner.state.time).version
    assert version is not None
    assert has_points(version.model)
    model = table.applied_to(version.model)
    table.refuse_unless_monotone(model)
    table.note_slips(model, planner.store.formats)
    return replace(version, model=model, features=features)


def registered(planner: Planner, version: ModelVersion) -> Registered:
    """Give a version that comes from a table of points its number and its cut-off."""
    numbered = planner.assign_number(Learned(version, None, "fit", takes_over=False), asked_for=True).version
    return Registered(cast(ModelVersion, record_of(numbered)))


def due(planner: Planner) -> Update:
    """Do the learning that plans have left for later. This may be slow, and changes nothing."""
    state = planner.state
    trainer = planner.trainer
    snapshot = planner.snapshot()
    if planner.store.schema is None:
        return Update(None, snapshot)
    with planner.threads():
        update = trainer.after_reports(state.learner, snapshot, state.time)
        surprised = is_surprised(state.learner) and not state.weights
        if update.version is None and (surprised or trainer.is_outgrown(state.learner, snapshot)):
            return trainer.fit_now(state.learner, snapshot, state.time)
    return update


def look_up(planner: Planner, number: Any, fetch: Callable[[int], Record] | None = None) -> ModelVersion:
    """Return the version with this number, ready to score. By default its record is in the policy's own registry."""
    state = planner.state
    if isinstance(number, bool) or not isinstance(number, Integral) or not 1 <= int(number) <= state.last_number:
        known = (
            f"The versions go from 1 to {state.last_number}." if state.last_number else "No model has been trained yet."
        )
        raise InputError(f"There is no version {number!r}. {known}")
    for version in (state.learner, state.version):
        if version and version.number == number:
            return version
    if fetch is None and number not in state.registry.records:
        raise InputError(f"Version {number} took over by itself, and this policy keeps only the latest such versions.")
    with planner.threads():
        return version_of(int(number), fetch or state.registry.records.__getitem__, planner.trainer.unfitted)


def logged(at: float, by: Any, note: Any, **values: Any) -> Change:
    """Check who makes a change and why, and return its line for the change log."""
    for name, text in (("by", by), ("note", note)):
        if not (text is None or isinstance(text, str)):
            raise InputError(f"{name} must be text, not {text!r}.")
    return Change(at, by, note, values)


def points_table(version: ModelVersion | None) -> pl.DataFrame:
    if version is None or not has_points(version.model):
        raise InputError("Only a fitted PointsScorecard has a table of points.")
    return version.model.table()


def summary(record: Record) -> dict[str, Any]:
    lineage = record.lineage
    facts: list[Any] = [record.number, record.fit, lineage.time, lineage.good, lineage.bad, lineage.open]
    if isinstance(record, ModelVersion):
        facts += [*record.period, ", ".join(name for name in record.features.names if name != PRIOR)]
    return dict.fromkeys(SUMMARY) | {name: fact for name, fact in zip(SUMMARY, facts, strict=False) if fact == fact}


def versions_frame(
    summaries: Iterable[dict[str, Any]], active: ModelVersion | None, changes: Sequence[Change]
) -> pl.DataFrame:
    """Lay out the versions' facts, with the latest promotion of each by a person."""
    promotions = {1: Change(np.nan, None, "The policy started with this version.", {})}
    promotions |= {change.values["version"]: change for change in changes if "version" in change.values}
    promoted = _log_frame(list(promotions.values())).select(
        pl.Series("version", list(promotions), pl.Int64), promoted_at="at", promoted_by="by", note="note"
    )
    frame = pl.DataFrame(list(summaries), SUMMARY).sort("version")
    inherited = pl.col("first_case", "last_case", "columns").first().over("fit")
    return (
        frame.with_columns(inherited)
        .select(
            "version",
            (pl.col("version") == (active.number if active else 0)).alias("active"),
            pl.when(pl.col("fit") == pl.col("version")).then(pl.lit("fit")).otherwise(pl.lit("update")).alias("kind"),
            as_times(pl.col("trained_at")),
            "good",
            "bad",
            "open",
            as_times(pl.col("first_case", "last_case")),
            "columns",
        )
        .join(promoted, on="version", how="left", maintain_order="left")
    )


def changes_frame(changes: Sequence[Change]) -> pl.DataFrame:
    """Lay out the change log, with a row for each option that was set and for each promotion."""
    lines = [(change, name, value) for change in changes for name, value in change.values.items()]
    return _log_frame([change for change, _, _ in lines]).with_columns(
        option=pl.Series([name for _, name, _ in lines], dtype=pl.String),
        value=pl.Series([_as_text(value) for _, _, value in lines], dtype=pl.String),
    )


def _as_text(value: Any) -> str | None:
    """Write an option's value much as a flag takes it."""
    if isinstance(value, Mapping):
        return "; ".join(f"{name}={_as_text(each)}" for name, each in value.items())
    if isinstance(value, tuple | list):
        return ", ".join(str(_as_text(each)) for each in value)
    if isinstance(value, timedelta):
        return f"{in_days(value):g}d"
    return None if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)


def _log_frame(changes: Sequence[Change]) -> pl.DataFrame:
    require_polars_threads()
    rows = [(change.at, change.by, change.note) for change in changes]
    frame = pl.DataFrame(rows, {"at": pl.Float64, "by": pl.String, "note": pl.String}, orient="row")
    return frame.with_columns(as_times(pl.col("at").fill_nan(None)))
