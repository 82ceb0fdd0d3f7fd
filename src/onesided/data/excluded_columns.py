"""The columns that a settings file keeps from the model: those known too late, and those that are not features."""

import re
from collections.abc import Mapping
from typing import Any

from onesided.data.formulas import parse
from onesided.options.declare import from_options
from onesided.options.groups import ColumnOptions


def excluded_columns(settings: Mapping[str, Any]) -> set[str]:
    """Name the outcome, id and date columns and those that only the profit uses, unless they are listed as features."""

    def columns_of(*names: str) -> set[str]:
        texts = [text for name in names if isinstance(text := settings.get(name), str)]
        # With no table at hand, a bare name with spaces has to be told from a formula by its looks.
        return {c for text in texts for c in ([text] if re.fullmatch(r"[\w .]+", text) else parse(text).columns)}

    roles = {settings[name] for name in ("target", "id", "date", "outcome_date", "sample_weight") if name in settings}
    late = columns_of("profit") - columns_of("gain", "loss", "exposure", "amount", "incumbent", "prior")
    return (roles | late) - set(from_options(ColumnOptions, settings).features)
