"""The cause-specific hazard of one ending: Cox regression, Breslow's baseline, and its extrapolation to older ages.

A case's *pace* is its hazard ratio, exp(features @ weights).
"""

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
"""The prior standard deviation of c, interpolated by the oldest observed age: (ages in maturities, deviations).
A hazard that falls in the first half of a life may well level out, so only a later fall is trusted to go on."""
_LATEST_AGES = 0.7
"""The latest ages are those above this share of the oldest observed age."""
_MAX_RISE = 1.5
"""An extrapolated hazard is at most this many times the mean hazard at the latest ages."""


@dataclass(frozen=True, eq=False)
class Ending:
    """One way of ending, bad or good, in a sample of cases and a range of bins.

    Attributes:
        exposure: The fraction of each bin (columns) for which each case (rows) was at risk, times its weight.
        events, counts: The weight of such endings, by case and by bin.
    """

    exposure: Floats
    events: Floats
    counts: Floats

    @classmethod
    def of(cls, exposure: Floats, last_bin: Integers, ends: Flags, weight: Floats, bins: slice) -> "Ending":
        """Count the cases that `ends` marks, where their `last_bin` is among `bins`."""
        # Sampling must not pass for evidence, so the weights are scaled to the number of endings really seen.
        reference = weight[ends] if ends.any() else weight
        weight = weight / reference.mean()
        in_range = (bins.start <= last_bin) & (last_bin < bins.stop)
        events = weight * (ends & in_range)
        counts = np.bincount(last_bin, events, exposure.shape[1])[bins].astype(float)
        return cls((exposure[:, bins] * weight[:, None]).astype(np.float32), events, counts)

    def at_risk(self, pace: Floats | None = None) -> Floats:
        pace = np.ones(len(self.events)) if pace is None else pace
        return np.asarray(pace.astype(np.float32) @ self.exposure, dtype=float)

    def chances(self, pace: Floats | None = None) -> Floats:
        """Breslow's estimate of the baseline hazard: the chance of this ending in each bin, at a hazard ratio of 1."""
        return np.asarray(self.counts / np.maximum(self.at_risk(pace), 1e-9))

    def expected(self, pace: Floats | None = None) -> Floats:
        """Each case's expected number of such endings so far: its cumulative hazard, times its weight."""
        cumulative_baseline = self.exposure @ self.chances(pace).astype(np.float32)
        return np.asarray(cumulative_baseline if pace is None else pace * cumulative_baseline)

    def pace_weights(self, features: Floats) -> Floats:
        """Maximise Cox's partial likelihood with a ridge penalty, by Newton's method with step halving."""
        used = self.counts > 0
        counts = self.counts[used]
        exposure = self.exposure[:, used]

        def objective(weights: Floats) -> float:
            pace = pace_of(features, weights)
            log_likelihood = self.events @ np.log(pace) - counts @ np.log(self.at_risk(pace)[used] + 1e-30)
            penalty = weights @ weights / _PACE_SD**2 / 2
            return float(log_likelihood - penalty)

        weights = np.zeros(features.shape[1])
        if not used.any():
            return weights
        best = objective(weights)
        for _ in range(_MAX_STEPS):
            pace = pace_of(features, weights)
            expected = self.expected(pace)
            risk_set_sums = exposure.T @ (features * pace[:, None].astype(np.float32))
            risk_set_means = risk_set_sums / self.at_risk(pace)[used, None]
            information = laplace.gram(features, expected) - laplace.gram(risk_set_means, counts)
            gradient = (self.events - expected) @ features - weights / _PACE_SD**2
            step = np.linalg.solve(information + np.eye(len(weights)) / _PACE_SD**2, gradient)
            before = best
            for step_size in 0.5 ** np.arange(8):
                candidate = weights + step_size * step
                reached = objective(candidate)
                if reached > best:
                    weights = candidate
                    best = reached
                    break
            if best - before < _TOLERANCE:
                break
        return weights

    def extended(self, pace: Floats, edges: Floats, known_until: float, *, bounded: bool, by_shorter: bool) -> Floats:
        """The baseline hazard of `chances`, smoothed and extrapolated by a parametric trend.

        From the bin by which a third of the endings have come, the hazard is (endings + 1) / (exposure + 1 / trend):
        the posterior mean under a gamma prior worth one ending. So the data rule where endings are many, and the trend
        where no case is so old.

        Args:
            edges: The edges of the bins, in maturities.
            known_until: The oldest age that enough cases have reached, in maturities.
            bounded: Whether all cases have a maturity. If not, the unit of those ages is itself a guess.
            by_shorter: Whether only cases of a shorter maturity have reached `known_until`. Those wind down toward
                their own end, which says nothing of longer ones, so from their latest ages on the mid-life rate holds.
        """
        chances = self.chances(pace)
        at_risk = self.at_risk(pace)
        if not self.counts[1:].any():
            return chances
        first_third = int(self.counts.cumsum().searchsorted(self.counts.sum() / 3))
        later = slice(max(first_third, 1), None)
        counts = self.counts[later]
        at_risk = at_risk[later]
        ages = (edges[1:] + edges[:-1])[later] / 2
        widths = np.diff(edges)[later]

        fall_sd = np.interp(known_until if bounded else 1, *_FALL_SD_BY_AGE)
        rate = _trend(ages, counts, at_risk * widths, prior_sd=np.array([_RISE_SD, fall_sd]))
        old = ages > _LATEST_AGES * known_until
        latest_rate = (counts[old].sum() + 0.5) / max(at_risk[old] @ widths[old], 1e-9)
        capped_rate = np.where(ages > known_until, np.minimum(rate, _MAX_RISE * latest_rate), rate)
        trend = capped_rate * widths
        chances[later] = trend * (counts + 1) / (trend * at_risk + 1)

        if by_shorter and not old.all():
            mid_life = counts[~old].sum() / (at_risk[~old] @ widths[~old])
            chances[later] = np.where(old, mid_life * widths, chances[later])
        return chances


def pace_of(features: Floats, weights: Floats) -> Floats:
    log_pace = features @ weights.astype(np.float32)
    return np.asarray(np.exp(log_pace.clip(-MAX_LOG_PACE, MAX_LOG_PACE), dtype=float))


def _trend(age: Floats, counts: Floats, time_at_risk: Floats, prior_sd: Floats) -> Floats:
    """Fit the hazard a t^b (1 - t)^c by Poisson regression, and return it at each age t, given in maturities.

    The shape (b, c) has a Gaussian prior, and the scale a is profiled out.
    """
    terms = np.column_stack([np.log(age), np.log((1 - age).clip(min=0.02))])

    def rate(shape: Floats) -> Floats:
        log_rate = terms @ shape
        observed_peak = log_rate[time_at_risk > 0].max()
        relative = np.exp((log_rate - observed_peak).clip(max=30))
        return np.asarray(relative * counts.sum() / (relative @ time_at_risk))

    shape = _TREND_MEAN
    for _ in range(2 * _MAX_STEPS):
        expected = rate(shape) * time_at_risk
        centred = terms - expected @ terms / expected.sum()
        gradient = (counts - expected) @ terms - (shape - _TREND_MEAN) / prior_sd**2
        information = (centred.T * expected) @ centred + np.diag(prior_sd**-2)
        step = np.linalg.solve(information, gradient)
        # A step may change the rate, where it is measured, by a factor of about e at most.
        rms_log_change = float(np.sqrt(expected @ (centred @ step) ** 2 / expected.sum()))
        shape = shape + step / max(1.0, rms_log_change)
        if abs(step).max() < 0.01:
            break
    return rate(shape)
