"""Ridge regression on a rollout's features, with statistics kept from earlier rollouts.

Node states are so correlated that a plain gradient learns only their few largest directions.
Multiplying it by the inverse covariance makes it natural: all directions learn alike.
"""

import torch
from torch import Tensor

from rc_rl.kernels.natural import LEAST_VARIANCE, RECENT_SHARE, SPARE_DAMPING


class Regression:
    """Of one tile. Making it centres `features` [T, n, P], and advances the last four arguments.

    Weights are [T, K, P] in float64, and act on the uncentred features, whose `constant` is 1.
    """

    def __init__(
        self,
        features: Tensor,
        played: Tensor,
        constant: int,
        updates: Tensor,
        overall_mean: Tensor,
        overall: Tensor,
        recent: Tensor,
    ) -> None:
        self.constant, self.count = constant, played.sum(1).clamp(min=1)[:, None, None]
        mean = played[:, None].float() @ features / self.count
        self.centred, self.mean = features.sub_(mean).mul_(played[..., None]), mean.double()
        newest = (self.centred.mT @ self.centred).double() / self.count

        self.updates = updates.add_(1)
        share, drift = 1 / updates[:, None, None].double(), self.mean - overall_mean[:, None]
        self.overall_mean = overall_mean[:, None].add_(share * drift)
        self.overall = overall.lerp_(newest + (1 - share) * drift.mT * drift, share).tril_()
        self.recent = recent.lerp_(newest, torch.where(share < 1, RECENT_SHARE, share)).tril_()
        variance = torch.maximum(overall.diagonal(0, 1, 2), recent.diagonal(0, 1, 2))
        self.variance = variance + LEAST_VARIANCE * overall_mean.square() + 1e-30

    def factor(self, covariance: Tensor, damping: Tensor | float) -> Tensor:
        """The Cholesky factor of covariance + damping · diag(variance). `damping` is [T, 1]."""
        damped = covariance + (damping * self.variance).diag_embed()
        factor, failure = torch.linalg.cholesky_ex(damped)
        if failure.any():
            more = (failure > 0)[:, None] * SPARE_DAMPING * damped.shape[1] * self.variance
            factor, _ = torch.linalg.cholesky_ex(damped + more.diag_embed())
        return factor

    def fit(self, factor: Tensor, targets: Tensor) -> Tensor:
        """The weights whose outputs best match `targets` [T, K, n], which are 0 if not played."""
        gradient = (targets.float() @ self.centred).double() / self.count
        weights = torch.cholesky_solve(gradient.mT, factor).mT.contiguous()
        level = targets.sum(2, True) / self.count - weights @ self.mean.mT
        weights[..., self.constant] += level[..., 0]
        return weights

    def outputs(self, weights: Tensor) -> Tensor:
        """[T, K, n] in float64. The level is added apart, so a large one costs no digits."""
        return weights.float() @ self.centred.mT + weights @ self.mean.mT

    def rarity(self, probes: Tensor, damping: float) -> Tensor:
        """[T, n]: each sample's Mahalanobis distance from all so far, up to a common factor.

        It is estimated along the random directions `probes` [T, P, K].
        """
        factor = self.factor(self.overall, damping)
        directions = torch.linalg.solve_triangular(factor.mT, probes, upper=True).mT.contiguous()
        along = self.outputs(directions) - directions @ self.overall_mean.mT
        return along.square().sum(1).sqrt()
