"""What a user's environment finds around it when it runs: plain torch, and seeded generators."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from rc_rl.state import default_dtype


@contextmanager
def plain_torch(dtype: torch.dtype) -> Iterator[None]:
    """With autograd, and with the default type that the user's program had."""
    with torch.inference_mode(False), default_dtype(dtype):
        yield


def seed_global_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)


def global_generator_states() -> tuple[object, ...]:
    """Equal for two calls exactly if nothing has drawn from Python's, NumPy's or torch's."""
    _, words, position, *_ = np.random.get_state()
    on_gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    in_torch = [state.numpy().tobytes() for state in (torch.get_rng_state(), *on_gpus)]
    return random.getstate(), np.asarray(words).tobytes(), position, in_torch


@contextmanager
def borrowed_global_generators() -> Iterator[None]:
    """Seed them freely inside this. The program around finds them as it left them."""
    python, numpy, in_torch = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(in_torch)
