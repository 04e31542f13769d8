"""The critic's fit in plain torch."""

import torch
from torch import Tensor

from rc_rl.kernels.critic import PASSES, RATE, ROUNDING


def run(
    rows: Tensor,  # [T, n, P], centred, with P a multiple of 16: by step, and then by copy
    factor: Tensor,  # [T, P, P] float64: U, where UᵀU is their damped covariance
    count: Tensor,  # [T] int64: the rows that were played
    begins: Tensor,  # [T, n] bool: elsewhere δ and A are 0. It is false in the last step
    reward: Tensor,  # [T, n] float64, as are all that follow
    discount: Tensor,  # [T, n]
    decay: Tensor,  # [T, 1]
    weights: Tensor,  # [T, 1, P], advanced
    level: Tensor,  # [T, 1], advanced: V = weights · row + level
    advantages: Tensor,  # [T, n], written: those of the fitted V, with mean 0 and deviation 1
    td_error: Tensor,  # [T, 1], written: the mean |δ|
    copies: int,  # a multiple of 4
) -> None:
    for passes_left in range(PASSES, -1, -1):
        value = (weights.float() @ rows.mT)[:, 0] + level
        errors = torch.where(begins, reward + discount * value.roll(-copies, 1) - value, 0)
        found = _discounted_sums(errors, decay * begins, copies)
        if passes_left:
            gradient = (found[:, None].float() @ rows).double() / count[:, None, None]
            weights += RATE * torch.cholesky_solve(gradient.mT, factor, upper=True).mT
            level += RATE * found.sum(1, True) / count[:, None]

    def mean(values: Tensor) -> Tensor:
        return (begins * values).sum(1, True) / begins.sum(1, True).clamp(min=1)

    centred = begins * (found - mean(found))
    least = ROUNDING * mean(reward.abs()) + 1e-300
    advantages.copy_(centred / torch.maximum(mean(centred.square()).sqrt(), least))
    td_error.copy_(mean(errors.abs()))


def _discounted_sums(errors: Tensor, keep: Tensor, shift: int) -> Tensor:
    """In log₂(steps) passes."""
    sums = errors.clone()
    while shift < sums.shape[1]:
        sums[:, :-shift] += keep[:, :-shift] * sums[:, shift:]
        keep, shift = keep * keep.roll(-shift, 1), 2 * shift
    return sums
