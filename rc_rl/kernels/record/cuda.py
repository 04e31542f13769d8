"""The record's book-keeping in Triton: one thread per row."""

import triton
import triton.language as tl
from torch import Tensor

from rc_rl.kernels import record
from rc_rl.kernels.programs import launch

BAD_INPUT = tl.constexpr(record.BAD_INPUT)
BAD_REWARD = tl.constexpr(record.BAD_REWARD)
BLOCK = 128


def run(*tensors: Tensor) -> None:
    inputs, _, _, _, _, _, returns, *_ = tensors
    sizes = {"rows": len(returns), "SLOTS": returns.shape[1], "INPUTS": inputs.shape[1]}
    launch(record_kernel, triton.cdiv(len(returns), BLOCK), *tensors, **sizes, BLOCK=BLOCK, warps=4)


@triton.jit
def _is_finite(value: tl.tensor) -> tl.tensor:
    return tl.abs(value) < float("inf")


@triton.jit(do_not_specialize=["rows"])
def record_kernel(
    inputs: tl.tensor,
    reward: tl.tensor,
    td_error: tl.tensor,
    time: tl.tensor,
    last: tl.tensor,
    budget: tl.tensor,
    returns: tl.tensor,
    td_sums: tl.tensor,
    lengths: tl.tensor,
    largest_reward: tl.tensor,
    steps: tl.tensor,
    episode: tl.tensor,
    fault: tl.tensor,
    active: tl.tensor,
    in_budget: tl.tensor,
    rows: tl.tensor,
    SLOTS: tl.constexpr,
    INPUTS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    b = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    playing = tl.load(active + b, b < rows, 0) != 0
    code = tl.zeros((BLOCK,), tl.int32)
    for i in range(INPUTS):
        fine = _is_finite(tl.load(inputs + b * INPUTS + i, playing, 0.0))
        code = tl.where(fine | (code != 0), code, BAD_INPUT + i)
    earned = tl.load(reward + b, playing, 0.0)
    code = tl.where(_is_finite(earned), code, BAD_REWARD)
    tl.store(fault + b, code, playing)

    sound = playing & (code == 0)
    taken, finished = tl.load(time + b, sound, 0), tl.load(episode + b, sound, 0)
    slot, continuing = b * SLOTS + finished % SLOTS, sound & (taken > 0)
    score = tl.load(returns + slot, continuing, 0.0) + earned.to(tl.float64)
    tl.store(returns + slot, score, sound)
    td_sum = tl.load(td_sums + slot, continuing, 0.0) + tl.load(td_error + b, sound, 0.0)
    tl.store(td_sums + slot, td_sum, sound)
    tl.store(lengths + slot, taken, sound)
    largest = tl.maximum(tl.load(largest_reward + b, sound, 0.0), tl.abs(earned))
    tl.store(largest_reward + b, largest, sound)
    total = tl.load(steps + b, sound, 0) + continuing.to(tl.int64)
    tl.store(steps + b, total, sound)
    has_ended = tl.load(last + b, sound, 0) != 0
    finished += has_ended.to(tl.int64)
    tl.store(episode + b, finished, sound)
    most_episodes = tl.load(budget + 3 * b, sound, 0)
    most_steps = tl.load(budget + 3 * b + 1, sound, 0)
    has_room = sound & (finished < most_episodes) & (total < most_steps)
    plays_out = sound & ~has_ended & (finished < tl.load(budget + 3 * b + 2, sound, 0))
    tl.store(in_budget + b, has_room, b < rows)
    tl.store(active + b, has_room | plays_out, playing)
