"""An episode's course in plain torch."""

import torch
from torch import Tensor


def run(
    earned: Tensor,  # [B]: the reward, as the task gave it
    ended: Tensor,  # [B] bool: the task has come to an end of its own
    time: Tensor,  # [B] int64, advanced: actions taken in this episode
    last: Tensor,  # [B] bool, advanced: this step is the episode's last
    reward: Tensor,  # [B], written
    continuing: Tensor,  # [B] bool, written: this step is not the episode's first
    terminated: Tensor,  # [B] bool, written
    max_steps: int,
) -> None:
    continuing.copy_(~last)
    time.copy_(torch.where(continuing, time + 1, 0))
    reward.copy_(torch.where(continuing, earned, 0))
    terminated.copy_(ended & continuing)
    last.copy_(terminated | (time >= max_steps))
