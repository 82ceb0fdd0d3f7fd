"""How much of a case's risk shows by a given age."""

from typing import Any

import numpy as np

from onesided.data.cases import Cases
from onesided.data.formats import ColumnFormats
from onesided.data.maturities import maturities_in
from onesided.options.groups import HorizonOptions
from onesided.options.times import in_days
from onesided.training.timing import Curves
from onesided.training.version import ModelVersion
from onesided.utils.arrays import Floats
from onesided.utils.errors import InputError


def shown_by(horizon: Any, cases: Cases, version: ModelVersion | None, formats: ColumnFormats, now: float) -> Floats:
    """For each case, P(it turns bad within `horizon` of its decision | it turns bad at all)."""
    days = in_days(HorizonOptions(horizon=horizon).horizon)
    return curves_of(cases, version, formats, now).shown(days)


def curves_of(cases: Cases, version: ModelVersion | None, formats: ColumnFormats, now: float) -> Curves:
    """The timing of cases that are decided `now`, by this version and the maturity that it was trained with."""
    if version is None or version.timing is None:
        raise InputError(
            "This model version does not know when outcomes show. Give the cases their dates (at=) and the outcomes "
            "theirs (known_at= in fit, at= in observe), and train a new version."
        )
    stated_maturity = version.settings["maturity"]
    good_after = in_days(version.settings["good_after"]) or np.inf
    maturity = maturities_in(cases, stated_maturity, version.settings["term"], formats.styles, strict=False)
    if maturity is None:
        maturity = np.full(len(cases), in_days(stated_maturity) or np.inf)
    decided_at = np.full(len(cases), now)
    return version.timing.of(cases, decided_at, maturity.clip(max=good_after))
