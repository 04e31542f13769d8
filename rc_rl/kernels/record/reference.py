"""The record's book-keeping in plain torch."""

import torch
from torch import Tensor

from rc_rl.kernels.record import BAD_INPUT, BAD_REWARD


def run(
    inputs: Tensor,  # [B, I]
    reward: Tensor,  # [B]
    td_error: Tensor,  # [B]
    time: Tensor,  # [B] int64
    last: Tensor,  # [B] bool
    returns: Tensor,  # [B, E] float64, advanced
    td_sums: Tensor,  # [B, E], advanced
    lengths: Tensor,  # [B, E] int32, advanced
    largest_reward: Tensor,  # [B], advanced: the greatest |reward| so far
    steps: Tensor,  # [B] int64, advanced: actions taken in all
    episode: Tensor,  # [B] int64, advanced: episodes finished
    fault: Tensor,  # [B] int64, written on a failure
    active: Tensor,  # [B] bool, advanced: false skips the agent
) -> None:
    bad_input = active[:, None] & ~inputs.isfinite()
    fault.copy_(torch.where(bad_input.any(1), BAD_INPUT + bad_input.byte().argmax(1), fault))
    fault.masked_fill_(active & ~reward.isfinite(), BAD_REWARD)
    active &= fault == 0

    (agents,) = torch.where(active)
    returns[agents, episode[agents]] += reward[agents]
    td_sums[agents, episode[agents]] += td_error[agents]
    lengths[agents, episode[agents]] = time[agents].int()
    largest_reward[agents] = torch.maximum(largest_reward, reward.abs())[agents]
    steps += active & (time > 0)
    episode += active & last
    active &= episode < returns.shape[1]
