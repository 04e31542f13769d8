"""Random draws in torch. `keys` and `counters` are int64 tensors that broadcast together."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from rc_rl.kernels.random import ANGLE_BITS, GOLDEN, MIX_1, MIX_2, Purpose


def _high(value: Tensor, shift: int) -> Tensor:
    """A logical right shift; torch's own is arithmetic."""
    return (value >> shift) & ((1 << (64 - shift)) - 1)


def bits(keys: Tensor, counters: Tensor | int) -> Tensor:
    """64 random bits. Products wrap around, and constants are written as signed numbers."""
    value = keys + torch.as_tensor(counters, device=keys.device) * (GOLDEN - 2**64)
    value = (value ^ _high(value, 30)) * (MIX_1 - 2**64)
    value = (value ^ _high(value, 27)) * (MIX_2 - 2**64)
    return value ^ _high(value, 31)


def stream_keys(seeds: Sequence[int], purpose: Purpose) -> Tensor:
    """The key [B] of each seed's stream for `purpose`."""
    return bits(bits(torch.tensor(0), torch.tensor(seeds, dtype=torch.int64)), int(purpose))


def copy_seeds(seeds: Sequence[int], copies: int) -> list[int]:
    """A seed for each copy of each agent's task. The first copy has the agent's own."""
    drawn = bits(stream_keys(seeds, Purpose.COPIES)[:, None], torch.arange(1, copies)) & (2**62 - 1)
    return [
        each for seed, more in zip(seeds, drawn.tolist(), strict=True) for each in (seed, *more)
    ]


def standard_normal(level: Tensor, turn: Tensor) -> Tensor:
    """From two uniform numbers on [0, 1), by the Box–Muller transform."""
    return (1 - level).log().mul(-2).sqrt() * (turn * math.tau).cos()


def uniform(keys: Tensor, counters: Tensor) -> Tensor:
    """float32 on [0, 1)."""
    return _high(bits(keys, counters), 40) * 2.0**-24


def below(keys: Tensor, counters: Tensor, limit: Tensor) -> Tensor:
    """An integer on [0, limit), for limit < 2³¹."""
    return (_high(bits(keys, counters), 32) * limit) >> 32


def normal_pair(keys: Tensor, counters: Tensor) -> tuple[Tensor, Tensor]:
    """Two independent standard normals, by the Box–Muller transform."""
    word = (bits(keys, counters // 2) >> 32 * (counters % 2)) & (2**32 - 1)
    radius = (-2 * (((word >> ANGLE_BITS) + 0.5) * 2.0 ** (ANGLE_BITS - 32)).log()).sqrt()
    angle = (word % 2**ANGLE_BITS / 2**ANGLE_BITS - 0.25) * math.tau
    return radius * angle.cos(), radius * angle.sin()


def run(
    keys: Tensor,  # [B] int64
    step: Tensor,  # [1] int64: the first step of the chunk
    draws: Tensor,  # [T, B, K], written: K uniform numbers for each step and agent
) -> None:
    steps, _, width = draws.shape
    counters = step * width + torch.arange(steps * width, device=keys.device).view(steps, 1, width)
    draws.copy_(uniform(keys[:, None], counters))
