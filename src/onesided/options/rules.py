"""The options of each policy's own rule."""

from onesided.options.declare import Options, choice, number, whole

_RADIUS = "A refit uses only labelled cases this near to the candidate, in the columns' own units."


class EpsilonGreedyOptions(Options):
    """The parameters of exploring at random."""

    epsilon: float = number(0.05, "The chance that a rejected case gets a second look.", most=1, ends="[]")
    final_epsilon: float | None = number(
        None, "What epsilon-greedy's epsilon falls to, in a straight line. By default it stays.", most=1, ends="[]"
    )
    decay_cases: int = whole(64_000, "Over how many cases it falls.", least=1)


class PseudoLabelOptions(Options):
    """The parameters of the refit on pseudo-labels."""

    weight: float = number(1.0, "How many good labels PLOT pretends to have seen for a candidate.")
    radius: float | None = number(None, _RADIUS, ends="[]")


class PLOTOptions(Options):
    """How the paper's algorithm picks the cases for its refit."""

    epsilon: float = number(0.1, "The chance that a rejected case gets a second look.", most=1, ends="[]")


class LocalPLOTOptions(Options):
    """The parameters of the algorithm that the paper's theorem is about."""

    radius: float | None = number(None, _RADIUS)
    schedule: str = choice("count", "How LocalPLOT weighs its pseudo-label.", "count", "gap", "printed")
    local_fit: str = choice("constant", "What LocalPLOT fits within the radius.", "constant", "lipschitz")
    tau: float = number(0.5, "The least gap between a case's true logit and the break-even's.", most=1, ends="()")
    lipschitz: float = number(1.0, "The steepest slope of the true logit.", ends="()")
    delta: float = number(0.05, "The chance that LocalPLOT's guarantee fails.", most=1, ends="()")


class NeuralUCBOptions(Options):
    bonus: float = number(4.0, "How many confidence widths NeuralUCB adds to the logit.")
    ridge: float = number(0.1, "What NeuralUCB adds to the diagonal of its design matrix.", ends="()")
    discount: float = number(0.9, "The share of that matrix that outlasts a report of outcomes.", most=1, ends="[]")


class AdOptOptions(Options):
    """The parameters of AdOpt's de-biased classifier."""

    epochs: int = whole(30, "AdOpt's passes over the labels, for each block of cases.", least=1)
    most_labels: int = whole(3200, "The most labels that AdOpt's adversarial networks train on.", least=1)
    minibatch: int = whole(20, "The rows in one step of those networks.", least=1)


ALL = (PLOTOptions, EpsilonGreedyOptions, PseudoLabelOptions, LocalPLOTOptions, NeuralUCBOptions, AdOptOptions)
