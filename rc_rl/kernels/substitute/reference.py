"""The solves in plain torch."""

import torch
from torch import Tensor


def run(
    upper: Tensor,  # [B, P, P]: U
    vectors: Tensor,  # [B, K, P]: each v is replaced by U⁻¹ v
    transposed: int,  # 1 takes Uᵀ in the place of U
) -> None:
    triangle = upper.mT if transposed else upper
    vectors.copy_(torch.linalg.solve_triangular(triangle, vectors.mT, upper=not transposed).mT)
