"""The Gram matrix in plain torch."""

from torch import Tensor


def run(
    rows: Tensor,  # [B, n, P]
    counted: Tensor,  # [B, n] bool: false leaves the row out
    products: Tensor,  # [B, P, P], written: the lower triangle, and 0 above it
) -> None:
    kept = rows.where(counted[..., None], 0)
    products.copy_((kept.mT @ kept).tril())
