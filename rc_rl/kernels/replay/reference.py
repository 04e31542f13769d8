"""The replay update in plain torch."""

import torch
from torch import Tensor

from rc_rl.kernels.random.reference import below
from rc_rl.kernels.replay import TINY


def run(
    features: Tensor,  # [B, R, N] float16 or float32: a ring of node states; x′ is the next row
    transitions: Tensor,  # [B, R, 4]: a ring of (row of x, action, reward, discount)
    oldest: Tensor,  # [B] int64: the transitions oldest … total − 1, modulo R, are sampled
    total: Tensor,  # [B] int64
    active: Tensor,  # [B] bool: false skips the agent
    continuing: Tensor,  # [B] bool: so does an episode's first step
    paused: Tensor,  # [B] bool: and so does true here
    alpha: Tensor,  # [B]
    normalized: Tensor,  # [B] bool
    keys: Tensor,  # [B] int64
    weights: Tensor,  # [B, A, N], updated
    td_error: Tensor,  # [B], written: the minibatch's mean |δ|, or 0 for a skipped agent
    allowed: Tensor,  # [B, R, A] bool: the actions that count in each row; [B, 1, 1] if all do
    batch_size: int,
) -> None:
    (agents,) = torch.where(active & continuing & ~paused)
    ring, own = features.shape[1], torch.arange(len(agents), device=agents.device)
    w, rate, divide = weights[agents], alpha[agents], normalized[agents]
    draws = total[agents] * batch_size + torch.arange(batch_size, device=agents.device)[:, None]
    picks = oldest[agents] + below(keys[agents], draws, (total - oldest)[agents])
    td_error.zero_()
    for pick in picks % ring:
        row, action, reward, discount = transitions[agents, pick].T
        row, action = row.long(), action.long()
        x, x_next = features[agents, row].float(), features[agents, (row + 1) % ring].float()
        counts = allowed[agents, (row + 1) % allowed.shape[1]]
        target = reward + discount * (w * x_next[:, None]).sum(2).where(counts, -torch.inf).amax(1)
        delta = target - (w[own, action] * x).sum(1)
        step = torch.where(divide, rate / ((x * x).sum(1) + TINY), rate)
        w[own, action] += (step * delta)[:, None] * x  # Eq. 6
        td_error[agents] += delta.abs() / batch_size
    weights[agents] = w
