"""The version of PLOT that the paper's theorem is about. docs/theory.md has the argument."""

import numpy as np

from onesided import theory
from onesided.engine.rule import BLOCK, Block, Proposal
from onesided.models.lipschitz import expected_good
from onesided.models.local import Balls
from onesided.options.declare import from_options, option_values
from onesided.options.rules import LocalPLOTOptions
from onesided.policies.base import Policy
from onesided.utils.arrays import Flags, Floats, expit
from onesided.utils.errors import InputError, notify

_ROUNDING = 1e-9
"""The tolerance that lets a tie accept, even where the break-even is not exact in binary."""
_WARN_AT = 1000


class LocalPLOT(LocalPLOTOptions, Policy):
    """Fits only the labels within `radius` of a case, and the case itself as a good label of weight W.

    With A labels in that ball, D of them good, the constant fit accepts if D + (1 - p*) W >= p* A. The Lipschitz
    fit is the exact minimum over all functions of slope at most `lipschitz`. `schedule` sets W:

    - "count": `theory.count_weight`, which needs no gap.
    - "gap": `theory.gap_weight`, which needs a true `tau`.
    - "printed": `theory.printed_weight`, as in the paper's appendix. At a break-even of 1/2 it accepts everyone.

    `radius` is Euclidean, in the columns' own units, and by default tau / (2 lipschitz). The guarantee assumes that
    each outcome is known before the next case comes.
    """

    def __post_init__(self) -> None:
        checked = from_options(LocalPLOTOptions, option_values(self))
        radius = theory.repaired_radius(tau=checked.tau, lipschitz=checked.lipschitz)
        balls = Balls(radius if checked.radius is None else checked.radius)
        if not isinstance(self.model, Balls | None):
            raise InputError("LocalPLOT takes no model: it counts the labels near each case. PLOT takes any model.")
        object.__setattr__(self, "model", balls)
        super().__post_init__()

    def propose(self, block: Block) -> Proposal:
        balls = block.model
        assert isinstance(balls, Balls)
        accepted, good = balls.counts(block.cases)
        is_time_to_warn = len(block) == BLOCK and _WARN_AT <= block.observed < _WARN_AT + BLOCK
        if is_time_to_warn and not accepted.any():
            notify(
                "no-neighbours",
                f"After {_WARN_AT:,} outcomes LocalPLOT still finds none within radius={balls.radius:g} of new cases, "
                "and so accepts them all. Scale the columns, use fewer, or widen the radius.",
                radius=balls.radius,
            )
        break_even = expit(block.threshold).clip(1e-12, 1 - 1e-12)
        weight = self._weights(block, accepted, good, break_even)
        support = good + (1 - break_even) * weight + _ROUNDING
        if self.local_fit == "constant":
            accept: Flags = support >= break_even * accepted
        else:
            # Within a ball the logit varies by at most `reach` from the centre's. That settles most cases, and only
            # the others need the exact fit.
            reach = self.lipschitz * balls.radius
            accept = support >= accepted * expit(block.threshold + reach)
            might_accept = support >= accepted * expit(block.threshold - reach)
            for i in np.flatnonzero(~accept & might_accept):
                ball = balls.ball(block.cases[i : i + 1])
                accept[i] = support[i] >= expected_good(ball, lipschitz=self.lipschitz, threshold=block.threshold[i])
        return Proposal(accept, accept.astype(float))

    def _weights(self, block: Block, accepted: Floats, good: Floats, break_even: Floats) -> Floats:
        """The weight W of each case's pseudo-label. As in the paper, t is the case's number, counted from 1."""
        t = np.arange(block.seen - len(block), block.seen) + 1
        if self.schedule == "printed":
            return theory.printed_weight(t, accepted, good, tau=self.tau, delta=self.delta)
        if self.schedule == "gap":
            return theory.gap_weight(t, tau=self.tau, delta=self.delta, break_even=break_even)
        return theory.count_weight(t, accepted, delta=self.delta, break_even=break_even)
