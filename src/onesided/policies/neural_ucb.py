"""NeuralUCB (Zhou, Li and Gu, ICML 2020) on the last layer only, as the PLOT paper's experiments have it."""

from typing import Any

import numpy as np

from onesided.engine.rule import Block, Proposal
from onesided.models.capabilities import has_hidden_layer
from onesided.models.laplace import spans
from onesided.models.network import Network
from onesided.options.rules import NeuralUCBOptions
from onesided.policies.base import Policy
from onesided.training.trainer import Update
from onesided.utils.arrays import Floats
from onesided.utils.errors import InputError


class NeuralUCB(NeuralUCBOptions, Policy):
    """Adds bonus * sqrt(r' (ridge I + C)^-1 r) to the logit, where r is the case's hidden layer.

    After each report of outcomes, C becomes discount * C plus the sum of r r' over the reported cases, by the
    refitted network. Until the first outcome it accepts everything. `model` must be a `Network`.
    """

    default_model = Network

    def __post_init__(self) -> None:
        super().__post_init__()
        if not has_hidden_layer(self.model):
            raise InputError(
                f"NeuralUCB needs the hidden layer of an onesided.Network, which {type(self.model).__name__} lacks. "
                "PLOT takes any model."
            )

    def propose(self, block: Block) -> Proposal:
        accept = block.pays | block.blind
        if has_hidden_layer(block.model):
            hidden = block.model.hidden_units(block.cases).astype(float)
            precision = block.memory + self.ridge * np.eye(hidden.shape[1])
            solved = np.linalg.solve(precision, hidden.T)
            variance = abs(np.vecdot(hidden, solved.T))
            accept = block.logit + self.bonus * np.sqrt(variance) >= block.threshold
        return Proposal(accept, accept.astype(float))

    def _recall(self, memory: Any, update: Update) -> Floats:
        """Update the matrix C of the class's docstring, which is this rule's memory."""
        network = update.version and update.version.model
        snapshot = update.snapshot
        assert has_hidden_layer(network)
        design: Floats = memory
        if design is None or snapshot.weights:  # Where open cases age, every case's weight moves, so start anew.
            design = np.zeros((network.hidden, network.hidden))
            rows = snapshot.rows
        elif len(snapshot.news):
            rows = snapshot.news
        else:
            return design
        design = self.discount * design
        for span in spans(len(rows)):
            hidden = network.hidden_units(rows.cases[span]).astype(float)
            design += (hidden.T * rows.weight[span]) @ hidden
        return design
