"""The constants that were tuned for the scorecard. docs/method.md says what they do together."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ScorecardTuning:
    """The constants for fitting. A fitted scorecard carries its own copy of those that scoring needs."""

    # The features. A feature's scale is the prior standard deviation of its effect, relative to a category's.
    quantiles: tuple[float, ...] = (0.005, 0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95, 0.995)
    steps: bool = False  # Whether an effect jumps at each knot, as in a points scorecard, or runs straight between.
    ramp_scale: float = 0.7  # Below 1, so that a column's effect is straight until the labels show a bend.
    empty_scale: float = 2.0  # An empty cell often says a great deal.
    products_variance: float = 3.0  # Shared by all products.
    max_paired: int = 10  # Products are formed among the numeric columns that mattered most in the fit before.
    max_terms: int = 1000
    max_columns: int = 300

    # The prior, in logits.
    intercept_sd: float = 3.0
    first_penalty: float = 4.0
    column_prior: float = 0.3  # How many weights' worth of evidence ties a column's penalty to that of all columns.
    prior_trust: float = 16.0  # With the user's own prior, other effects start this much more penalised...
    prior_level_sd: float = 0.7  # ...and so does the intercept.

    # The drift detector. A rate is the prior odds of a change while the cases seen grow by a factor e.
    shift_sizes: tuple[float, ...] = (-2.5, -1.0, 1.0, 2.5, 5.0)
    segments_rate: float = 0.3  # Shared by all segments.
    everyone_rate: float = 0.015
    return_rate: float = 0.2  # The rate at which a shifted segment goes back, since slumps end.
    relapse_rate: float = 0.02  # The rate at which it then shifts again.
    history_folds: float = 5.0  # The history is from another period, so its end counts as this many e-fold growths.
    youngest: int = 200  # Ages start from this many cases, so that the first few do not span many e-fold growths.
    alarm: float = 10.0  # The odds at which a change is adopted.

    # Change points.
    shift_sd: float = 2.0
    min_z: float = 2.5  # A change point is dropped unless its shift is this many standard errors large.
    max_shifts: int = 8
    fade: float = 1.0  # A label from before a shift of size s counts 1 / (1 + fade s^2).
