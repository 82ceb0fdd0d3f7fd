"""A model whose logit is a fitted scorecard's, with a drift detector beside it."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from onesided.data.cases import Cases
from onesided.models import laplace
from onesided.models.incremental import IncrementalModel
from onesided.models.protocols import Context, TrainingRows
from onesided.models.scorecard import attribution, fitting, revision
from onesided.models.scorecard.drift import DriftDetector
from onesided.models.scorecard.fitted import FittedScorecard, Scores
from onesided.models.scorecard.segments import Segments
from onesided.models.scorecard.tuning import ScorecardTuning
from onesided.options.declare import Options
from onesided.utils.arrays import Floats, thinned

_TYPICAL_ROWS, _SEGMENT_ROWS = 500, 1024


@dataclass(frozen=True, eq=False)
class ScorecardState:
    """A fitted scorecard. `alarm` is the detector's total log odds of a shift, above which a refit is due."""

    card: FittedScorecard
    detector: DriftDetector | None
    alarm: float
    typical: attribution.TypicalCase

    @classmethod
    def of(
        cls, card: FittedScorecard, rows: TrainingRows, scores: Scores, context: Context, tuning: ScorecardTuning
    ) -> "ScorecardState":
        """Set a new drift detector to watch a scorecard that has just been fitted, and gives `rows` these scores."""
        sample = card.layout.encoded(context.sample[thinned(context.sample, _SEGMENT_ROWS)])
        segments = Segments.of(card.layout.basis, len(card.layout.shifts), card.layout.basis.expand(sample)[1])
        detector = revision.detector_after(segments, card.layout.shifts, rows, context, scores, tuning)
        # Odds that a fit could not explain away must grow further before they call for another.
        alarm = max(np.log(tuning.alarm), detector.total_log_odds + 1)
        return cls(card, detector, alarm, attribution.TypicalCase.of(card, rows.cases[thinned(rows, _TYPICAL_ROWS)]))


class BaseScorecard(Options, IncrementalModel):
    _learned: ScorecardState | None = field(default=None, repr=False)

    def logit(self, cases: Cases) -> Floats:
        """ln(p / (1 - p)) for each case."""
        return self.scores(cases).logit

    def scores(self, cases: Cases) -> Scores:
        """The logits, with the features and the bins that they come from."""
        return self.card.read(cases)

    def basis(self, cases: Cases) -> Floats:
        """Return each case's features z. The variance of its logit is z' S z, where S is `covariance()`."""
        return self.card.layout.expand(cases)[0]

    def covariance(self) -> Floats:
        """The covariance of the features' weights."""
        return self.card.posterior.covariance

    def contributions(self, cases: Cases) -> Floats:
        """Return how far each column moves each case's logit from a typical accepted case's, trees included."""
        return attribution.contributions(self.card, self._state.typical, cases)

    def doubts(self, cases: Cases) -> Floats:
        return attribution.doubts(self.card, self._state.typical, cases)

    def for_scoring(self) -> Self:
        """Return this model without what it needs only to learn and to doubt, which is most of its size."""
        weights = laplace.Posterior(self.card.posterior.weights, np.empty((0, 0), np.float32))
        state = ScorecardState(replace(self.card, posterior=weights), None, np.inf, self._state.typical)
        return replace(self, _learned=state)

    @property
    def weights(self) -> Floats:
        """All that scoring uses of what a small update changes."""
        return self.card.posterior.weights

    def with_weights(self, weights: Floats) -> Self:
        card = replace(self.card, posterior=laplace.Posterior(weights, self.card.posterior.covariance))
        return replace(self, _learned=replace(self._state, card=card))

    @property
    def surprised(self) -> bool:
        return self._learned is not None and self.detector.total_log_odds > self._learned.alarm

    @property
    def card(self) -> FittedScorecard:
        return self._state.card

    @property
    def detector(self) -> DriftDetector:
        assert self._state.detector is not None, "This scorecard is kept only for scoring."
        return self._state.detector

    @property
    def _state(self) -> ScorecardState:
        assert self._learned is not None, "The scorecard has not been fitted."
        return self._learned

    def _stepped(self, rows: TrainingRows, *, with_trees: bool) -> Self:
        """Take one Newton step on new labels, from the logits with or without the trees' part."""
        card, detector = self.card, self.detector.for_weights(rows.weight[rows.position > 0])
        features, bins, linear, logit = card.read(rows.cases, rows.position)
        weight = fitting.faded(rows, card.layout.shifts, card.fade)
        posterior = card.posterior.after(features, logit if with_trees else linear, rows.target, weight)
        detector = detector.after(int(rows.position[0]), bins, detector.evidence(logit, rows.target, weight))
        return replace(self, _learned=replace(self._state, card=card.with_posterior(posterior), detector=detector))
