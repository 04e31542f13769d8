"""The draws of `reference.py` in Triton."""

import triton
import triton.language as tl
from torch import Tensor

from rc_rl.kernels import random
from rc_rl.kernels.programs import launch

GOLDEN = tl.constexpr(random.GOLDEN)
MIX_1 = tl.constexpr(random.MIX_1)
MIX_2 = tl.constexpr(random.MIX_2)
ANGLE_BITS, ANGLES = tl.constexpr(random.ANGLE_BITS), tl.constexpr(2**random.ANGLE_BITS)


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
    word = (bits(key, counter >> 1) >> (32 * (counter & 1)).to(tl.uint64)).to(tl.uint32)
    level = ((word >> ANGLE_BITS).to(tl.float32) + 0.5) * (ANGLES / 2.0**32)
    radius = tl.sqrt(-2.0 * tl.log(level))
    angle = ((word % ANGLES).to(tl.float32) * (1 / ANGLES) - 0.25) * 6.283185307179586
    return radius * tl.cos(angle), radius * tl.sin(angle)


def run(keys: Tensor, step: Tensor, draws: Tensor) -> None:
    steps, agents, width = draws.shape
    programs = steps * triton.cdiv(agents * width, 256)
    launch(draw_kernel, programs, keys, step, draws, agents * width, steps, width, 256, warps=2)


@triton.jit(do_not_specialize=["per_step"])
def draw_kernel(
    keys: tl.tensor,
    step: tl.tensor,
    draws: tl.tensor,
    per_step: tl.tensor,
    STEPS: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    t = tl.program_id(0).to(tl.int64) % STEPS
    place = tl.program_id(0) // STEPS * BLOCK + tl.arange(0, BLOCK)
    key = tl.load(keys + place // WIDTH, place < per_step, 0)
    value = bits(key, (tl.load(step) + t) * WIDTH + place % WIDTH)
    uniform = (value >> 40).to(tl.float32) * 2.0**-24
    tl.store(draws + t * per_step + place, uniform, place < per_step)
