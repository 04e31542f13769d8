"""Cholesky's factors from LAPACK and cuSOLVER, called so that no batch changes an agent's bits."""

import torch
from torch import Tensor


def factorise(matrices: Tensor) -> Tensor:
    """Replace each lower triangle [B, P, P] by the U of UᵀU. Return [B]: which have no such U."""
    failures = []
    # LAPACK may round by a matrix's place. For one matrix alone, a GPU would use another routine.
    for some in matrices.split(len(matrices) if matrices.is_cuda else 1):
        count = max(len(some), 2 if some.is_cuda else 1)
        lower, failure = torch.linalg.cholesky_ex(some.expand(count, -1, -1))
        some.copy_(lower[: len(some)].mT)
        failures.append(failure[: len(some)])
    return torch.cat(failures) != 0
