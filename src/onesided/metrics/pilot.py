"""The figures of a planned pilot, under stated assumptions about applicants whose outcomes nobody has seen."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, pdtr

from onesided.data.cases import Cases
from onesided.data.units import MONTH
from onesided.engine.protected import groups_of
from onesided.training.payoff import Stakes
from onesided.training.timing import Curves
from onesided.utils.arrays import Floats, Integers, Objects, thinned

ASSUMPTIONS = ("as_the_model_expects", "twice_as_bad", "as_the_marginal_accept")
_DRAWS = 400
_MARGINAL_SHARE = 0.1
_MAX_SEGMENTS, _MIN_DISTANCE = 4, 0.3
_FALSE_ALARM, _POWER = 0.1, 0.8


class Explored(NamedTuple):
    """The explored accepts of one simulated pilot: their rows among the rejected, and their days from its start."""

    rows: Integers
    days: Floats


@dataclass(frozen=True, eq=False)
class PilotOutlook:
    """The rejected applicants with their risks, stakes and timing; and the funded ones with their risks."""

    rejected: Cases
    risk: Floats
    stakes: Stakes
    curves: Curves
    funded: Cases
    funded_risk: Floats

    def figures(self, runs: Sequence[Explored]) -> dict[str, Any]:
        """Summarise the simulated pilots of one budget. Counts and amounts are means over them."""
        rows, days = (np.concatenate(each) for each in zip(*runs, strict=True))
        marginal = np.sort(self.funded_risk)[-max(int(_MARGINAL_SHARE * len(self.funded_risk)), 1) :].mean()
        risks = self.risk, np.minimum(2 * self.risk, 1), np.full(len(self.risk), marginal)
        names = self._segments(rows)
        return {
            **self._size(rows, days, len(runs)),
            "worst_loss": max(float(self.stakes.exposure[run.rows].sum()) for run in runs),
            "assumptions": {name: self._result(runs, risk) for name, risk in zip(ASSUMPTIONS, risks, strict=True)},
            "segments": [
                {"segment": name, **self._size(rows[names == name], days[names == name], len(runs))}
                for name, _ in Counter(names.tolist()).most_common()
            ],
        }

    def _size(self, rows: Integers, days: Floats, runs: int) -> dict[str, Any]:
        exposure = float(self.stakes.exposure[rows].sum()) / runs
        return {
            "explored": len(rows) / runs,
            "exposure": exposure,
            "shows_by_month": self._month_shown(rows, days, runs),
        }

    def _result(self, runs: Sequence[Explored], risk: Floats) -> dict[str, Any]:
        """The bad rate, the loss on bad cases, and the net profit with the range in which nine pilots in ten end."""
        gain = self.stakes.gain
        loss = self.stakes.loss
        rng = np.random.default_rng(0)
        profits = [
            np.where(rng.random(len(rows)) < risk[rows], -loss[rows], gain[rows]).sum()
            for rows, _ in runs
            for _ in range(_DRAWS)
        ]
        rows = np.concatenate([run.rows for run in runs])
        return {
            "bad_rate": float(risk[rows].mean()) if len(rows) else None,
            "expected_loss": float(risk[rows] @ loss[rows]) / len(runs),
            "expected_profit": float(gain[rows].sum() - risk[rows] @ (gain + loss)[rows]) / len(runs),
            "profit_range": np.quantile(profits, [0.05, 0.95]).tolist(),
        }

    def _month_shown(self, rows: Integers, days: Floats, runs: int) -> int | None:
        """The first month in which cases as good as the funded ones would likely have proved to be above break-even.

        The test is a one-sided Poisson test on the bad outcomes that have shown by then. None means never.
        """
        if not len(rows):
            return None
        most_risk = expit(-self.stakes.threshold[rows])
        curves = self.curves[rows]
        longest = np.where(np.isfinite(curves.maturity), curves.maturity, curves.timing.wait)
        for month in range(1, math.ceil((days + longest).max() / MONTH) + 1):
            shown = curves.shown(month * MONTH - days) * (days < month * MONTH) / runs
            at_break_even = shown @ most_risk
            if_good = shown.sum() * self.funded_risk.mean()
            most = np.count_nonzero(pdtr(np.arange(int(at_break_even) + 1), at_break_even) <= _FALSE_ALARM) - 1
            if most >= 0 and pdtr(most, if_good) >= _POWER:
                return month
        return None

    def _segments(self, rows: Integers) -> Objects:
        """Name each explored case by the one or two columns in which the explored differ most from the funded."""
        if not len(rows):
            return np.empty(0, dtype=object)
        funded = self.funded[thinned(self.funded, 5000)]
        both = Cases.stack([self.rejected[rows].select(funded.schema), funded])
        sign = np.r_[np.full(len(rows), 1 / len(rows)), np.full(len(funded), -1 / len(funded))]
        groups = {name: groups_of(both, name) for name in funded.names}
        distance = {
            name: abs(np.bincount(np.unique(each, return_inverse=True)[1], sign)).sum() / 2
            for name, each in groups.items()
        }
        first, *others = sorted(distance, key=lambda name: -distance[name])[:2] or [""]
        columns = [name for name in (first, *others) if name and (name == first or distance[name] >= _MIN_DISTANCE)]
        names = [", ".join(f"{name} {groups[name][i]}" for name in columns) for i in range(len(rows))]
        common = {name for name, count in Counter(names).most_common(_MAX_SEGMENTS) if count >= len(rows) / 20}
        return np.array([name if name and name in common else "(all others)" for name in names], dtype=object)
