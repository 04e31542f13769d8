"""On a GPU the reference is cuBLAS, which is the fast path. `rc_rl.agents.tiles` fixes its bits."""

from rc_rl.kernels.critic.reference import run

__all__ = ["run"]
