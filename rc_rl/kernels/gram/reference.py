"""The products in plain torch."""

from torch import Tensor


def run(
    rows: Tensor,  # [T, n, P], with P a multiple of 16
    products: Tensor,  # [T, P, P], written on and below the diagonal, and 0 above
) -> None:
    products.copy_((rows.mT @ rows).tril_())
