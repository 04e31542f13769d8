"""The replay memory's write in plain torch."""

import torch
from torch import Tensor


def run(
    features: Tensor,  # [B, R, N] float16 or float32, advanced: a ring of node states
    transitions: Tensor,  # [B, R, 4], advanced: a ring of (row of x, action, reward, discount)
    written: Tensor,  # [B] int64, advanced: node vectors so far
    oldest: Tensor,  # [B] int64, advanced: the first transition whose x is still in the ring
    total: Tensor,  # [B] int64, advanced: transitions so far
    x: Tensor,  # [B, N]: the new node states
    action: Tensor,  # [B] int64: what led to them
    reward: Tensor,  # [B]
    terminated: Tensor,  # [B] bool: a true end, which a time limit is not
    continuing: Tensor,  # [B] bool: false for an episode's first observation
    active: Tensor,  # [B] bool: false skips the agent
    gamma: Tensor,  # [B]
) -> None:
    ring, agent = features.shape[1], torch.arange(len(x), device=x.device)
    row = written % ring
    oldest += active & (oldest < total) & (transitions[agent, oldest % ring, 0] == row)
    features[agent[active], row[active]] = x[active].to(features.dtype)
    written += active

    complete = active & continuing
    entry = torch.stack([(row - 1) % ring, action, reward, gamma * ~terminated], 1)
    transitions[agent[complete], total[complete] % ring] = entry[complete]
    total += complete
