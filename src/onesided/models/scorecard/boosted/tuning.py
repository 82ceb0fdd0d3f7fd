"""The constants of the default model. docs/method.md says what they do together."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from onesided.models.scorecard.tuning import ScorecardTuning


@dataclass(frozen=True)
class BoostingTuning:
    """These govern only fitting: scoring reads none of them."""

    scorecard: ScorecardTuning = field(default_factory=ScorecardTuning)
    max_categories: float = 64  # A text column with more values than this gets track records.
    min_codes: float = 20  # So may a column of whole numbers with more than this.
    max_unscreened: int = 40  # In a table with more columns than this, each must show that it matters.
    max_cells: int = 2**26  # A book with more features than this in all is fitted on a sample.

    # How far the level and the columns' effects may have walked over the whole life of the book, in logits.
    level_paces: tuple[float, ...] = (0.05, 0.15, 0.3, 0.6, 1.2, 2.4)
    column_paces: tuple[float, ...] = (0.0, 0.6, 1.8)
    score_paces: tuple[float, ...] = (0.1, 0.8)

    # What one standard deviation of the old lender's score is worth beyond what the outcomes show, in logits.
    old_score_mean: float = 0.7
    old_score_sd: float = 0.25

    trees_from: float = 400  # Trees are grown once the rows are worth this many labels.
    trees: Mapping[str, float] = field(
        default_factory=lambda: {
            "num_leaves": 10,
            "learning_rate": 0.1,
            "lambda_l2": 20,
            "min_data_in_leaf": 30,
            "feature_fraction": 0.5,
            "max_bin": 63,
        }
    )
