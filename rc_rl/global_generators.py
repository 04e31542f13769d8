"""The random generators of Python, NumPy and torch. We never use them, but a user's code may."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def seed_all(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)


def states() -> tuple[object, ...]:
    """Equal for two calls exactly if nothing has drawn from any of them."""
    _, words, position, *_ = np.random.get_state()
    on_gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    in_torch = [state.numpy().tobytes() for state in (torch.get_rng_state(), *on_gpus)]
    return random.getstate(), np.asarray(words).tobytes(), position, in_torch


@contextmanager
def borrowed() -> Iterator[None]:
    """Seed them freely inside this. The program around finds them as it left them."""
    python, numpy, in_torch = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(in_torch)
