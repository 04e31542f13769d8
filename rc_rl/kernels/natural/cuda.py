"""On a GPU the reference is the fast path: its work is in cuBLAS and cuSOLVER."""

from rc_rl.kernels.natural.reference import run

__all__ = ["run"]
