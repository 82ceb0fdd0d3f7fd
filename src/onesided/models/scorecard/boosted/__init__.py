"""The default model: a scorecard and boosted trees, blended, which follows change over time."""

from onesided.models.scorecard.boosted.model import BoostedScorecard as BoostedScorecard, Scorecard as Scorecard
