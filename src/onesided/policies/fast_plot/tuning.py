"""The constants that were tuned for FastPLOT's rule. docs/method.md says what they do together."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RuleTuning:
    """In the comments, v is the variance of a case's logit, and u what remains of it after the pending outcomes."""

    # The value of information.
    horizon: float = 1.0  # The number of future cases, as a multiple of the number seen so far.
    learned_anyway: float = 0.5  # The share of the future accepts whose outcomes will be known in time to help.
    tail: float = 0.7  # The scale of the logistic distribution of a logit's error, in standard deviations.
    worth: float = 0.3  # The share of the value that is acted on, since each case is valued as if it were the only one.

    # The weight of the pseudo-labels.
    optimism: float = 0.06  # The bonus on the logit is optimism * ln(cases seen) * u.
    # The cap on that bonus, in standard deviations. The value of information is cut off at the same distance from the
    # break-even. Where classes separate, a variance can be huge for ever.
    max_optimism: float = 0.5

    # Caution at a cold start.
    caution: float = 0.6  # The penalty on the logit is caution * sqrt(v - u).
    settled: float = 30  # Under the `InformationRule`, caution has halved by this many labels.
    few_labels: int = 10  # With this many labels caution is doubled, since the posterior is then far from Gaussian.
    trickle: float = 2.0  # With no history, no case waits until trickle * n^(2/3) of the n seen are accepted.
    familiar: float = 0.4  # With ageing or a prior, only the part of sqrt(v - u) above this makes a case wait.

    neglect: float = 512.0  # Pseudo-labels weigh more where labelling every case would divide u by more than this.

    # Probes. One costs far less than a false alarm, so the watch's odds of a change are multiplied by these factors.
    suspicion: float = 80.0  # For a change in one segment.
    suspicion_of_everyone: float = 20.0  # For a change in the whole book.
    suspicion_of_return: float = 3.0  # For the end of a spell that the model has adopted.
    probing: float = 0.2  # The share of the expected forgone profit that may be spent on probes.
    shift_sd: float = 2.0  # The prior standard deviation of the model's error on a segment with no labels, in logits.
