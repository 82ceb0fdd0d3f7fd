"""Reading a table of past cases."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from onesided.data.cases import Cases, Schema
from onesided.data.intake import to_cases
from onesided.io.parsing.columns import days_in
from onesided.io.parsing.labels import find
from onesided.io.reading import Table, read
from onesided.options.declare import from_options
from onesided.options.groups import ReadOptions, ReplayOptions, TargetOptions
from onesided.utils.arrays import Floats


def read_outcomes(source: Any, options: Mapping[str, Any]) -> Table:
    """Read a table of outcomes, keeping ids exactly as typed and forcing the date columns to be read as dates."""
    reading = from_options(ReadOptions, options)
    id = from_options(TargetOptions, options).id
    replay = from_options(ReplayOptions, options)
    as_text = filter(None, [*reading.as_text, id, options.get("audit_by")])
    as_date = filter(None, [*reading.as_date, replay.date, replay.outcome_date])
    return read(source, replace(reading, as_text=as_text, as_date=as_date))


def typed_cases(source: Table, used: Collection[str]) -> Cases:
    """Convert the `used` columns to cases. A column that the reader left as text is not parsed a second time."""
    names = tuple(name for name in source.found.columns if name in used)
    schema = Schema(names, tuple("text" if source.found.kinds[name] == "text" else "empty" for name in names))
    return to_cases(source.frame, schema)


def days_of(source: Table, name: str) -> Floats:
    name = find(name, source.found.columns)
    return np.floor(days_in(name, source.found.columns[name]))
