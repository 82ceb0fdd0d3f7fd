"""Taking in early signals on accepted cases."""

import os
from typing import Any

import numpy as np

from onesided.data.cases import Cases, Schema
from onesided.data.codes import with_words_apart
from onesided.data.formats import ColumnFormats
from onesided.data.intake import intake
from onesided.engine import arguments
from onesided.engine.events import Event, SignalsReceived
from onesided.engine.outcomes import DAYS_OF_GRACE
from onesided.engine.planner import Planner
from onesided.io.parsing.columns import as_dicts, named_columns
from onesided.io.parsing.labels import refuse_repeats, respelled
from onesided.io.reading import read
from onesided.models.capabilities import learns_from_ages
from onesided.options.groups import ReadOptions
from onesided.training.signal_log import SignalLog
from onesided.utils.errors import InputError, notify, refuse_rows


def plan_signals(planner: Planner, ids: Any, data: Any, at: Any, prefix: str = "") -> list[Event]:
    """Check signals, and return the events that store those not seen before. No model learns from them here."""
    if not learns_from_ages(planner.trainer.unfitted):
        raise InputError("Signals need one of our scorecards as the model, such as the default.")
    store = planner.store
    log = planner.store.signals
    cells, formats = _typed(data, log, planner.reads_history)
    keys = arguments.keys_of(arguments.as_list(ids, prefix + "ids", len(cells)))
    rows = store.find(keys)
    times, time = arguments.times(at, len(cells), planner.state.time, prefix + "at")
    undated = np.isnan(store["decided_at"][rows])
    refuse_rows(undated, keys, lambda id, _: f"A signal counts by its case's age, but {id!r} has no date.", "ids")
    early = times <= store["decided_at"][rows] - DAYS_OF_GRACE
    refuse_rows(early, keys, lambda id, _: f"Case {id!r} has a signal from before it was accepted. Check at=.", "ids")
    new = log.is_new(rows, times, cells) & ~store["erased"][rows]
    if not new.any():
        return []
    if np.isnan(store.reported_at) and np.isnan(store["known_at"]).all():
        planner.notices.notify("early-signals", "Signals are kept, but not used until outcomes with dates have come.")
    return [SignalsReceived(store["key"][rows[new]], times[new], cells[new], formats), *planner.state.until(time)]


def _typed(data: Any, log: SignalLog, history: bool) -> tuple[Cases, ColumnFormats]:
    """Parse signals with the column types and formats of the earlier ones. Columns may be new or missing."""
    if isinstance(data, Cases):
        return data, log.formats
    if isinstance(data, str | os.PathLike):
        table = read(data, ReadOptions())
        sound_columns = [name for name in table.found.columns if not table.has_faulty_rows(name)]
        for notice in table.checked(sound_columns):
            notify("reading", notice)
        data = table.frame
    known = log.schema or Schema((), ())
    given = named_columns(data)
    refuse_repeats(given)
    given = dict(zip(respelled(given, known.names), given.values(), strict=True))
    columns = with_words_apart(given, known.kind)
    if columns.keys() != given.keys():
        data = as_dicts(columns)
    new_columns = [name for name in columns if name not in known.kind]
    schema = known.plus(new_columns, "empty")
    cells, formats = intake(data, schema, log.formats, optional=known.names, history=history)
    if len(cells) and not schema.names:
        raise InputError("The signals have no column.")
    return cells, formats
