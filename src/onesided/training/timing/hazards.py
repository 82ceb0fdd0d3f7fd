"""The hazard of one ending: Cox's regression for the pace, and a trend that goes on beyond the oldest cases."""

from dataclasses import dataclass

import numpy as np

from onesided.models import laplace
from onesided.utils.arrays import Flags, Floats, Integers

MAX_LOG_PACE = 8.0
_PACE_SD = 0.25
_MAX_STEPS, _TOLERANCE = 12, 0.1

_TREND_MEAN = np.array([1.0, 0.0])
"""The prior mean of b and c in the trend t^b (1 - t)^c, with t in maturities."""
_RISE_SD = 0.5
_FALL_SD_BY_AGE = ((0.45, 0.65), (0.5, 2.0))
"""The prior deviation of c, by the age that the book knows. A hazard that falls in the first half of a life may well
level out, so only a later fall is trusted to go on."""
_MAX_RISE, _LATEST_AGES = 1.5, 0.7
"""Beyond the known ages, the hazard is at most this many times the one that was seen from this share of them on."""


@dataclass(frozen=True, eq=False)
class Ending:
    """One way of ending, bad or good, in a sample of cases and a range of bins.

    Attributes:
        exposure: How much of each bin each case was at risk in, times its weight.
        events, counts: The weight of such endings, by case and by bin.
    """

    exposure: Floats
    events: Floats
    counts: Floats

    @classmethod
    def of(cls, exposure: Floats, last_bin: Integers, ends: Flags, weight: Floats, bins: slice) -> "Ending":
        """Count the cases that `ends` marks, where their `last_bin` is among `bins`."""
        # Sampling must not pass for evidence, so the weights are scaled to the number of endings really seen.
        weight = weight / weight[ends if ends.any() else slice(None)].mean()
        events = weight * (ends & (bins.start <= last_bin) & (last_bin < bins.stop))
        counts = np.bincount(last_bin, events, exposure.shape[1])[bins].astype(float)
        return cls((exposure[:, bins] * weight[:, None]).astype(np.float32), events, counts)

    def at_risk(self, pace: Floats | None = None) -> Floats:
        pace = np.ones(len(self.events)) if pace is None else pace
        return np.asarray(pace.astype(np.float32) @ self.exposure, dtype=float)

    def chances(self, pace: Floats | None = None) -> Floats:
        """Breslow's estimate of the chance of this ending in each bin, for a case whose pace is 1."""
        return np.asarray(self.counts / np.maximum(self.at_risk(pace), 1e-9))

    def expected(self, pace: Floats | None = None) -> Floats:
        """How many such endings each case should have had by now."""
        return np.asarray((1 if pace is None else pace) * (self.exposure @ self.chances(pace).astype(np.float32)))

    def pace_weights(self, features: Floats) -> Floats:
        """Maximise Cox's partial likelihood, under a ridge, by damped Newton steps."""
        used = self.counts > 0
        counts = self.counts[used]
        exposure = self.exposure[:, used]

        def objective(weights: Floats) -> float:
            pace = pace_of(features, weights)
            likelihood = self.events @ np.log(pace) - counts @ np.log(self.at_risk(pace)[used] + 1e-30)
            return float(likelihood - weights @ weights / _PACE_SD**2 / 2)

        weights = np.zeros(features.shape[1])
        best = objective(weights)
        for _ in range(_MAX_STEPS if used.any() else 0):
            pace = pace_of(features, weights)
            expected = self.expected(pace)
            typical = exposure.T @ (features * pace[:, None].astype(np.float32)) / self.at_risk(pace)[used, None]
            information = laplace.gram(features, expected) - laplace.gram(typical, counts)
            slope = (self.events - expected) @ features - weights / _PACE_SD**2
            move = np.linalg.solve(information + np.eye(len(weights)) / _PACE_SD**2, slope)
            before = best
            for size in 0.5 ** np.arange(8):
                reached = objective(weights + size * move)
                if reached > best:
                    weights = weights + size * move
                    best = reached
                    break
            if best - before < _TOLERANCE:
                break
        return weights

    def extended(self, pace: Floats, edges: Floats, known_until: float, *, bounded: bool, by_shorter: bool) -> Floats:
        """As `chances`, but drawn toward a smooth trend, with the weight of one ending, in the later bins.

        So the counts rule where they are many, and the trend where no case is so old. The `edges` of the bins and
        `known_until`, which is the age that enough cases have reached, are in maturities. Unless the cases are
        `bounded` by a maturity, that unit is itself a guess.

        If only cases of a shorter maturity have reached that age, it is known `by_shorter`. Those wind down toward
        their own end, which says nothing of longer ones. So from their latest ages on, the hazard is that of mid-life.
        """
        chances = self.chances(pace)
        at_risk = self.at_risk(pace)
        if not self.counts[1:].any():
            return chances
        later = slice(max(int(self.counts.cumsum().searchsorted(self.counts.sum() / 3)), 1), None)
        ages = (edges[1:] + edges[:-1])[later] / 2
        widths = np.diff(edges)[later]
        prior_sd = np.array([_RISE_SD, np.interp(known_until if bounded else 1, *_FALL_SD_BY_AGE)])
        rate = _trend(ages, self.counts[later], at_risk[later] * widths, prior_sd)
        old = ages > _LATEST_AGES * known_until
        latest = (self.counts[later][old].sum() + 0.5) / max(at_risk[later][old] @ widths[old], 1e-9)
        trend = np.where(ages > known_until, np.minimum(rate, _MAX_RISE * latest), rate) * widths
        chances[later] = trend * (self.counts[later] + 1) / (trend * at_risk[later] + 1)
        if by_shorter and not old.all():
            mid_life = self.counts[later][~old].sum() / (at_risk[later][~old] @ widths[~old])
            chances[later] = np.where(old, mid_life * widths, chances[later])
        return chances


def pace_of(features: Floats, weights: Floats) -> Floats:
    log_pace = features @ weights.astype(np.float32)
    return np.asarray(np.exp(log_pace.clip(-MAX_LOG_PACE, MAX_LOG_PACE), dtype=float))


def _trend(age: Floats, counts: Floats, time_at_risk: Floats, prior_sd: Floats) -> Floats:
    """Fit the hazard a t^b (1 - t)^c by Poisson regression, and return it at each age t."""
    terms = np.column_stack([np.log(age), np.log((1 - age).clip(min=0.02))])

    def rate(shape: Floats) -> Floats:
        log_rate = terms @ shape
        relative = np.exp((log_rate - log_rate[time_at_risk > 0].max()).clip(max=30))
        return np.asarray(relative * counts.sum() / (relative @ time_at_risk))

    shape = _TREND_MEAN
    for _ in range(2 * _MAX_STEPS):
        expected = rate(shape) * time_at_risk
        centred = terms - expected @ terms / expected.sum()
        slope = (counts - expected) @ terms - (shape - _TREND_MEAN) / prior_sd**2
        move = np.linalg.solve(centred.T * expected @ centred + np.diag(prior_sd**-2), slope)
        # A step may change the rate, where it is measured, by a factor of about e at most.
        shape = shape + move / max(1.0, float(np.sqrt(expected @ (centred @ move) ** 2 / expected.sum())))
        if abs(move).max() < 0.01:
            break
    return rate(shape)
