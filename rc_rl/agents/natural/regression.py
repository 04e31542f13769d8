"""Ridge regression on a rollout's features, with statistics kept from earlier rollouts.

Node states are so correlated that a plain gradient learns only their few largest directions.
Multiplying it by the inverse covariance makes it natural: all directions learn alike.
"""

import torch
from torch import Tensor

from rc_rl.state import Stateful

RECENT_SHARE = 0.3  # of the newest rollout in the recent covariance
LEAST_VARIANCE = 1e-6  # of a feature's squared mean: below this it varies only by rounding


class Statistics(Stateful):
    """Each agent's covariance of features, recently and over all rollouts: lower triangles."""

    def __init__(self, agents: int, size: int) -> None:
        super().__init__()
        self.updates = torch.zeros(agents, dtype=torch.int64)
        self.overall_mean = torch.zeros(agents, size, dtype=torch.float64)
        self.overall_covariance = torch.zeros(agents, size, size, dtype=torch.float64)
        self.recent_covariance = torch.zeros(agents, size, size, dtype=torch.float64)


class Regression:
    """Of one tile. Making it centres `features` [T, n, P] in place, and updates `statistics`.

    Weights are [T, K, P] in float64, and act on the uncentred features, whose `constant` is 1.
    Making it costs O(n P²) per agent, a `factor` O(P³), and anything else O(n P K).
    """

    def __init__(
        self,
        statistics: Statistics,
        agents: Tensor,
        features: Tensor,
        played: Tensor,
        constant: int,
    ) -> None:
        self.constant, self.count = constant, played.sum(1).clamp(min=1)[:, None, None]
        self._kernels = statistics
        mean = statistics.accumulate(features, played[:, None]) / self.count
        self.centred, self.mean = features.sub_(mean), mean.double()
        if features.is_cuda or not played.all():
            self.centred.mul_(played[..., None])
        newest = features.new_empty(len(features), features.shape[2], features.shape[2])
        statistics.launch("gram", self.centred, newest)
        newest = newest.double().div_(self.count)

        statistics.updates[agents] += 1
        self.updates = statistics.updates[agents, None, None]
        share = 1 / self.updates.double()
        drift = self.mean - statistics.overall_mean[agents, None]
        self.overall_mean = self.mean - (1 - share) * drift
        self.overall = statistics.overall_covariance.index_select(0, agents)
        self.overall.lerp_(torch.addcmul(newest, drift.mT, (1 - share) * drift), share)
        self.recent = statistics.recent_covariance.index_select(0, agents)
        self.recent.lerp_(newest, torch.where(self.updates > 1, RECENT_SHARE, share))
        statistics.overall_mean[agents] = self.overall_mean[:, 0]
        statistics.overall_covariance[agents] = self.overall
        statistics.recent_covariance[agents] = self.recent

        variance = torch.maximum(_diagonal(self.overall), _diagonal(self.recent))
        self.variance = variance + LEAST_VARIANCE * self.overall_mean[:, 0] ** 2 + 1e-30

    def factor(self, covariance: Tensor, damping: Tensor | float) -> Tensor:
        """The Cholesky factor of covariance + damping · diag(variance). `damping` is [T, 1]."""
        damped = covariance.clone()
        _diagonal(damped).add_(damping * self.variance)
        factor, failure = torch.linalg.cholesky_ex(damped)
        if failure.any():  # from rounding; in float32 it is at most this much
            _diagonal(damped).add_((failure > 0)[:, None] * 1e-5 * damped.shape[1] * self.variance)
            factor, _ = torch.linalg.cholesky_ex(damped)
        return factor

    def fit(self, factor: Tensor, targets: Tensor) -> Tensor:
        """The weights whose outputs best match `targets` [T, K, n], which are 0 if not played."""
        gradient = self._kernels.accumulate(self.centred, targets).double() / self.count
        weights = torch.cholesky_solve(gradient.mT, factor).mT.contiguous()
        level = targets.sum(2, True) / self.count - weights @ self.mean.mT
        weights[..., self.constant] += level[..., 0]
        return weights

    def outputs(self, weights: Tensor) -> Tensor:
        """[T, K, n] in float64. The level is added apart, so a large one costs no digits."""
        return self._kernels.project(self.centred, weights) + weights @ self.mean.mT

    def rarity(self, probes: Tensor, damping: float) -> Tensor:
        """[T, n]: each sample's Mahalanobis distance from all so far, up to a common factor.

        It is estimated along the random directions `probes` [T, P, K].
        """
        factor = self.factor(self.overall, damping)
        directions = torch.linalg.solve_triangular(factor.mT, probes, upper=True).mT.contiguous()
        along = self.outputs(directions) - directions @ self.overall_mean.mT
        return along.square().sum(1).sqrt()


def _diagonal(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=1, dim2=2)
