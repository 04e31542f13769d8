"""On a GPU the reference serves: it is six launches within a replayed graph."""

from rc_rl.kernels.rollout.reference import run

__all__ = ["run"]
