"""Riskier cases turn bad sooner.

So the bad outcomes of a young book overstate how much its cases differ. Where the book has shown a share F of its bad
outcomes, a case is taken to have shown F^s of its own. The logarithm of s is a multiple of its logit.
"""

from dataclasses import dataclass, replace

import numpy as np

from onesided.models.dated import DatedRows
from onesided.utils.arrays import Floats

_MIN_BADS = 10
_SLOPES = np.linspace(0, 0.6, 25)
_PRIOR_MEAN, _PRIOR_SD = 0.1, 0.15
_TYPICAL = np.linspace(0.025, 0.975, 20)
_LOG_SHARES = np.linspace(-8, 0, 33)
_MAX_LOG_POWER = 1.0


@dataclass(frozen=True, eq=False)
class Haste:
    """`slope` is that multiple, and `typical` holds the logits of some typical bad cases."""

    slope: float
    typical: Floats

    @classmethod
    def of(cls, rows: DatedRows, logit: Floats) -> "Haste | None":
        """Learn the slope from the bad cases. The `earliness` of each is exponential, with the rate s."""
        (bad,) = (rows.earliness > 0).nonzero()
        if len(bad) < _MIN_BADS or not rows.by_age.any():
            return None
        log_power = _SLOPES[:, None] * (logit[bad] - logit[bad].mean())
        fit = -len(bad) * np.log(np.exp(log_power) @ rows.earliness[bad])
        slope = _SLOPES[np.argmax(fit - ((_SLOPES - _PRIOR_MEAN) / _PRIOR_SD) ** 2 / 2)]
        return cls(float(slope), np.quantile(logit[bad], _TYPICAL))

    def applied(self, rows: DatedRows, logit: Floats) -> DatedRows:
        """Return the rows with each open case's age weighed by its own share. The book's share stays as it is."""
        log_shown = np.log(rows.shown).clip(min=_LOG_SHARES[0])
        of_book = np.log(np.exp(np.outer(_LOG_SHARES, self._power(self.typical))).mean(axis=1))
        own = rows.shown * np.exp(log_shown * self._power(logit) - np.interp(log_shown, _LOG_SHARES, of_book))
        to_come = (1 - own.clip(max=1)) / (1 - rows.shown).clip(min=1e-9)
        return replace(rows, by_age=rows.by_age * np.where(rows.shown < 1 - 1e-6, to_come, 1))

    def _power(self, logit: Floats) -> Floats:
        return np.asarray(np.exp((self.slope * (logit - self.typical.mean())).clip(-_MAX_LOG_POWER, _MAX_LOG_POWER)))


def hastened(rows: DatedRows, logit: Floats) -> DatedRows:
    haste = Haste.of(rows, logit)
    return haste.applied(rows, logit) if haste else rows
