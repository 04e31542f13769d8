"""The factor in plain torch."""

import torch
from torch import Tensor


def run(
    covariance: Tensor,  # [T, P, P] float64, with P a multiple of 16; its lower triangle counts
    ridge: Tensor,  # [T, P] float64
    upper: Tensor,  # [T, P, P], written: U with UᵀU = covariance + diag(ridge), if there is one
    failed: Tensor,  # [T] bool, written: there is none
) -> None:
    lower, place = torch.linalg.cholesky_ex(covariance + ridge.diag_embed())
    failed.copy_(place > 0)
    upper.copy_(lower.mT).masked_fill_(failed[:, None, None], 0)
