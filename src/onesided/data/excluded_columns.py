"""The columns that a settings file keeps from the model: those known too late, and those that are not features."""

import re
from collections.abc import Mapping
from typing import Any

from onesided.data.formulas import parse
from onesided.data.units import split_unit
from onesided.options.declare import from_options, option_names
from onesided.options.groups import ColumnOptions, EconomicsOptions

_IN_UNITS = ("interest", "term")


def excluded_columns(settings: Mapping[str, Any]) -> set[str]:
    """Name the outcome, id and date columns and those that only the profit uses, unless they are listed as features."""

    def columns_of(*names: str) -> set[str]:
        given = [(name, text) for name in names if isinstance(text := settings.get(name), str)]
        texts = [split_unit(text, ())[0] if name in _IN_UNITS else text for name, text in given]
        # With no table at hand, a bare name with spaces has to be told from a formula by its looks.
        return {c for text in texts for c in ([text] if re.fullmatch(r"[\w .]+", text) else parse(text).columns)}

    roles = {settings[name] for name in ("target", "id", "date", "outcome_date", "sample_weight") if name in settings}
    late = columns_of("profit") - columns_of(*option_names(EconomicsOptions), "exposure", "incumbent", "prior")
    return (roles | late) - set(from_options(ColumnOptions, settings).features)
