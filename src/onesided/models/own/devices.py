"""PyTorch's device and random state."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from numpy.random import Generator

from onesided.utils.errors import InputError
from onesided.utils.extras import require

if TYPE_CHECKING:
    import torch


def usable_device(name: str | None, user: str) -> "torch.device":
    """Return the named device, by default the CPU, or refuse it if unusable. `user` says what needs PyTorch."""
    library = require("torch", "torch", user)
    try:
        device: torch.device = library.empty(0, device=name or "cpu").device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"PyTorch cannot use device={name!r}: {str(error).splitlines()[0]}") from error
    return device


@contextmanager
def seeded(rng: Generator, device: "torch.device") -> Iterator[None]:
    """Seed PyTorch's own draws, such as dropout's, from `rng`, and restore the user's random state afterwards."""
    import torch

    seed = int(rng.integers(2**63))
    accelerators = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(accelerators, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        for accelerator in accelerators:
            state = torch.Generator(accelerator).manual_seed(seed).get_state()
            torch.get_device_module(accelerator).set_rng_state(state, accelerator)
        yield
