"""The covariance in plain torch."""

from torch import Tensor


def run(
    rows: Tensor,  # [T, n, P], with P a multiple of 16; centred in place, and 0 if not played
    played: Tensor,  # [T, n] bool
    mean: Tensor,  # [T, 1, P], written
    covariance: Tensor,  # [T, P, P] float64, written on and below the diagonal, and 0 above
) -> None:
    count = played.sum(1).clamp(min=1)[:, None, None]
    mean.copy_(played[:, None].float() @ rows / count)
    rows.sub_(mean).mul_(played[..., None])
    covariance.copy_((rows.mT @ rows).tril_()).div_(count)
