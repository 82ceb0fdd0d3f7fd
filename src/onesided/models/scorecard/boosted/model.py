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
from onesided.utils.arrays import Flags, Floats, thinned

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
        if self._learned and np.isfinite(self.weights).all():
            previous = self.scorecard
            logit = self._logits_so_far(rows)
            spells = following.spells_in(previous.layout, rows, logit, context, tuning)
            fit = self._usual_risks(rows, spells, previous, logit, context)
        else:
            # Spells are found against existing logits, so a first fit has to ignore them.
            fit = self._usual_risks(rows, [], None, None, context)
            spells = following.spells_in(fit.scorecard.layout, rows, fit.logit, context, tuning)
            if spells:
                fit = self._usual_risks(rows, spells, fit.scorecard, fit.logit, context)

        scorecard, baseline, watch, present = following.set_up(fit, rows, spells, context, tuning)
        typical = TypicalCase.of(scorecard, rows.cases[thinned(rows, _TYPICAL_ROWS)])
        fitted = replace(self, _learned=ScorecardState(scorecard, watch, typical), _baseline=baseline)
        return fitted.at(present)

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
        if present is None:
            return None
        return replace(self, _baseline=baseline).at(present)

    def thinned(self, stays: Flags) -> Self:
        return replace(self, _baseline=self._baseline and self._baseline.thinned(stays))

    @property
    def present(self) -> Present:
        assert self._baseline is not None
        if self.watch is None:
            return Present(self._baseline.level, self._baseline.variance)
        segment_features = self.scorecard.layout.shifts
        shifts = self.weights[segment_features]
        variances = self.covariance().diagonal()[segment_features].copy()
        return Present(self._baseline.level, self._baseline.variance, shifts, variances, self.watch.odds)

    def at(self, present: Present) -> Self:
        assert self._baseline is not None
        scorecard, baseline = following.moved(self.scorecard, self._baseline, present)
        watch = replace(self.watch, odds=present.odds) if self.watch and present.odds else None
        state = replace(self._state, scorecard=scorecard, watch=watch)
        return replace(self, _learned=state, _baseline=baseline)

    def optimistic(self) -> "PseudoLabelRefit":
        """Return this model, set to learn only from PLOT's pseudo-labels: it holds the true ones already."""
        return PseudoLabelRefit(self)

    def _preset(self) -> BoostingTuning:
        return self._tuning

    def _logits_so_far(self, rows: DatedRows) -> Floats:
        """Return each row's logit under the previous fit, without spells. New spells are searched for against these."""
        if rows.ageing and self._baseline:
            return self._baseline.extended(rows, self.scorecard).logits.astype(float)
        if self._baseline is None or self._baseline.steady is None:
            return self.scorecard.usual_logits(rows.cases)
        # The latest weights have taken up a part of any new spell, and would hide it.
        steady = np.pad(self._baseline.steady, (0, len(self.scorecard.layout.segments)))
        return self.with_weights(steady).scorecard.usual_logits(rows.cases)

    def _usual_risks(
        self,
        all_rows: DatedRows,
        spells: list[Spells],
        previous: FittedScorecard | None,
        guess: Floats | None,
        context: Context,
    ) -> Fit:
        """Fit the scorecard with the `spells` as fixed offsets, so that it learns each segment's usual risk.

        A large book is fitted on a weighted sample, but the result has a logit for each of `all_rows`. `guess` holds
        starting values for those logits.
        """
        tuning = self._preset()
        (weighted,) = all_rows.weight.nonzero()
        departures = following.departures(spells, len(all_rows))
        rows = following.allowing_for(all_rows, departures, tuning)
        if len(weighted) < len(rows):
            rows = rows[weighted]
        basis, encoder, rows = choose_features(rows, context, previous, tuning)
        layout = FeatureLayout(basis, encoder, context.constraints.monotone)

        kept, weight = sample_of(rows, len(layout), tuning)
        rows = replace(rows[kept], weight=weight)
        fitted_on = weighted[kept]
        if guess is None:
            start = np.full(len(rows), rows.cases.prior_or(context.typical_threshold))
        else:
            start = guess[fitted_on]
        fit = fit_scorecard(layout, rows, context, previous, start, tuning)

        logit = np.empty(len(all_rows))
        logit[fitted_on] = fit.logit
        left_out = np.setdiff1d(np.arange(len(all_rows)), fitted_on, assume_unique=True)
        logit[left_out] = fit.scorecard.usual_logits(all_rows.cases[left_out])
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
    """PLOT's optimistic refit of a scorecard, by Newton steps on the pseudo-labelled rows alone.

    Those are the rows positioned after all decided cases. Each step takes in an equal fraction of their weight.
    """

    model: BoostedScorecard

    def fit(self, rows: TrainingRows, context: Context) -> BoostedScorecard:
        rows = rows[rows.position > context.position]
        model = self.model
        for _ in range(_PSEUDO_LABEL_STEPS):
            model = model.step(replace(rows, weight=rows.weight / _PSEUDO_LABEL_STEPS))
        return model

    def logit(self, cases: Cases) -> Floats:
        return self.model.logit(cases)
