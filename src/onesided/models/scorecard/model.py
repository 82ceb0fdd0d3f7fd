"""The scorecard as a model."""

from dataclasses import dataclass, field, replace

import numpy as np

from onesided._base.archive import storable
from onesided._base.arrays import Floats, Integers, thinned
from onesided.models import constants
from onesided.models.protocols import Context, TrainingRows
from onesided.models.scorecard import attribution, fitting, revision
from onesided.models.scorecard.card import Card, Layout
from onesided.models.scorecard.segments import Segments
from onesided.models.scorecard.watch import Watch
from onesided.models.stepwise import Stepwise
from onesided.options import Options, switch
from onesided.tables.cases import Cases

_TYPICAL_ROWS = 500


@storable
@dataclass(frozen=True, eq=False)
class Learned:
    card: Card
    watch: Watch
    alarm: float
    """The log odds of some shift at which a refit is due."""
    typical: attribution.Typical


@storable
class Scorecard(Options, Stepwise):
    """Bayesian logistic regression on ramps and indicators, with boosted trees on top.

    It takes numbers, text, dates and empty cells as they are, sets its own penalties, and knows how unsure it
    is. It also watches for a segment whose risk has changed, and then gives that segment a new level.
    docs/fastplot.md has the details.
    """

    trees: bool = switch(True, "Boost trees on top, once there are 400 labels.")
    _learned: Learned | None = field(default=None, repr=False)

    def fit(self, rows: TrainingRows, context: Context) -> "Scorecard":
        """A scorecard fitted on all `rows`. This one supplies a first guess, and the shifts found so far."""
        before = self._learned.card if self._learned else None
        shifts, start = revision.revised(before, self.watch if self.surprised else None, rows, context)
        layout = Layout(fitting.choose_basis(rows, context, before), shifts)
        card = fitting.fit_weights(layout, rows, context, before, start, trees=self.trees)
        sample_bins = layout.basis.expand(context.sample[thinned(context.sample, 1024)])[1]
        segments = Segments.of(layout.basis, len(card.layout.shifts), sample_bins)
        watch = revision.watched(segments, card.layout.shifts, rows, context, card.read_all(rows))
        # Odds that a fit could not explain away must grow further before they call for another.
        alarm = max(np.log(constants.ALARM), watch.total_log_odds + 1)
        typical = attribution.Typical.of(card, rows.cases[thinned(rows, _TYPICAL_ROWS)])
        return replace(self, _learned=Learned(card, watch, alarm, typical))

    def logit(self, cases: Cases) -> Floats:
        """ln(p / (1 - p)) for each case."""
        return self.card.read(cases).logit

    def basis(self, cases: Cases) -> Floats:
        """Each case's terms z. The variance of its logit is z' S z, where S is `covariance()`."""
        return self.expand(cases)[0]

    def covariance(self) -> Floats:
        """The inverse Hessian of the penalised log loss."""
        return self.card.posterior.covariance

    def contributions(self, cases: Cases) -> Floats:
        """By how much each column moves each case's logit from that of a typical accepted case, trees included."""
        assert self._learned is not None, "The scorecard has not been fitted."
        return attribution.contributions(self.card, self._learned.typical, cases)

    def doubts(self, cases: Cases) -> Floats:
        assert self._learned is not None
        return attribution.doubts(self.card, self._learned.typical, cases)

    def step(self, rows: TrainingRows) -> "Scorecard":
        assert self._learned is not None
        card, watch = self.card, self.watch
        terms, bins, linear, logit = card.read(rows.cases, rows.position)
        weight = fitting.faded(rows, card.layout.shifts)
        card = replace(card, posterior=card.posterior.after(terms, linear, rows.target, weight))
        watch = watch.after(int(rows.position[0]), bins, watch.evidence(logit, rows.target, weight))
        return replace(self, _learned=Learned(card, watch, self._learned.alarm, self._learned.typical))

    def reviewed(self, rows: TrainingRows, context: Context) -> "Scorecard":
        assert self._learned is not None
        watch = revision.watched(self.watch.segments, self.card.layout.shifts, rows, context, self.card.read_all(rows))
        return replace(self, _learned=replace(self._learned, watch=watch))

    def optimistic(self) -> "Reweighed":
        """This scorecard, set to refit only its weights."""
        return Reweighed(self.card)

    def expand(self, cases: Cases) -> tuple[Floats, Integers]:
        return self.card.layout.expand(cases)

    @property
    def surprised(self) -> bool:
        return self._learned is not None and self.watch.total_log_odds > self._learned.alarm

    @property
    def card(self) -> Card:
        assert self._learned is not None, "The scorecard has not been fitted."
        return self._learned.card

    @property
    def watch(self) -> Watch:
        assert self._learned is not None, "The scorecard has not been fitted."
        return self._learned.watch


@dataclass(frozen=True, eq=False)
class Reweighed:
    """A card whose terms, penalties and trees stay as they are: the refit that FastPLOT has in closed form."""

    card: Card

    def fit(self, rows: TrainingRows, context: Context) -> "Reweighed":
        return Reweighed(fitting.refit_weights(self.card, rows, context))

    def logit(self, cases: Cases) -> Floats:
        return self.card.read(cases).logit
