"""The echoes in plain torch."""

import torch
from torch import Tensor

from rc_rl.kernels.reservoir import Coefficients


def run(
    signal: Tensor,  # [B, T, C, N]: it is replaced by y. Each of C copies has T periods of N nodes
    slopes: Tensor,  # [B, T, C, N]
    begins: Tensor,  # [B, T, C] bool: the period is an episode's first
    coefficients: Tensor,  # [B, 15], as for the reservoir kernel
    delay: int,
    backward: int,  # 0 or 1
) -> None:
    c, (_, periods, _, nodes) = Coefficients(*coefficients.T[..., None]), signal.shape
    episode, low, high = begins.cumsum(1), *torch.zeros(2, *begins[:, 0].shape).to(signal)
    order, step = (reversed, -1) if backward else (iter, 1)
    for n in order(range(periods * nodes)):
        (t, i), (then, j) = divmod(n, nodes), divmod(n - step * delay, nodes)
        f = signal[:, t, :, i]
        if 0 <= then < periods:
            f = f + c.kappa * signal[:, then, :, j].where(episode[:, then] == episode[:, t], 0)
        f = f if backward else slopes[:, t, :, i] * f
        goes_on = episode[:, (n - step) // nodes % periods] == episode[:, t]
        low = torch.lerp(low.where(goes_on, 0), f, c.low_rate)
        high = torch.lerp(high.where(goes_on, 0), f, c.high_rate)
        signal[:, t, :, i] = slopes[:, t, :, i] * (low - high) if backward else low - high
