"""GPU-batched reinforcement learning with photonic delay reservoirs."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rc_rl.reservoirs import ElectroOpticReservoir, LaserReservoir, MackeyGlassReservoir
    from rc_rl.results import Results, load
    from rc_rl.stored_runs import evaluate, export, report, resume
    from rc_rl.sweep.api import train

__all__ = [
    "ElectroOpticReservoir",
    "LaserReservoir",
    "MackeyGlassReservoir",
    "Results",
    "evaluate",
    "export",
    "load",
    "report",
    "resume",
    "train",
]

# Imported on first use: `rc-rl --help` and Hydra's plugin scan must not wait for torch.
_HOMES = {
    "ElectroOpticReservoir": "reservoirs",
    "LaserReservoir": "reservoirs",
    "MackeyGlassReservoir": "reservoirs",
    "Results": "results",
    "evaluate": "stored_runs",
    "export": "stored_runs",
    "load": "results",
    "report": "stored_runs",
    "resume": "stored_runs",
    "train": "sweep.api",
}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return importlib.import_module("rc_rl.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'rc_rl' has no attribute {name!r}")
    return getattr(importlib.import_module(f"rc_rl.{_HOMES[name]}"), name)
