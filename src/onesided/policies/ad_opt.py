"""AdOpt: Gal, Singh, Pacchiano, Walker, Lyons and Foerster (arXiv 2308.08051)."""

from onesided._base.arrays import Flags
from onesided.models.own.devices import usable_device
from onesided.options.rules import Adversary
from onesided.policies.core.rule import Block
from onesided.policies.plot import PseudoLabelling


class AdOpt(Adversary, PseudoLabelling):
    """As PLOT, but a de-biased classifier, and not chance, picks the candidates among the rejections.

    That classifier is trained anew for each block, on an encoding in which an adversary cannot tell the accepted
    cases from the new ones. This needs PyTorch, and takes seconds a block.
    """

    def _check_device(self) -> None:
        usable_device(self.device, "AdOpt")

    def _candidates(self, block: Block, rejected: Flags) -> Flags:
        from onesided.models.debiased import debiased_logit

        logit = debiased_logit(*block.training(), block.cases, self, usable_device(self.device, "AdOpt"))
        return rejected & (logit >= block.threshold)
