"""One training step of the paper's network: the compiled kernel beside eager PyTorch, on one core.

    python benchmarks/network_step.py        # needs PyTorch

The inputs are simulated, with the shape and the sparsity of the paper's Adult and MNIST.
"""

import time

import numpy as np
import torch

from onesided.models.network import kernel

ROWS, HIDDEN, MINIBATCH, STEPS, REPEATS = 5000, 40, 32, 800, 7


def like_adult(rng):
    """13 one-hot columns with 119 values in all."""
    sizes = [4, 8, 16, 4, 7, 14, 6, 5, 2, 4, 4, 4, 41]
    return np.hstack([np.eye(size)[rng.integers(size, size=ROWS)] for size in sizes])


def like_mnist(rng):
    """784 normalised pixels, of which 19% are not background."""
    return (rng.random((ROWS, 784)) * (rng.random((ROWS, 784)) < 0.19) - 0.1307) / 0.3081


def compiled_steps(x, y, batches, rng):
    """Includes the conversion to sparse rows, which every fit pays for."""
    start = rng.uniform(-0.05, 0.05, (x.shape[1] + kernel.EXTRA_ROWS, HIDDEN)).astype(np.float32)
    usual, weight = np.median(x, axis=0), np.ones_like(y)
    return lambda: kernel.train(start, kernel.sparse_rows(x, usual), 0 * y, y, weight, batches, 0.01, False)


def eager_steps(x, y, batches):
    x, y, batches = map(torch.from_numpy, (x, y, batches))

    def run():
        net = torch.nn.Sequential(torch.nn.Linear(x.shape[1], HIDDEN), torch.nn.ReLU(), torch.nn.Linear(HIDDEN, 1))
        adam = torch.optim.Adam(net.parameters(), lr=0.01)
        for batch in batches:
            adam.zero_grad()
            torch.nn.functional.binary_cross_entropy_with_logits(net(x[batch])[:, 0], y[batch]).backward()
            adam.step()

    return run


def microseconds_a_step(run):
    run()
    seconds = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - started)
    return 1e6 * np.median(seconds) / STEPS


def main():
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    print(f"{'shape':8}{'inputs':>8}{'kernel, us':>12}{'PyTorch, us':>13}{'ratio':>8}{'target':>8}")
    for name, make, target in (("Adult", like_adult, 30), ("MNIST", like_mnist, 5)):
        x = make(rng).astype(np.float32)
        score = x @ rng.normal(size=x.shape[1])
        y = ((score - score.mean()) / score.std() + rng.logistic(size=ROWS) / 2 > 0).astype(np.float32)
        batches = rng.integers(ROWS, size=(STEPS, MINIBATCH))
        ours = microseconds_a_step(compiled_steps(x, y, batches, rng))
        theirs = microseconds_a_step(eager_steps(x, y, batches))
        print(f"{name:8}{x.shape[1]:8}{ours:12.1f}{theirs:13.1f}{theirs / ours:8.1f}{target:8}")


if __name__ == "__main__":
    main()
