"""An episode's course in Triton: one thread per agent."""

from typing import Any

import triton
import triton.language as tl

from rc_rl.kernels.programs import launch

BLOCK = 128


def run(*arguments: Any) -> None:
    agents = len(arguments[0])
    launch(episode_kernel, triton.cdiv(agents, BLOCK), *arguments, agents, BLOCK, warps=4)


@triton.jit(do_not_specialize=["max_steps", "agents"])
def episode_kernel(
    earned: tl.tensor,
    ended: tl.tensor,
    time: tl.tensor,
    last: tl.tensor,
    reward: tl.tensor,
    continuing: tl.tensor,
    terminated: tl.tensor,
    max_steps: tl.tensor,
    agents: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    b = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    real = b < agents
    goes_on = tl.load(last + b, real, 0) == 0
    taken = tl.where(goes_on, tl.load(time + b, real, 0) + 1, 0)
    ends = goes_on & (tl.load(ended + b, real, 0) != 0)
    tl.store(continuing + b, goes_on, real)
    tl.store(time + b, taken, real)
    tl.store(reward + b, tl.where(goes_on, tl.load(earned + b, real, 0.0), 0.0), real)
    tl.store(terminated + b, ends, real)
    tl.store(last + b, ends | (taken >= max_steps), real)
