"""The ε-greedy choice in plain torch."""

import torch
from torch import Tensor


def run(
    values: Tensor,  # [B, A]; NaN counts as the worst
    episode: Tensor,  # [B] int64: episodes finished
    schedule: Tensor,  # [B, 3]: ε's final value, span and rate
    draws: Tensor,  # [B, 2] on [0, 1): whether to explore, and which candidate to take
    action: Tensor,  # [B] int64, written
) -> None:
    final, span, rate = schedule.T
    exploring = draws[:, 0] < final + span * torch.exp(-rate * episode)
    values = torch.where(values.isnan(), -torch.inf, values)
    candidates = exploring[:, None] | (values == values.amax(1, keepdim=True))
    passed_over = (draws[:, 1] * candidates.sum(1)).long()
    action.copy_((candidates.cumsum(1) <= passed_over[:, None]).sum(1))
