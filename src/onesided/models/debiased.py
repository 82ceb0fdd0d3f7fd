"""AdOpt's classifier, trained by adversarial domain adaptation from the accepted cases to new ones. Needs PyTorch."""

import math
from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from onesided.data.cases import Cases
from onesided.models.network.inputs import Inputs
from onesided.models.own.devices import seeded
from onesided.models.protocols import Context, TrainingRows
from onesided.options.rules import AdOptOptions
from onesided.utils.arrays import Floats

_WIDTH = 100
_BETAS = (0.0, 0.99)
_RATE, _DISCRIMINATOR_RATE = 1e-4, 5e-4


def debiased_logit(
    rows: TrainingRows, context: Context, cases: Cases, options: AdOptOptions, device: torch.device
) -> Floats:
    """Train a new encoder, classifier and discriminator, and return the classifier's logits for `cases`.

    The discriminator learns to tell encoded `rows` from encoded `cases`, with equal total weight. The encoder
    and the classifier minimise the loss on the labels, less the discriminator's loss.
    """
    rows = rows[context.rng.permutation(len(rows))[: options.most_labels]]
    both = Cases.stack([rows.cases, cases])

    def tensor(values: Floats) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float32, device=device)

    zeros = np.zeros(len(cases))
    inputs = tensor(Inputs.blank(both.schema).covering(both, context.sample).encode(both))
    target = tensor(np.r_[rows.target, zeros])
    label_weight = tensor(np.r_[rows.weight / rows.weight.mean(), zeros])
    is_new = tensor(np.r_[np.zeros(len(rows)), np.ones(len(cases))])
    domain_weight = tensor(np.r_[np.ones(len(rows)), np.full(len(cases), len(rows) / len(cases))])

    with seeded(context.rng, device):
        encoder = _layers(inputs.shape[1], _WIDTH, _WIDTH, _WIDTH).to(device)
        classifier = _layers(_WIDTH, _WIDTH, 1).to(device)
        discriminator = _layers(_WIDTH, _WIDTH, _WIDTH, 1).to(device)
    learner = torch.optim.Adam([*encoder.parameters(), *classifier.parameters()], _RATE, _BETAS, fused=True)
    adversary = torch.optim.Adam(discriminator.parameters(), _DISCRIMINATOR_RATE, _BETAS, fused=True)
    batch_count = math.ceil(len(both) / options.minibatch)
    for _ in range(options.epochs):
        order = torch.tensor(context.rng.permutation(len(both)), device=device)
        for batch in order.chunk(batch_count):
            code = encoder(inputs[batch])
            adversary_loss = cross_entropy(discriminator(code.detach())[:, 0], is_new[batch], domain_weight[batch])
            _descend(adversary, adversary_loss)
            domain_loss = cross_entropy(discriminator(code)[:, 0], is_new[batch], domain_weight[batch])
            label_loss = cross_entropy(classifier(code)[:, 0], target[batch], label_weight[batch])
            _descend(learner, label_loss - domain_loss)
    with torch.no_grad():
        logit = classifier(encoder(inputs[len(rows) :]))[:, 0]
    return np.asarray(logit.cpu().numpy(), dtype=float)


def _layers(*widths: int) -> nn.Module:
    steps = [step for pair in pairwise(widths) for step in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*steps[:-1])


def _descend(optimiser: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimiser.zero_grad()
    torch.autograd.backward(loss, inputs=optimiser.param_groups[0]["params"])
    optimiser.step()
