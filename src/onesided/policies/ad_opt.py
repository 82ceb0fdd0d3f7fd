"""AdOpt: Gal, Singh, Pacchiano, Walker, Lyons and Foerster (arXiv 2308.08051)."""

from onesided.engine.rule import Block
from onesided.models.own.devices import usable_device
from onesided.models.protocols import Model
from onesided.options.rules import AdOptOptions
from onesided.policies.plot import PseudoLabelling
from onesided.utils.arrays import Flags


class AdOpt(AdOptOptions, PseudoLabelling):
    """As PLOT, but a de-biased classifier, and not chance, picks the candidates among the rejections.

    That classifier is trained anew for each block, on an encoding in which an adversary cannot tell the accepted
    cases from the new ones. This needs PyTorch, and takes seconds a block.
    """

    def _prepared(self, model: Model) -> Model:
        usable_device(self.device, "AdOpt")
        return model

    def _candidates(self, block: Block, rejected: Flags) -> Flags:
        from onesided.models.debiased import debiased_logit

        rows, context = block.training()
        device = usable_device(self.device, "AdOpt")
        logit = debiased_logit(rows, context, block.cases, self, device)
        return rejected & (logit >= block.threshold)
