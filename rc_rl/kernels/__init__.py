"""The fast operations. Each folder holds `reference.py` (torch), `cpu.py` and `cuda.py`.

The three share one signature, documented in `reference.py`. A fast kernel gives each agent to
one thread or one Triton program, so an agent's bits do not depend on the batch around it.
"""

import importlib
import os
from collections.abc import Callable
from functools import cache

import torch

from rc_rl.config.schema import CHUNK
from rc_rl.errors import UserError

_FILES = {"reference": "reference", "numba": "cpu", "triton": "cuda"}


def resolve_backend(backend: str, device: torch.device) -> str:
    """The backend that `backend` means on `device`."""
    native = "triton" if device.type == "cuda" else "numba"
    if backend == "auto":
        return native
    interpreted = backend == "triton" and os.environ.get("TRITON_INTERPRET") == "1"
    if backend not in (native, "reference") and not interpreted:
        raise UserError(f"backend={backend} does not run on device={device}; use backend=auto.")
    return backend


@cache
def kernel(operation: str, backend: str, device: torch.device) -> Callable[..., None]:
    """The `run` function of an operation, by its folder's name."""
    file = _FILES[resolve_backend(backend, device)]
    run = importlib.import_module(f"{__name__}.{operation}.{file}").run

    def run_on_device(*arguments: object) -> None:
        with torch.cuda.device(device):  # Triton launches on the current GPU, whatever the tensors'
            run(*arguments)

    return run_on_device if device.type == "cuda" else run


def chunk_draws(keys: torch.Tensor, step: torch.Tensor, width: int) -> torch.Tensor:
    """Uniform numbers [CHUNK, B, width] from `step` [1] on. Every backend gives these same bits."""
    draws = torch.empty(CHUNK, len(keys), width, device=keys.device)
    kernel("random", "auto", keys.device)(keys, step, draws)
    return draws
