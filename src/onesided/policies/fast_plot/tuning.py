"""The constants that were tuned for FastPLOT's rule. docs/method.md says what they do together."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RuleTuning:
    # The value of an outcome.
    horizon: float = 1.0  # As many cases are expected to come as this many times those seen.
    learned_anyway: float = 0.5  # The share of those whose outcomes will be known in time, if they are accepted.
    tail: float = 0.7  # The scale of the logistic distribution of a logit's error, in standard deviations.
    worth: float = 0.3  # The share of the value that is acted on, since each case is valued as if it were the only one.

    # The weight of the pseudo-labels.
    optimism: float = 0.06
    max_optimism: float = 0.5  # In standard deviations. Where classes separate, a variance can be huge for ever.

    caution: float = 0.6
    settled: float = 30  # Where outcomes are valued, caution has halved by this many labels.
    few_labels: int = 10  # With this many labels caution is doubled, since the posterior is then far from Gaussian.
    trickle: float = 2.0  # With no history, no case waits until trickle * n^(2/3) of the n seen are accepted.
    familiar: float = 0.4  # With ageing or a prior, only the part of sqrt(v - u) above this makes a case wait.
    neglect: float = 512.0  # Pseudo-labels weigh more where labelling everyone would cut the variance this much.

    # A probe costs far less than a false alarm, so it acts on odds this many times the watch's.
    suspicion: float = 80.0
    suspicion_of_everyone: float = 20.0
    suspicion_of_return: float = 3.0
    probing: float = 0.2  # The share of the expected forgone profit that may go into checking it.
    shift_sd: float = 2.0  # How far a segment with no labels may be from where the model has it, in logits.
