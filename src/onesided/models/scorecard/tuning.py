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

    # Spells. A rate is the prior odds of a change while an age, of the book or of a spell, grows by a factor e.
    segments_rate: float = 0.3  # That a spell starts, shared by all segments.
    everyone_rate: float = 0.015  # That one starts in the whole book.
    repeat_rate: float = 0.1  # That one starts in a segment which is known to have spells.
    recovery_rate: float = 0.6  # That a bad spell ends.
    relapse_rate: float = 0.1  # That a good spell ends.
    shift_sd: float = 3.0  # The usual size of a spell, in logits.
    adoption: float = 3.0  # The odds at which a fit adopts a segment.
    alarm: float = 20.0  # The odds that call for a fit.
    max_rounds: int = 8  # Each round adopts one segment, or any number of ids.
    fade: float = 0.25  # A row from a spell of size s teaches the rest of the model as 1 / (1 + fade s^2) rows.
    least_size: float = 1.5  # A smaller change, in logits, is left to the slow drift.
    takeover: float = 5.0  # A change of policy is as likely to start a spell as the book's ageing by e^takeover.
