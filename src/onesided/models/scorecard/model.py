"""The scorecard as a model."""

from dataclasses import dataclass, field, replace

import numpy as np

from onesided.data.cases import Cases
from onesided.models.incremental import IncrementalModel
from onesided.models.protocols import Context, TrainingRows
from onesided.models.scorecard import attribution, fitting, revision
from onesided.models.scorecard.drift import DriftDetector
from onesided.models.scorecard.fitted import FeatureLayout, FittedScorecard
from onesided.models.scorecard.segments import Segments
from onesided.models.scorecard.tuning import ScorecardTuning
from onesided.options import Options, switch
from onesided.utils.arrays import Floats, thinned

_TYPICAL_ROWS = 500


@dataclass(frozen=True, eq=False)
class ScorecardState:
    card: FittedScorecard
    detector: DriftDetector
    alarm: float
    """The detector's total log odds of a shift, above which a refit is due."""
    typical: attribution.TypicalCase


class Scorecard(Options, IncrementalModel):
    """Bayesian logistic regression on ramps and indicators, with boosted trees on top.

    It takes numbers, text, dates and empty cells as they are, sets its own penalties, and knows how unsure it
    is. It also watches for a segment whose risk has changed, and then gives that segment a new level.
    docs/fastplot.md has the details.
    """

    trees: bool = switch(True, "Boost trees on top, once there are 400 labels.")
    _learned: ScorecardState | None = field(default=None, repr=False)
    _tuning: ScorecardTuning = field(default=ScorecardTuning(), repr=False)

    def fit(self, rows: TrainingRows, context: Context) -> "Scorecard":
        """Return a scorecard fitted on all `rows`, starting from this one's estimates and change points."""
        before, tuning = self._learned.card if self._learned else None, self._tuning
        shifts, start = revision.revised(before, self.detector if self.surprised else None, rows, context, tuning)
        layout = FeatureLayout(fitting.choose_basis(rows, context, before, tuning), shifts)
        card = fitting.fit_weights(layout, rows, context, before, start, tuning, trees=self.trees)
        sample_bins = layout.basis.expand(context.sample[thinned(context.sample, 1024)])[1]
        segments = Segments.of(layout.basis, len(card.layout.shifts), sample_bins)
        detector = revision.detector_after(segments, card.layout.shifts, rows, context, card.read_all(rows), tuning)
        # Odds that a fit could not explain away must grow further before they call for another.
        alarm = max(np.log(tuning.alarm), detector.total_log_odds + 1)
        typical = attribution.TypicalCase.of(card, rows.cases[thinned(rows, _TYPICAL_ROWS)])
        return replace(self, _learned=ScorecardState(card, detector, alarm, typical))

    def logit(self, cases: Cases) -> Floats:
        """ln(p / (1 - p)) for each case."""
        return self.card.read(cases).logit

    def basis(self, cases: Cases) -> Floats:
        """Return each case's features z. The variance of its logit is z' S z, where S is `covariance()`."""
        return self.card.layout.expand(cases)[0]

    def covariance(self) -> Floats:
        """The inverse Hessian of the penalised log loss."""
        return self.card.posterior.covariance

    def contributions(self, cases: Cases) -> Floats:
        """Return how far each column moves each case's logit from a typical accepted case's, trees included."""
        assert self._learned is not None, "The scorecard has not been fitted."
        return attribution.contributions(self.card, self._learned.typical, cases)

    def doubts(self, cases: Cases) -> Floats:
        assert self._learned is not None
        return attribution.doubts(self.card, self._learned.typical, cases)

    def step(self, rows: TrainingRows) -> "Scorecard":
        assert self._learned is not None
        card, detector = self.card, self.detector
        features, bins, linear, logit = card.read(rows.cases, rows.position)
        weight = fitting.faded(rows, card.layout.shifts, card.fade)
        card = replace(card, posterior=card.posterior.after(features, linear, rows.target, weight))
        detector = detector.after(int(rows.position[0]), bins, detector.evidence(logit, rows.target, weight))
        return replace(self, _learned=ScorecardState(card, detector, self._learned.alarm, self._learned.typical))

    def reviewed(self, rows: TrainingRows, context: Context) -> "Scorecard":
        assert self._learned is not None
        detector = revision.detector_after(
            self.detector.segments, self.card.layout.shifts, rows, context, self.card.read_all(rows), self._tuning
        )
        return replace(self, _learned=replace(self._learned, detector=detector))

    def optimistic(self) -> "WeightsOnlyRefit":
        """Return this scorecard, set to refit only its weights."""
        return WeightsOnlyRefit(self.card, self._tuning)

    @property
    def surprised(self) -> bool:
        return self._learned is not None and self.detector.total_log_odds > self._learned.alarm

    @property
    def card(self) -> FittedScorecard:
        assert self._learned is not None, "The scorecard has not been fitted."
        return self._learned.card

    @property
    def detector(self) -> DriftDetector:
        assert self._learned is not None, "The scorecard has not been fitted."
        return self._learned.detector


@dataclass(frozen=True, eq=False)
class WeightsOnlyRefit:
    """A scorecard whose features, penalties and trees stay fixed. FastPLOT computes this refit in closed form."""

    card: FittedScorecard
    tuning: ScorecardTuning

    def fit(self, rows: TrainingRows, context: Context) -> "WeightsOnlyRefit":
        return replace(self, card=fitting.refit_weights(self.card, rows, context, self.tuning))

    def logit(self, cases: Cases) -> Floats:
        return self.card.read(cases).logit
