"""The default model."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from onesided.data.cases import Cases
from onesided.models import laplace
from onesided.models.boosted.delays import Delays
from onesided.models.boosted.features import choose_features, sample_of
from onesided.models.boosted.fitting import fit_card
from onesided.models.boosted.tuning import BoostingTuning
from onesided.models.boosted.walks import level_walk
from onesided.models.dated import DatedModel, DatedRows
from onesided.models.protocols import Context, TrainingRows
from onesided.models.scorecard import revision
from onesided.models.scorecard.base import BaseScorecard, ScorecardState
from onesided.models.scorecard.change_points import ChangePoint
from onesided.models.scorecard.fitted import FeatureLayout, FittedScorecard
from onesided.utils.arrays import Floats

_PSEUDO_LABEL_STEPS = 8


@dataclass(frozen=True, eq=False)
class Level:
    """What it takes to bring the book's level up to date between full fits.

    Attributes:
        logits, slowness: Each row's logit without the level, and its slowness by `delays`.
        mean, variance: The level's part in the card's intercept, and in the variance of that.
        intercept: The card's intercept without that part.
    """

    logits: Floats
    slowness: Floats
    delays: Delays | None
    mean: float = 0.0
    variance: float = 0.0
    intercept: float = 0.0

    def extended(self, rows: DatedRows, card: FittedScorecard) -> "Level":
        """Add the rows that have come since. A row gets the same values whenever it is added."""
        weights = card.posterior.weights.copy()
        weights[len(card.layout.basis)] = self.intercept
        card = replace(card, posterior=replace(card.posterior, weights=weights))
        newer, logits, slowness = rows[len(self.logits) :], [self.logits], [self.slowness]
        for span in laplace.spans(len(newer)):
            scores = card.read(newer.cases[span], newer.position[span])
            logits.append(scores.logit.astype(np.float32))
            slowness += [self.delays.slowness(scores.terms)] if self.delays else []
        return replace(self, logits=np.concatenate(logits), slowness=np.concatenate(slowness))

    def aged(self, rows: DatedRows) -> DatedRows:
        return self.delays.applied(rows, self.slowness) if self.delays else rows


class BoostedScorecard(BaseScorecard, DatedModel):
    """A Bayesian scorecard blended with boosted trees, which follows change over time and learns from open cases.

    It takes numbers, text, dates, ids and empty cells as they are, and sets its own penalties and its own pace of
    change. Its logit is a sum over columns and trees, and it knows how unsure it is. docs/method.md has the method.
    """

    _level: Level | None = field(default=None, repr=False)
    _tuning: BoostingTuning = field(default_factory=BoostingTuning, repr=False)

    def fit(self, rows: TrainingRows, context: Context) -> Self:
        """Return the model fitted on all `rows`, starting from this one's estimates and change points."""
        rows, tuning, before = DatedRows.of(rows), self._tuning, self._learned.card if self._learned else None
        shifts, guess = self._start(rows, context)
        basis, encoder, rows = choose_features(rows, context, before, tuning)
        layout = FeatureLayout(basis, shifts, encoder, context.constraints.monotone)
        kept, weight = sample_of(rows, len(layout), tuning)
        some = replace(rows[kept], weight=weight)
        card, scores, delays, slowness = fit_card(layout, some, context, before, guess[kept], tuning)

        intercept = float(card.posterior.weights[len(basis)])
        level = Level(scores.logit.astype(np.float32), slowness, delays, intercept=intercept)
        aged = level.aged(some)
        walk = level_walk(aged, scores.logit, context.position, tuning)
        scores = scores._replace(logit=scores.logit + walk.then)
        state = ScorecardState.of(card, aged.as_labels(scores.logit), scores, context, tuning.scorecard)
        if len(some) < len(rows) or not rows.ageing:
            level = replace(level, logits=level.logits[:0], slowness=slowness[:0])
            level = level.extended(rows, card) if rows.ageing else level
        return replace(self, _learned=state, _level=level).at_level(float(walk.now[0]), float(walk.covariance[0, 0]))

    def step(self, rows: TrainingRows) -> Self:
        return self._stepped(rows, with_trees=True)

    def updated(self, rows: DatedRows, context: Context) -> Self:
        assert self._level is not None
        level = self._level.extended(rows, self.card)
        walk = level_walk(level.aged(rows), level.logits.astype(float), context.position, self._tuning)
        return replace(self, _level=level).at_level(float(walk.now[0]), float(walk.covariance[0, 0]))

    def optimistic(self) -> "PseudoLabelRefit":
        """Return this model, set to learn only from PLOT's pseudo-labels: it holds the true ones already."""
        return PseudoLabelRefit(self)

    def _start(self, rows: DatedRows, context: Context) -> tuple[tuple[ChangePoint, ...], Floats]:
        """Return the change points to fit, and a guess at the rows' logits."""
        if self._level is None:
            return (), np.full(len(rows), rows.cases.prior_or(context.typical_threshold))
        if rows.ageing or not self._tuning.change_points:  # The drift detector needs final labels.
            known = self._level.extended(rows, self.card).logits if rows.ageing else self.card.read_all(rows).logit
            return (), known.astype(float)
        card, alarmed = self.card, self.detector if self.surprised else None
        rows, shifts = replace(rows, cases=card.layout.encoded(rows.cases)), card.layout.shifts
        if alarmed or shifts:
            shifts, _ = revision.revised(card, alarmed, rows, context, self._tuning.scorecard)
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
