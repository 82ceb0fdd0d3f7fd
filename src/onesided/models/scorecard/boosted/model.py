"""The default model, and its simpler preset."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from onesided.data.cases import Cases
from onesided.models.dated import DatedModel, DatedRows
from onesided.models.protocols import Context, TrainingRows
from onesided.models.scorecard.attribution import TypicalCase
from onesided.models.scorecard.base import BaseScorecard, ScorecardState
from onesided.models.scorecard.boosted import following
from onesided.models.scorecard.boosted.features import choose_features, sample_of
from onesided.models.scorecard.boosted.fitting import Fit, fit_scorecard
from onesided.models.scorecard.boosted.following import Baseline, Present
from onesided.models.scorecard.boosted.tuning import BoostingTuning
from onesided.models.scorecard.fitted import FeatureLayout, FittedScorecard
from onesided.models.scorecard.spells.search import Spells
from onesided.options import switch
from onesided.utils.arrays import Floats, thinned

_PSEUDO_LABEL_STEPS = 8
_TYPICAL_ROWS = 500


class BoostedScorecard(BaseScorecard, DatedModel):
    """A Bayesian scorecard blended with boosted trees, which follows change over time and learns from open cases.

    It takes numbers, text, dates, ids and empty cells as they are, and sets its own penalties and its own pace of
    change. Its logit is a sum over columns and trees, and it knows how unsure it is. docs/method.md has the method.
    """

    _baseline: Baseline | None = field(default=None, repr=False)
    _tuning: BoostingTuning = field(default_factory=BoostingTuning, repr=False)

    def fit(self, rows: TrainingRows, context: Context) -> Self:
        """Return the model fitted on all `rows`, starting from this one's estimates."""
        rows = DatedRows.of(rows)
        tuning = self._preset()
        before = self.scorecard if self._learned and np.isfinite(self.weights).all() else None
        if before is None:
            fit = self._usual_risks(rows, [], None, None, context)
            spells = following.spells_in(fit.scorecard.layout, rows, fit.logit, context, tuning)
            if spells:
                fit = self._usual_risks(rows, spells, fit.scorecard, fit.logit, context)
        else:
            logit = self._logits_so_far(rows)
            spells = following.spells_in(before.layout, rows, logit, context, tuning)
            fit = self._usual_risks(rows, spells, before, logit, context)

        scorecard, baseline, watch, present = following.set_up(fit, rows, spells, context, tuning)
        typical = TypicalCase.of(scorecard, rows.cases[thinned(rows, _TYPICAL_ROWS)])
        return replace(self, _learned=ScorecardState(scorecard, watch, typical), _baseline=baseline).at(present)

    def step(self, rows: TrainingRows) -> Self:
        # A stored scorecard without a baseline had its trees grown on top of its weights, and not blended with them.
        return self._stepped(rows, with_trees=self._baseline is not None)

    def updated(self, rows: DatedRows, context: Context, *, with_level: bool = True) -> Self | None:
        if self._baseline is None or self.watch is None:
            return None
        baseline = self._baseline.extended(rows, self.scorecard)
        present = following.present_of(
            self.scorecard, baseline, self.watch, rows, context, self._preset(), with_level=with_level
        )
        return replace(self, _baseline=baseline).at(present) if present else None

    @property
    def present(self) -> Present:
        assert self._baseline is not None
        shifts = self.scorecard.layout.shifts
        watch = self.watch
        spells = (self.weights[shifts], self.covariance().diagonal()[shifts].copy(), watch.odds) if watch else ()
        return Present(self._baseline.level, self._baseline.variance, *spells)

    def at(self, present: Present) -> Self:
        assert self._baseline is not None
        scorecard, baseline = following.moved(self.scorecard, self._baseline, present)
        watch = replace(self.watch, odds=present.odds) if self.watch and present.odds else None
        return replace(self, _learned=replace(self._state, scorecard=scorecard, watch=watch), _baseline=baseline)

    def optimistic(self) -> "PseudoLabelRefit":
        """Return this model, set to learn only from PLOT's pseudo-labels: it holds the true ones already."""
        return PseudoLabelRefit(self)

    def _preset(self) -> BoostingTuning:
        return self._tuning

    def _logits_so_far(self, rows: DatedRows) -> Floats:
        if rows.ageing and self._baseline:
            return self._baseline.extended(rows, self.scorecard).logits.astype(float)
        if self._baseline is None or self._baseline.steady is None:
            return self.scorecard.usual_logits(rows.cases)
        # The latest weights have taken up a part of any new spell, and would hide it.
        steady = np.pad(self._baseline.steady, (0, len(self.scorecard.layout.segments)))
        return self.with_weights(steady).scorecard.usual_logits(rows.cases)

    def _usual_risks(
        self,
        everyone: DatedRows,
        spells: list[Spells],
        before: FittedScorecard | None,
        guess: Floats | None,
        context: Context,
    ) -> Fit:
        """Fit the scorecard with these spells taken out, on a sample if the book is large, and score all the rows."""
        tuning = self._preset()
        (counted,) = everyone.weight.nonzero()
        rows = following.allowing_for(everyone, following.departures(spells, len(everyone)), tuning)
        rows = rows if len(counted) == len(rows) else rows[counted]
        basis, encoder, rows = choose_features(rows, context, before, tuning)
        layout = FeatureLayout(basis, encoder, context.constraints.monotone)
        kept, weight = sample_of(rows, len(layout), tuning)
        rows = replace(rows[kept], weight=weight)
        fitted_on = counted[kept]
        start = (
            np.full(len(rows), rows.cases.prior_or(context.typical_threshold)) if guess is None else guess[fitted_on]
        )
        fit = fit_scorecard(layout, rows, context, before, start, tuning)

        logit = np.empty(len(everyone))
        logit[fitted_on] = fit.logit
        others = np.setdiff1d(np.arange(len(everyone)), fitted_on, assume_unique=True)
        logit[others] = fit.scorecard.usual_logits(everyone.cases[others])
        return fit._replace(logit=logit)

    def for_scoring(self) -> Self:
        return replace(super().for_scoring(), _baseline=None)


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
        rows = rows[rows.position > context.position]
        model = self.model
        for _ in range(_PSEUDO_LABEL_STEPS):
            model = model.step(replace(rows, weight=rows.weight / _PSEUDO_LABEL_STEPS))
        return model

    def logit(self, cases: Cases) -> Floats:
        return self.model.logit(cases)
