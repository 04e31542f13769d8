"""The detector in Triton: one warp per agent."""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from rc_rl.kernels.programs import launch
from rc_rl.kernels.random.cuda import normal_pair
from rc_rl.kernels.reservoir.cuda import quantize


def run(states: Tensor, *rest: Any) -> None:
    launch(detector_kernel, len(states), states, *rest, WIDTH=states.shape[1], BLOCK=64)


@triton.jit
def detector_kernel(
    states: tl.tensor,
    deviation: tl.tensor,
    adc_step: tl.tensor,
    adc_range: tl.tensor,
    keys: tl.tensor,
    first_draw: tl.tensor,
    FIRST_COLUMN: tl.constexpr,
    NODES: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    b = tl.program_id(0).to(tl.int64)
    scale, step, limit = tl.load(deviation + b), tl.load(adc_step + b), tl.load(adc_range + b)
    key, draw = tl.load(keys + b), tl.load(first_draw + b)
    x = states + b * WIDTH + FIRST_COLUMN
    HALF: tl.constexpr = (NODES + 1) // 2
    for start in range(0, HALF, BLOCK):
        first = start + tl.arange(0, BLOCK)
        second = first + HALF
        first_noise, second_noise = normal_pair(key, draw + first)
        noisy = tl.load(x + first, first < HALF, 0.0) + scale * first_noise
        tl.store(x + first, quantize(noisy, step, limit), first < HALF)
        noisy = tl.load(x + second, second < NODES, 0.0) + scale * second_noise
        tl.store(x + second, quantize(noisy, step, limit), second < NODES)
