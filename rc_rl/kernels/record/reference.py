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
    budget: Tensor,  # [B, 3] int64: the most episodes and steps, and the episodes to play out
    returns: Tensor,  # [B, SLOTS] float64, advanced
    td_sums: Tensor,  # [B, SLOTS], advanced
    lengths: Tensor,  # [B, SLOTS] int32, advanced
    largest_reward: Tensor,  # [B], advanced: the greatest |reward| so far
    steps: Tensor,  # [B] int64, advanced: actions taken in all
    episode: Tensor,  # [B] int64, advanced: episodes finished
    fault: Tensor,  # [B] int64, written on a failure
    active: Tensor,  # [B] bool, advanced: false skips the row
    in_budget: Tensor,  # [B] bool, advanced: the row is active, and has steps left
) -> None:
    bad_input = active[:, None] & ~inputs.isfinite()
    fault.copy_(torch.where(bad_input.any(1), BAD_INPUT + bad_input.byte().argmax(1), fault))
    fault.masked_fill_(active & ~reward.isfinite(), BAD_REWARD)
    active &= fault == 0

    (rows,) = torch.where(active)
    slot, continuing = (rows, episode[rows] % returns.shape[1]), time[rows] > 0
    returns[slot] = torch.where(continuing, returns[slot], 0) + reward[rows]
    td_sums[slot] = torch.where(continuing, td_sums[slot], 0) + td_error[rows]
    lengths[slot] = time[rows].int()
    largest_reward[rows] = torch.maximum(largest_reward, reward.abs())[rows]
    steps += active & (time > 0)
    episode += active & last
    in_budget.copy_(active & (episode < budget[:, 0]) & (steps < budget[:, 1]))
    active &= in_budget | (~last & (episode < budget[:, 2]))
