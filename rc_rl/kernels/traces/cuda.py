"""On a GPU the reference serves: it is two launches within a replayed graph."""

from rc_rl.kernels.traces.reference import run

__all__ = ["run"]
