"""The scorecard as a model."""

from dataclasses import dataclass, field, replace

from onesided.data.cases import Cases
from onesided.models.protocols import Context, TrainingRows
from onesided.models.scorecard import fitting, revision
from onesided.models.scorecard.base import BaseScorecard, ScorecardState
from onesided.models.scorecard.fitted import FeatureLayout, FittedScorecard
from onesided.models.scorecard.tuning import ScorecardTuning
from onesided.options import switch
from onesided.utils.arrays import Floats


class Scorecard(BaseScorecard):
    """Bayesian logistic regression on ramps and indicators, with boosted trees on top.

    It takes numbers, text, dates and empty cells as they are, sets its own penalties, and knows how unsure it
    is. It also watches for a segment whose risk has changed, and then gives that segment a new level.
    docs/method.md has the details.
    """

    trees: bool = switch(True, "Boost trees on top, once there are 400 labels.")
    _tuning: ScorecardTuning = field(default=ScorecardTuning(), repr=False)

    def fit(self, rows: TrainingRows, context: Context) -> "Scorecard":
        """Return a scorecard fitted on all `rows`, starting from this one's estimates and change points."""
        before, tuning = self._learned.card if self._learned else None, self._tuning
        shifts, start = revision.revised(before, self.detector if self.surprised else None, rows, context, tuning)
        layout = FeatureLayout(fitting.choose_basis(rows, context, before, tuning), shifts)
        card = fitting.fit_weights(layout, rows, context, before, start, tuning, trees=self.trees)
        return replace(self, _learned=ScorecardState.of(card, rows, card.read_all(rows), context, tuning))

    def step(self, rows: TrainingRows) -> "Scorecard":
        return self._stepped(rows, with_trees=False)

    def reviewed(self, rows: TrainingRows, context: Context) -> "Scorecard":
        assert self._learned is not None
        detector = revision.detector_after(
            self.detector.segments, self.card.layout.shifts, rows, context, self.card.read_all(rows), self._tuning
        )
        return replace(self, _learned=replace(self._learned, detector=detector))

    def optimistic(self) -> "WeightsOnlyRefit":
        """Return this scorecard, set to refit only its weights."""
        return WeightsOnlyRefit(self.card, self._tuning)


@dataclass(frozen=True, eq=False)
class WeightsOnlyRefit:
    """A scorecard whose features, penalties and trees stay fixed. FastPLOT computes this refit in closed form."""

    card: FittedScorecard
    tuning: ScorecardTuning

    def fit(self, rows: TrainingRows, context: Context) -> "WeightsOnlyRefit":
        return replace(self, card=fitting.refit_weights(self.card, rows, context, self.tuning))

    def logit(self, cases: Cases) -> Floats:
        return self.card.read(cases).logit
