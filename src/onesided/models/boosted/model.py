"""The default model, and its simpler preset."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from onesided.data.cases import Cases
from onesided.models import laplace
from onesided.models.boosted.features import choose_features, sample_of
from onesided.models.boosted.fitting import fit_card
from onesided.models.boosted.haste import hastened
from onesided.models.boosted.tuning import BoostingTuning
from onesided.models.boosted.walks import level_walk
from onesided.models.dated import DatedModel, DatedRows
from onesided.models.protocols import Context, TrainingRows
from onesided.models.scorecard import revision
from onesided.models.scorecard.base import BaseScorecard, ScorecardState
from onesided.models.scorecard.change_points import ChangePoint
from onesided.models.scorecard.fitted import FeatureLayout, FittedScorecard
from onesided.options import switch
from onesided.utils.arrays import Floats, Integers

_PSEUDO_LABEL_STEPS = 8
_MAX_LEVEL_MOVE = 0.3
"""If the level has moved by more logits than this since the last fit, more than the level may have changed."""


@dataclass(frozen=True, eq=False)
class Level:
    """What it takes to bring the book's level up to date between full fits.

    Attributes:
        logits: Each row's logit without the level.
        mean, variance: The level's part in the card's intercept, and in the variance of that.
        intercept: The card's intercept without that part.
        at_fit: The mean at the last full fit.
    """

    logits: Floats
    mean: float = 0.0
    variance: float = 0.0
    intercept: float = 0.0
    at_fit: float = 0.0

    def extended(self, rows: DatedRows, card: FittedScorecard) -> "Level":
        """Add the rows that have come since. A row gets the same logit whenever it is added."""
        weights = card.posterior.weights.copy()
        weights[len(card.layout.basis)] = self.intercept
        card = replace(card, posterior=replace(card.posterior, weights=weights))
        newer = card.read_all(rows[len(self.logits) :]).logit
        return replace(self, logits=np.r_[self.logits, newer].astype(np.float32))


class BoostedScorecard(BaseScorecard, DatedModel):
    """A Bayesian scorecard blended with boosted trees, which follows change over time and learns from open cases.

    It takes numbers, text, dates, ids and empty cells as they are, and sets its own penalties and its own pace of
    change. Its logit is a sum over columns and trees, and it knows how unsure it is. docs/method.md has the method.
    """

    _level: Level | None = field(default=None, repr=False)
    _tuning: BoostingTuning = field(default_factory=BoostingTuning, repr=False)

    def fit(self, rows: TrainingRows, context: Context) -> Self:
        """Return the model fitted on all `rows`, starting from this one's estimates and change points."""
        everyone, tuning = DatedRows.of(rows), self._preset()
        before = self._learned.card if self._learned else None
        shifts, guess = self._start(everyone, context)
        (counted,) = everyone.weight.nonzero()
        rows = everyone if len(counted) == len(everyone) else everyone[counted]
        basis, encoder, rows = choose_features(rows, context, before, tuning)
        layout = FeatureLayout(basis, shifts, encoder, context.constraints.monotone)
        kept, weight = sample_of(rows, len(layout), tuning)
        rows, fitted_on = replace(rows[kept], weight=weight), counted[kept]
        card, scores = fit_card(layout, rows, context, before, guess[fitted_on], tuning)

        rows = hastened(rows, scores.logit)
        walk = level_walk(rows, scores.logit, context.position, tuning)
        mean, variance = float(walk.now[0]), float(walk.covariance[0, 0])
        logits = _logits_of_all(everyone, card, fitted_on, scores.logit) if everyone.ageing else np.empty(0, np.float32)
        level = Level(logits, intercept=float(card.posterior.weights[len(basis)]), at_fit=mean)
        scores = scores._replace(logit=scores.logit + walk.then)
        state = ScorecardState.of(card, rows.as_labels(scores.logit), scores, context, tuning.scorecard)
        return replace(self, _learned=state, _level=level).at_level(mean, variance)

    def step(self, rows: TrainingRows) -> Self:
        # A stored scorecard without a level had its trees grown on top of its weights, and not blended with them.
        return self._stepped(rows, with_trees=self._level is not None)

    def updated(self, rows: DatedRows, context: Context) -> Self | None:
        if self._level is None:
            return None
        level = self._level.extended(rows, self.card)
        logit = level.logits.astype(float)
        walk = level_walk(hastened(rows, logit), logit, context.position, self._tuning)
        if abs(walk.now[0] - level.at_fit) > _MAX_LEVEL_MOVE:
            return None
        return replace(self, _level=level).at_level(float(walk.now[0]), float(walk.covariance[0, 0]))

    def optimistic(self) -> "PseudoLabelRefit":
        """Return this model, set to learn only from PLOT's pseudo-labels: it holds the true ones already."""
        return PseudoLabelRefit(self)

    def _preset(self) -> BoostingTuning:
        return self._tuning

    def _start(self, rows: DatedRows, context: Context) -> tuple[tuple[ChangePoint, ...], Floats]:
        """Return the change points to fit, and a guess at the rows' logits."""
        if self._learned is None or not np.isfinite(self.weights).all():
            return (), np.full(len(rows), rows.cases.prior_or(context.typical_threshold))
        if rows.ageing and self._level:
            return (), self._level.extended(rows, self.card).logits.astype(float)
        if rows.ageing or not self._tuning.change_points:  # The drift detector needs final labels.
            return (), self.card.read_all(rows).logit
        card, alarmed = self.card, self.detector if self.surprised else None
        rows, shifts = replace(rows, cases=card.layout.encoded(rows.cases)), card.layout.shifts
        if alarmed or shifts:
            shifts = revision.revised(card, alarmed, rows, context, self._tuning.scorecard)
        # A derived column may be gone after the next fit, and a step in a monotone one could go the wrong way.
        allowed = {None, *context.sample.names} - context.constraints.monotone.keys()
        return tuple(s for s in shifts if s.segment.column in allowed), card.read_all(rows).logit

    @property
    def level(self) -> tuple[float, float]:
        assert self._level is not None
        return self._level.mean, self._level.variance

    def at_level(self, mean: float, variance: float) -> Self:
        card, before = self.card, self._level
        assert before is not None
        weights, covariance = card.posterior.weights.copy(), card.posterior.covariance.copy()
        intercept = len(card.layout.basis)
        weights[intercept] += mean - before.mean
        covariance[intercept, intercept] += variance - before.variance
        state = replace(self._state, card=replace(card, posterior=laplace.Posterior(weights, covariance)))
        return replace(self, _learned=state, _level=replace(before, mean=mean, variance=variance))

    def for_scoring(self) -> Self:
        return replace(super().for_scoring(), _level=None)


