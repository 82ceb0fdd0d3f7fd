"""Every constant that was tuned for FastPLOT and its model. docs/fastplot.md says what they do together.

They are read as `constants.NAME` at each use, so that a benchmark can switch an ingredient off.
"""

# The basis. A term's scale is the prior standard deviation of its effect, relative to a category's.
QUANTILES = (0.005, 0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95, 0.995)
RAMP_SCALE = 0.7  # Below 1, so that a column's effect is straight until the labels show a bend.
EMPTY_SCALE = 2.0  # An empty cell often says a great deal.
PRODUCTS_VARIANCE = 3.0  # Shared by all products.
MOST_PAIRED = 10  # Products are formed among the numeric columns that mattered most in the fit before.
MOST_TERMS = 1000
MOST_COLUMNS = 300

# The prior, in logits.
INTERCEPT_SD = 3.0
FIRST_PENALTY = 4.0
COLUMN_PRIOR = 0.3  # How many weights' worth of evidence ties a column's penalty to that of all columns.
PRIOR_TRUST = 16.0  # With the user's own prior, other effects start this much more penalised...
PRIOR_LEVEL_SD = 0.7  # ...and so does the intercept.
REJECTED_LABELS = 40.0  # What the old lender's rejections weigh in all...
REJECTED_EACH = 0.2  # ...and at most each...
REJECTED_GAP = 1.0  # ...as soft labels this far below the break-even.

# Refits and trees.
GROWTH = 1.3  # The model is fitted anew when its labels have grown by this factor.
TREES_FROM = 400
TREES = {"num_leaves": 24, "learning_rate": 0.1, "min_data_in_leaf": 10, "max_bin": 127, "feature_fraction": 0.7}
MOST_TREES = 200
PATIENCE = 8

# The watch. A rate is the prior odds of a change while the cases seen grow by a factor e.
SHIFT_SIZES = (-2.5, -1.0, 1.0, 2.5, 5.0)
SEGMENTS_RATE = 0.3  # Shared by all segments.
EVERYONE_RATE = 0.015
RETURN_RATE = 0.2  # That a shifted segment goes back: slumps end.
RELAPSE_RATE = 0.02  # That it then shifts again.
HISTORY_FOLDS = 5.0  # The history is of another time: its end counts as this many factors e.
YOUNGEST = 200  # Ages start from this many cases, so that the first few do not count as many factors e.
ALARM = 10.0  # The odds at which a change is adopted.

# Shifts.
SHIFT_SD = 2.0
LEAST_Z = 2.5  # A shift is dropped unless it is this many standard errors large.
MOST_SHIFTS = 8
FADE = 1.0  # A label from before a shift of size s counts 1 / (1 + FADE s^2).

# The rule.
OPTIMISM = 0.06
MOST_OPTIMISM = 0.5  # In standard deviations. Where classes separate, a variance can be huge and never shrink.
CAUTION = 0.6
FEW_LABELS = 10  # With this many labels caution is doubled, since the posterior is then far from Gaussian.
TRICKLE = 2.0  # With no history, no case waits until this many times n^(2/3) of n have been accepted.
FAMILIAR = 0.4  # With a maturity or a prior, only a deviation beyond this makes a case wait.
NEGLECT = 8.0  # A model with no watch gets a bonus where labelling everyone would cut the variance this much.

# Probing. A probe costs far less than a false alarm, so it acts on odds this many times the watch's.
SUSPICION = 80.0
SUSPICION_OF_EVERYONE = 20.0
SUSPICION_OF_RETURN = 3.0
PROBING = 0.3  # The share of the expected forgone profit that may go into checking it.

# A network's last layer.
LAYER_SD = 3.0
EPOCHS = 5
