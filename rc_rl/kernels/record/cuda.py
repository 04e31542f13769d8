"""The record's book-keeping in Triton: one thread per agent."""

import triton
import triton.language as tl
from torch import Tensor

from rc_rl.kernels import record

BAD_INPUT = tl.constexpr(record.BAD_INPUT)
BAD_REWARD = tl.constexpr(record.BAD_REWARD)
BLOCK = 128


def run(*tensors: Tensor) -> None:
    inputs, _, _, _, _, returns, *_ = tensors
    agents, episodes = returns.shape
    record_kernel[(triton.cdiv(agents, BLOCK),)](
        *tensors, agents, episodes, INPUTS=inputs.shape[1], BLOCK=BLOCK, num_warps=4
    )


@triton.jit
def _is_finite(value: tl.tensor) -> tl.tensor:
    return tl.abs(value) < float("inf")


@triton.jit(do_not_specialize=["agents", "episodes"])
def record_kernel(
    inputs: tl.tensor,
    reward: tl.tensor,
    td_error: tl.tensor,
    time: tl.tensor,
    last: tl.tensor,
    returns: tl.tensor,
    td_sums: tl.tensor,
    lengths: tl.tensor,
    largest_reward: tl.tensor,
    steps: tl.tensor,
    episode: tl.tensor,
    fault: tl.tensor,
    active: tl.tensor,
    agents: tl.tensor,
    episodes: tl.tensor,
    INPUTS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    b = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    playing = tl.load(active + b, b < agents, 0) != 0
    code = tl.zeros((BLOCK,), tl.int32)
    for i in range(INPUTS):
        fine = _is_finite(tl.load(inputs + b * INPUTS + i, playing, 0.0))
        code = tl.where(fine | (code != 0), code, BAD_INPUT + i)
    earned = tl.load(reward + b, playing, 0.0)
    code = tl.where(_is_finite(earned), code, BAD_REWARD)
    tl.store(fault + b, code, playing)

    sound = playing & (code == 0)
    taken, finished = tl.load(time + b, sound, 0), tl.load(episode + b, sound, 0)
    slot = b * episodes + finished
    tl.store(returns + slot, tl.load(returns + slot, sound, 0.0) + earned.to(tl.float64), sound)
    td_sum = tl.load(td_sums + slot, sound, 0.0) + tl.load(td_error + b, sound, 0.0)
    tl.store(td_sums + slot, td_sum, sound)
    tl.store(lengths + slot, taken, sound)
    largest = tl.maximum(tl.load(largest_reward + b, sound, 0.0), tl.abs(earned))
    tl.store(largest_reward + b, largest, sound)
    tl.store(steps + b, tl.load(steps + b, sound, 0) + (taken > 0).to(tl.int64), sound)
    finished += (tl.load(last + b, sound, 0) != 0).to(tl.int64)
    tl.store(episode + b, finished, sound)
    tl.store(active + b, sound & (finished < episodes), playing)
