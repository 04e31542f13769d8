"""On a GPU the reference is cuSOLVER, which is the fast path."""

from rc_rl.kernels.cholesky.reference import run

__all__ = ["run"]
