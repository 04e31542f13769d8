"""The detector in Triton: one warp per agent."""

import triton
import triton.language as tl
from torch import Tensor

from rc_rl.kernels.random.cuda import normal_pair
from rc_rl.kernels.reservoir.cuda import quantize


def run(states: Tensor, *tensors: Tensor) -> None:
    agents, nodes = states.shape
    detector_kernel[(agents,)](states, *tensors, NODES=nodes, BLOCK=64, num_warps=1)


@triton.jit
def detector_kernel(
    states: tl.tensor,
    deviation: tl.tensor,
    adc_step: tl.tensor,
    adc_range: tl.tensor,
    keys: tl.tensor,
    first_draw: tl.tensor,
    samples: tl.tensor,
    NODES: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    b = tl.program_id(0).to(tl.int64)
    scale, step, limit = tl.load(deviation + b), tl.load(adc_step + b), tl.load(adc_range + b)
    key, draw = tl.load(keys + b), tl.load(first_draw + b)
    x, y = states + b * NODES, samples + b * NODES
    HALF: tl.constexpr = (NODES + 1) // 2
    for start in range(0, HALF, BLOCK):
        first = start + tl.arange(0, BLOCK)
        second = first + HALF
        first_noise, second_noise = normal_pair(key, draw + first)
        noisy = tl.load(x + first, first < HALF, 0.0) + scale * first_noise
        tl.store(y + first, quantize(noisy, step, limit), first < HALF)
        noisy = tl.load(x + second, second < NODES, 0.0) + scale * second_noise
        tl.store(y + second, quantize(noisy, step, limit), second < NODES)
