"""Run BLAS for many agents, with the same bits for each in any batch. Least squares uses this.

BLAS rounds by the size of its batch and by the alignment of its data. So a CPU takes one agent at
a time. On a GPU, where launches cost more, agents go in tiles whose size follows from the config
alone, and each agent's arrays are padded to whole cache lines.
"""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

T = TypeVar("T")

TILE_BYTES, MAX_TILE = 2**31, 128  # a tile has as many agents as these allow
ALIGNMENT = 16  # float32 values in a cache line


def for_agents(work: Callable[[Tensor, int], T], agents: Tensor, bytes_each: int) -> list[T]:
    """`work(tile, alignment)` for tiles that cover `agents`, in order."""
    if agents.is_cuda:
        return in_tiles(work, agents, bytes_each)
    return [work(one, 1) for one in agents.split(1)]


def in_tiles(work: Callable[[Tensor, int], T], agents: Tensor, bytes_each: int) -> list[T]:
    """The last tile is filled up by repeating its last agent."""
    size = _tile_size(bytes_each)
    filled = torch.cat([agents, agents[-1].expand(-len(agents) % size)])
    return [work(tile, ALIGNMENT) for tile in filled.split(size)]


def workspace_bytes(bytes_each: int, device: torch.device) -> int:
    """`bytes_each` is what the work on one agent holds at its peak."""
    return bytes_each * (1 if device.type == "cpu" else _tile_size(bytes_each))


def _tile_size(bytes_each: int) -> int:
    return min(max(TILE_BYTES // bytes_each, 1), MAX_TILE)
