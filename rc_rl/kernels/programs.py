"""The launch of a Triton kernel."""

from typing import Any


def launch(kernel: Any, programs: int, *arguments: Any, warps: int = 1, **constants: Any) -> None:
    """Fusing × and + is stated, or an environment variable could change an agent's bits."""
    kernel[(programs,)](*arguments, **{"enable_fp_fusion": True, **constants}, num_warps=warps)
