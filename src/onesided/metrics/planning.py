"""The figures of a planned pilot, under stated assumptions about applicants whose outcomes nobody has seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from onesided.data.cases import Cases
from onesided.metrics.book import Book
from onesided.metrics.segments import by_size, segments_of
from onesided.metrics.verdicts import Trials
from onesided.training.payoff import Fixed, Stakes
from onesided.training.timing import Curves
from onesided.utils.arrays import Flags, Floats, Integers

ASSUMPTIONS = ("as_the_model_expects", "twice_as_bad", "as_the_marginal_accept")
_DRAWS = 400
_MARGINAL_SHARE = 0.1


class Explored(NamedTuple):
    """The explored accepts of one simulated pilot: their rows among the rejected, and their days from its start.

    `share` is the part of its request that each is offered.
    """

    rows: Integers
    days: Floats
    share: Floats

    def only(self, chosen: Flags) -> "Explored":
        return Explored(self.rows[chosen], self.days[chosen], self.share[chosen])


@dataclass(frozen=True, eq=False)
class PilotOutlook:
    """The rejected applicants with their risks, stakes and timing; today's rule; and the book of the funded cases."""

    rejected: Cases
    risk: Floats
    stakes: Stakes
    fixed: Fixed
    curves: Curves
    rule: str | None
    funded: Book

    def figures(self, runs: Sequence[Explored]) -> dict[str, Any]:
        """Summarise the simulated pilots of one budget. Counts and amounts are means over them."""
        together = Explored(*map(np.concatenate, zip(*runs, strict=True)))
        risks = self.risk, np.minimum(2 * self.risk, 1), np.full(len(self.risk), self._marginal_risk())
        names = segments_of(self.rule, self.rejected[together.rows])
        return {
            **self._size(together, len(runs)),
            "worst_loss": max(map(self._exposure, runs)),
            "assumptions": {name: self._result(runs, risk) for name, risk in zip(ASSUMPTIONS, risks, strict=True)},
            "segments": [
                {"segment": name, **self._size(together.only(names == name), len(runs))} for name in by_size(names)
            ],
        }

    def _marginal_risk(self) -> float:
        """The final bad rate that is expected of the riskiest funded cases."""
        riskiest_first = (-self.funded.forecast.risk).argsort()
        weight = self.funded.weight[riskiest_first]
        marginal = weight.cumsum() - weight < _MARGINAL_SHARE * weight.sum()
        return float(np.average(self.funded.forecast.risk[riskiest_first], weights=weight * marginal))

    def _exposure(self, explored: Explored) -> float:
        return float(explored.share @ self.stakes.exposure[explored.rows])

    def _stakes(self, explored: Explored) -> tuple[Floats, Floats]:
        return self.fixed.stakes_at(explored.share, self.stakes.gain[explored.rows], self.stakes.loss[explored.rows])

    def _size(self, explored: Explored, runs: int) -> dict[str, Any]:
        return {
            "explored": len(explored.rows) / runs,
            "exposure": self._exposure(explored) / runs,
            "shows_by_month": self._month_known(explored, runs),
        }

    def _result(self, runs: Sequence[Explored], risk: Floats) -> dict[str, Any]:
        """The bad rate, the loss on bad cases, and the net profit with the range in which nine pilots in ten end."""
        rng = np.random.default_rng(0)
        profits = []
        for run in runs:
            gain, loss = self._stakes(run)
            profits += [np.where(rng.random(len(gain)) < risk[run.rows], -loss, gain).sum() for _ in range(_DRAWS)]
        together = Explored(*map(np.concatenate, zip(*runs, strict=True)))
        gain, loss = self._stakes(together)
        risk = risk[together.rows]
        return {
            "bad_rate": float(risk.mean()) if len(risk) else None,
            "expected_loss": float(risk @ loss) / len(runs),
            "expected_profit": float(gain.sum() - risk @ (gain + loss)) / len(runs),
            "profit_range": np.quantile(profits, [0.05, 0.95]).tolist(),
        }

    def _month_known(self, explored: Explored, runs: int) -> int | None:
        """The month in which the pack is expected to widen these cases, if they are as good as the funded ones."""
        rows = explored.rows
        if not len(rows):
            return None
        gain, loss = self._stakes(explored)
        trials = Trials(logit(self.risk[rows].clip(1e-6, 1 - 1e-6)), gain, loss, np.full(len(rows), 1 / runs))
        funded_risk = np.average(self.funded.forecast.risk, weights=self.funded.weight)
        risk = (self.risk[rows] * funded_risk / self.risk[rows].mean()).clip(max=1)
        if risk @ (gain + loss) >= gain.sum():
            return None
        return trials.months_to_tell(risk, self.curves[rows], -explored.days, trials.shift_at(0))
