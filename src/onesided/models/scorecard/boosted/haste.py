"""Riskier cases turn bad sooner.

So the bad outcomes of a young book overstate how much its cases differ. Where the book has shown a share F of its bad
outcomes, a case is taken to have shown F^s of its own. The logarithm of s is a multiple of its logit.
"""

from dataclasses import replace

import numpy as np

from onesided.models.dated import DatedRows
from onesided.utils.arrays import Floats

_MIN_BADS = 10
_SLOPES = np.linspace(0, 0.6, 25)
_PRIOR_MEAN, _PRIOR_SD = 0.1, 0.15
_QUANTILES = np.linspace(0.025, 0.975, 20)
_LOG_SHARES = np.linspace(-8, 0, 33)
_MAX_LOG_POWER = 1.0


def hastened(rows: DatedRows, logit: Floats) -> DatedRows:
    """Return the rows with each open case's age weighed by its own share. The book's share stays as it is."""
    (bad,) = (rows.earliness > 0).nonzero()
    if len(bad) < _MIN_BADS or not rows.by_age.any():
        return rows
    safety = _beyond_maturity(logit + rows.shift, rows.maturity)
    safety = safety - safety[bad].mean()
    slope = _slope(safety[bad], rows.earliness[bad])
    power = np.exp((slope * safety).clip(-_MAX_LOG_POWER, _MAX_LOG_POWER))

    log_shown = np.log(rows.shown).clip(min=_LOG_SHARES[0])
    of_book = np.log(np.exp(np.outer(_LOG_SHARES, np.quantile(power[bad], _QUANTILES))).mean(axis=1))
    own = rows.shown * np.exp(log_shown * power - np.interp(log_shown, _LOG_SHARES, of_book))
    to_come = (1 - own.clip(max=1)) / (1 - rows.shown).clip(min=1e-9)
    return replace(rows, by_age=rows.by_age * np.where(rows.shown < 1 - 1e-6, to_come, 1))


def _beyond_maturity(logit: Floats, maturity: Floats) -> Floats:
    """The part of the logit that does not go with the maturity. A long case is riskier for being long, not quicker."""
    length = np.log(maturity) if np.isfinite(maturity).all() else np.zeros(len(logit))
    length = length - length.mean()
    return np.asarray(logit - length * (length @ logit) / (length @ length + 1e-6))


def _slope(safety: Floats, earliness: Floats) -> float:
    """The likeliest slope, given that the earliness of each bad outcome is exponential with the rate s."""
    fit = -len(safety) * np.log(np.exp(np.outer(_SLOPES, safety)) @ earliness)
    return float(_SLOPES[np.argmax(fit - ((_SLOPES - _PRIOR_MEAN) / _PRIOR_SD) ** 2 / 2)])
