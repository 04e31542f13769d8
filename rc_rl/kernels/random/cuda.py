"""The draws of `reference.py` in Triton."""

import triton
import triton.language as tl
from torch import Tensor

from rc_rl.kernels import random

GOLDEN = tl.constexpr(random.GOLDEN)
MIX_1 = tl.constexpr(random.MIX_1)
MIX_2 = tl.constexpr(random.MIX_2)


@triton.jit
def bits(key: tl.tensor, counter: tl.tensor) -> tl.tensor:
    value = key.to(tl.uint64) + counter.to(tl.uint64) * GOLDEN
    value = (value ^ (value >> 30)) * MIX_1
    value = (value ^ (value >> 27)) * MIX_2
    return value ^ (value >> 31)


@triton.jit
def below(key: tl.tensor, counter: tl.tensor, limit: tl.tensor) -> tl.tensor:
    return (((bits(key, counter) >> 32) * limit.to(tl.uint64)) >> 32).to(tl.int64)


@triton.jit
def normal_pair(key: tl.tensor, counter: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    value = bits(key, counter)
    radius = tl.sqrt(-2.0 * tl.log(((value >> 40).to(tl.float32) + 1.0) * 2.0**-24))
    angle = (value & 0xFFFFFF).to(tl.float32) * (6.283185307179586 * 2.0**-24)
    return radius * tl.cos(angle), radius * tl.sin(angle)


def run(keys: Tensor, step: Tensor, draws: Tensor) -> None:
    steps, agents, width = draws.shape
    grid = (triton.cdiv(agents * width, 256), steps)
    draw_kernel[grid](keys, step, draws, agents * width, WIDTH=width, BLOCK=256, num_warps=2)


@triton.jit(do_not_specialize=["per_step"])
def draw_kernel(
    keys: tl.tensor,
    step: tl.tensor,
    draws: tl.tensor,
    per_step: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    t, place = tl.program_id(1).to(tl.int64), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    key = tl.load(keys + place // WIDTH, place < per_step, 0)
    value = bits(key, (tl.load(step) + t) * WIDTH + place % WIDTH)
    tl.store(
        draws + t * per_step + place, (value >> 40).to(tl.float32) * 2.0**-24, place < per_step
    )
