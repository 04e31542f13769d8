"""The fast operations. Each folder holds `reference.py` (torch), `cpu.py` and `cuda.py`.

The three share one signature, documented in `reference.py`. A fast kernel gives each agent to
one thread or one Triton program, so an agent's bits do not depend on the batch around it.
"""

import importlib
import inspect
import os
from functools import cache
from types import ModuleType
from typing import Any

import torch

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
def _module(operation: str, backend: str, device: torch.device) -> ModuleType:
    file = _FILES[resolve_backend(backend, device)]
    return importlib.import_module(f"{__name__}.{operation}.{file}")


@cache
def parameters(operation: str) -> tuple[str, ...]:
    """The names of an operation's arguments, in their order."""
    reference = importlib.import_module(f"{__name__}.{operation}.reference")
    return tuple(inspect.signature(reference.run).parameters)


class Launcher:
    """`Launcher(backend)(operation, …)` runs a kernel on the device of its first argument."""

    def __init__(self, backend: str = "auto") -> None:
        self.backend = backend

    def __call__(self, operation: str, *first: Any, **named: Any) -> None:
        rest = [named[name] for name in parameters(operation)[len(first) :]]
        self.run(operation, (*first, *rest))

    def run(self, operation: str, arguments: tuple[Any, ...]) -> None:
        device = arguments[0].device
        run = _module(operation, self.backend, device).run
        if device.type == "cuda":
            with torch.cuda.device(device):  # Triton launches on the current GPU
                run(*arguments)
        else:
            run(*arguments)