class Scorecard(BoostedScorecard):
    """The default model without track records of ids, and if you wish without trees."""

    trees: bool = switch(True, "Blend in boosted trees, once there are 400 labels.")

    def _preset(self) -> BoostingTuning:
        trees_from = self._tuning.trees_from if self.trees else np.inf
        return replace(self._tuning, max_categories=np.inf, min_codes=np.inf, trees_from=trees_from)


@dataclass(frozen=True, eq=False)
class PseudoLabelRefit:
    """PLOT's refit: Newton steps on the rows that come after all decided cases, a part of their weight at a time."""

    model: BoostedScorecard

    def fit(self, rows: TrainingRows, context: Context) -> BoostedScorecard:
        rows, model = rows[rows.position > context.position], self.model
        for _ in range(_PSEUDO_LABEL_STEPS):
            model = model.step(replace(rows, weight=rows.weight / _PSEUDO_LABEL_STEPS))
        return model

    def logit(self, cases: Cases) -> Floats:
        return self.model.logit(cases)


def _logits_of_all(rows: DatedRows, card: FittedScorecard, fitted_on: Integers, fitted: Floats) -> Floats:
    """The `fitted` logits of the rows that the card was fitted on, and its plain scores of any others."""
    logits = np.empty(len(rows), np.float32)
    logits[fitted_on] = fitted
    others = np.setdiff1d(np.arange(len(rows)), fitted_on, assume_unique=True)
    logits[others] = card.read_all(rows[others]).logit
    return logits
