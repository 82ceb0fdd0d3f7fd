"""A correction for riskier cases turning bad sooner.

Without it, the early bad outcomes of a young book overstate how much its cases differ. Let F(t) be the share of the
book's bad outcomes that show by age t. A single case is taken to have F(t)^s, a proportional reversed hazards model,
where ln(s) is linear in its logit. So a safer case has a higher s, and turns bad later if it does.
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
    """Return the rows with `by_age` corrected for each open case's own timing F^s, in place of the book's F.

    F^s is rescaled so that its mean over the bad cases is still F.
    """
    (bad,) = (rows.earliness > 0).nonzero()
    if len(bad) < _MIN_BADS or not rows.by_age.any():
        return rows
    safety = _beyond_maturity(logit + rows.shift, rows.maturity)
    safety = safety - safety[bad].mean()
    slope = _slope(safety[bad], rows.earliness[bad])
    power = np.exp((slope * safety).clip(-_MAX_LOG_POWER, _MAX_LOG_POWER))

    # ln(the mean of F^s over the bad cases), on a grid of ln(F) and then for each row.
    typical_powers = np.quantile(power[bad], _QUANTILES)
    log_mean_on_grid = np.log(np.exp(np.outer(_LOG_SHARES, typical_powers)).mean(axis=1))
    log_shown = np.log(rows.shown).clip(min=_LOG_SHARES[0])
    log_mean = np.interp(log_shown, _LOG_SHARES, log_mean_on_grid)

    own_shown = rows.shown * np.exp(log_shown * power - log_mean)
    survival_ratio = (1 - own_shown.clip(max=1)) / (1 - rows.shown).clip(min=1e-9)
    correction = np.where(rows.shown < 1 - 1e-6, survival_ratio, 1)
    return replace(rows, by_age=rows.by_age * correction)


def _beyond_maturity(logit: Floats, maturity: Floats) -> Floats:
    """Regress ln(maturity) out of the logit. A long loan is riskier for being long, but does not default sooner."""
    log_maturity = np.log(maturity) if np.isfinite(maturity).all() else np.zeros(len(logit))
    log_maturity = log_maturity - log_maturity.mean()
    return np.asarray(logit - log_maturity * (log_maturity @ logit) / (log_maturity @ log_maturity + 1e-6))


def _slope(safety: Floats, earliness: Floats) -> float:
    """Return the posterior mode of b in ln(s) = a + b * safety, on a grid, with a profiled out.

    Each bad outcome's earliness is exponential with the rate s. `safety` must have a mean of 0.
    """
    relative_rates = np.exp(np.outer(_SLOPES, safety))
    log_likelihood = -len(safety) * np.log(relative_rates @ earliness)
    penalty = ((_SLOPES - _PRIOR_MEAN) / _PRIOR_SD) ** 2 / 2
    return float(_SLOPES[np.argmax(log_likelihood - penalty)])
