"""On a GPU the reference is the fast path: its work is in cuBLAS."""

from rc_rl.kernels.project.reference import run

__all__ = ["run"]
