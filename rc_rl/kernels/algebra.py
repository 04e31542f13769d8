"""Linear algebra for many agents at once, done so that no batch changes an agent's bits."""

import torch
from torch import Tensor

from rc_rl.kernels import Launcher


def dot(launch: Launcher, rows: Tensor, vector: Tensor) -> Tensor:
    """Return [B, K, 1], from `rows` [B, K, N] and `vector` [B, 1, N]."""
    products = rows.new_empty(rows.shape[:2])
    launch("readout", rows.contiguous(), vector[:, 0], products)
    return products[..., None]


def product(launch: Launcher, left: Tensor, right: Tensor) -> Tensor:
    """Return [B, K, P], from `left` [B, K, n] and `right` [B, n, P], in float32."""
    result = right.new_empty((*left.shape[:2], right.shape[2]))
    launch("accumulate", right.contiguous(), left.contiguous(), result)
    return result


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


def divide(launch: Launcher, vectors: Tensor, upper: Tensor) -> None:
    """Multiply `vectors` [B, K, P] in place by the inverse of UᵀU, where U is `upper`."""
    for transposed in 1, 0:
        launch("substitute", upper, vectors, transposed)
