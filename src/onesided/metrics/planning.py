"""The figures of a planned pilot, under stated assumptions about applicants whose outcomes nobody has seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from onesided.data.cases import Cases
from onesided.metrics.segments import by_size, segments_of
from onesided.metrics.verdicts import Trials
from onesided.training.payoff import Stakes
from onesided.training.timing import Curves
from onesided.utils.arrays import Floats, Integers

ASSUMPTIONS = ("as_the_model_expects", "twice_as_bad", "as_the_marginal_accept")
_DRAWS = 400
_MARGINAL_SHARE = 0.1


class Explored(NamedTuple):
    """The explored accepts of one simulated pilot: their rows among the rejected, and their days from its start."""

    rows: Integers
    days: Floats


@dataclass(frozen=True, eq=False)
class PilotOutlook:
    """The rejected applicants with their risks, stakes and timing; today's rule; and the funded cases' risks."""

    rejected: Cases
    risk: Floats
    stakes: Stakes
    curves: Curves
    rule: str | None
    funded_risk: Floats

    def figures(self, runs: Sequence[Explored]) -> dict[str, Any]:
        """Summarise the simulated pilots of one budget. Counts and amounts are means over them."""
        rows, days = (np.concatenate(each) for each in zip(*runs, strict=True))
        marginal = np.sort(self.funded_risk)[-max(int(_MARGINAL_SHARE * len(self.funded_risk)), 1) :].mean()
        risks = self.risk, np.minimum(2 * self.risk, 1), np.full(len(self.risk), marginal)
        names = segments_of(self.rule, self.rejected[rows])
        return {
            **self._size(rows, days, len(runs)),
            "worst_loss": max(float(self.stakes.exposure[run.rows].sum()) for run in runs),
            "assumptions": {name: self._result(runs, risk) for name, risk in zip(ASSUMPTIONS, risks, strict=True)},
            "segments": [
                {"segment": name, **self._size(rows[names == name], days[names == name], len(runs))}
                for name in by_size(names)
            ],
        }

    def _size(self, rows: Integers, days: Floats, runs: int) -> dict[str, Any]:
        exposure = float(self.stakes.exposure[rows].sum()) / runs
        return {
            "explored": len(rows) / runs,
            "exposure": exposure,
            "shows_by_month": self._month_known(rows, days, runs),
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

    def _month_known(self, rows: Integers, days: Floats, runs: int) -> int | None:
        """The month in which the pack is expected to widen these cases, if they are as good as the funded ones."""
        if not len(rows):
            return None
        stakes = self.stakes
        score = logit(self.risk[rows].clip(1e-6, 1 - 1e-6))
        trials = Trials(score, stakes.gain[rows], stakes.loss[rows], np.full(len(rows), 1 / runs))
        risk = (self.risk[rows] * self.funded_risk.mean() / self.risk[rows].mean()).clip(max=1)
        if risk @ (stakes.gain + stakes.loss)[rows] >= stakes.gain[rows].sum():
            return None
        return trials.months_to_tell(risk, self.curves[rows], -days)
