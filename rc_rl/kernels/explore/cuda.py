"""The ε-greedy choice in Triton: one thread per agent."""

import triton
import triton.language as tl
from torch import Tensor

from rc_rl.kernels.programs import launch

BLOCK = 128


def run(*tensors: Tensor) -> None:
    agents, actions = tensors[0].shape
    launch(explore_kernel, triton.cdiv(agents, BLOCK), *tensors, agents, actions, BLOCK, warps=4)


@triton.jit(do_not_specialize=["agents"], do_not_specialize_on_alignment=["draws"])
def explore_kernel(
    values: tl.tensor,
    episode: tl.tensor,
    schedule: tl.tensor,
    draws: tl.tensor,
    action: tl.tensor,
    agents: tl.tensor,
    ACTIONS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    b = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    real, own = b < agents, values + b * ACTIONS
    final, span = tl.load(schedule + 3 * b, real, 0.0), tl.load(schedule + 3 * b + 1, real, 0.0)
    decay = tl.load(schedule + 3 * b + 2, real, 0.0) * tl.load(episode + b, real, 0).to(tl.float32)
    exploring = tl.load(draws + 2 * b, real, 0.0) < final + span * tl.exp(-decay)

    best, ties = tl.full((BLOCK,), -float("inf"), tl.float32), tl.zeros((BLOCK,), tl.int32)
    for a in range(ACTIONS):
        value = tl.load(own + a, real, 0.0)
        ties = tl.where(value > best, 1, ties + (value == best).to(tl.int32))
        best = tl.where(value > best, value, best)
    any_will_do = exploring | (best == -float("inf"))
    count = tl.where(any_will_do, ACTIONS, ties).to(tl.float32)
    passed_over = (tl.load(draws + 2 * b + 1, real, 0.0) * count).to(tl.int32)

    met, chosen = tl.zeros((BLOCK,), tl.int32), tl.zeros((BLOCK,), tl.int64)
    for a in range(ACTIONS):
        met += (any_will_do | (tl.load(own + a, real, 0.0) == best)).to(tl.int32)
        chosen += (met <= passed_over).to(tl.int64)
    tl.store(action + b, chosen, real)
