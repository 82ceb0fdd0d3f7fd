"""A model whose logit is a fitted scorecard's, with a watch on its segments."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from onesided.data.cases import Cases
from onesided.models import laplace
from onesided.models.protocols import IncrementalModel, TrainingRows
from onesided.models.scorecard import attribution
from onesided.models.scorecard.fitted import FittedScorecard, Scores
from onesided.models.scorecard.spells.search import log_likelihood_ratios
from onesided.models.scorecard.spells.watch import Watch
from onesided.options.declare import Options
from onesided.utils.arrays import Floats


@dataclass(frozen=True, eq=False)
class ScorecardState:
    """A fitted scorecard. One that is kept only for scoring has no watch."""

    scorecard: FittedScorecard
    watch: Watch | None
    typical: attribution.TypicalCase


class BaseScorecard(Options, IncrementalModel):
    _learned: ScorecardState | None = field(default=None, repr=False)

    def logit(self, cases: Cases) -> Floats:
        """ln(p / (1 - p)) for each case."""
        return self.scores(cases).logit

    def scores(self, cases: Cases) -> Scores:
        """The logits, with the features and the bins that they come from."""
        return self.scorecard.read(cases)

    def basis(self, cases: Cases) -> Floats:
        """Return each case's features z. The variance of its logit is z' S z, where S is `covariance()`."""
        return self.scorecard.layout.expand(cases)[0]

    def covariance(self) -> Floats:
        """The covariance of the features' weights."""
        return self.scorecard.posterior.covariance

    def contributions(self, cases: Cases) -> Floats:
        """Return how far each column moves each case's logit from a typical accepted case's, trees included."""
        return attribution.contributions(self.scorecard, self._state.typical, cases)

    def doubts(self, cases: Cases) -> Floats:
        return attribution.doubts(self.scorecard, self._state.typical, cases)

    def for_scoring(self) -> Self:
        """Drop the covariance and the watch. They are most of the model's size, and scoring needs neither."""
        posterior = laplace.Posterior(self.scorecard.posterior.weights, np.empty((0, 0), np.float32))
        scorecard = replace(self.scorecard, posterior=posterior)
        state = ScorecardState(scorecard, watch=None, typical=self._state.typical)
        return replace(self, _learned=state)

    @property
    def weights(self) -> Floats:
        """The posterior mean of the weights. Between full fits, the scores change through these alone."""
        return self.scorecard.posterior.weights

    def with_weights(self, weights: Floats) -> Self:
        posterior = laplace.Posterior(weights, self.scorecard.posterior.covariance)
        scorecard = replace(self.scorecard, posterior=posterior)
        return replace(self, _learned=replace(self._state, scorecard=scorecard))

    @property
    def surprised(self) -> bool:
        return self._learned is not None and self.watch is not None and self.watch.alarmed

    @property
    def scorecard(self) -> FittedScorecard:
        return self._state.scorecard

    @property
    def watch(self) -> Watch | None:
        return self._state.watch

    @property
    def _state(self) -> ScorecardState:
        assert self._learned is not None, "The scorecard has not been fitted."
        return self._learned

    def _stepped(self, rows: TrainingRows, *, with_trees: bool) -> Self:
        """Take one Newton step on new labels, from the logits with or without the trees' part."""
        scorecard = self.scorecard
        watch = self.watch
        features, bins, linear, logit = scorecard.read(rows.cases)
        posterior = scorecard.posterior.after(features, logit if with_trees else linear, rows.target, rows.weight)
        if watch:
            evidence = log_likelihood_ratios(logit, rows.target, 0, watch.sizes)
            candidate_bins = watch.candidates.bins_of(rows.cases, bins)
            watch = watch.after(int(rows.position[0]), candidate_bins, evidence, rows.weight)
        state = replace(self._state, scorecard=scorecard.with_posterior(posterior), watch=watch)
        return replace(self, _learned=state)
