"""Ridge regression on a rollout's features, with statistics kept from earlier rollouts.

Node states are so correlated that a plain gradient learns only their few largest directions.
Multiplying it by the inverse covariance makes it natural: all directions learn alike.
"""

import torch
from torch import Tensor

from rc_rl.agents.natural.rollout import Samples
from rc_rl.agents.tiles import Tile, accumulate, project
from rc_rl.kernels import Launcher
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

    def add(self, agents: Tile, mean: Tensor, covariance: Tensor) -> None:
        """Of a new rollout. It uses up `covariance`."""
        self.updates[agents] += 1
        share = 1 / self.updates[agents, None, None].double()
        recent_share = torch.where(share < 1, RECENT_SHARE, share)
        self.recent_covariance[agents] = self.recent_covariance[agents].lerp_(
            covariance, recent_share
        )
        drift = mean - self.overall_mean[agents, None]
        remaining = (1 - share) * drift
        self.overall_mean[agents] = (mean - remaining)[:, 0]
        covariance.addcmul_(drift.mT, remaining)
        self.overall_covariance[agents] = self.overall_covariance[agents].lerp_(covariance, share)


class Regression:
    """Of one tile. Making it centres the samples' features in place, and updates `statistics`.

    Weights are [T, K, P] in float64, and act on the uncentred features, whose `constant` is 1.
    Making it costs O(n P²) per agent, a `factor` O(P³), and anything else O(n P K).
    """

    def __init__(
        self,
        launch: Launcher,
        statistics: Statistics,
        agents: Tile,
        samples: Samples,
        constant: int,
    ) -> None:
        self.launch, self.samples, self.constant = launch, samples, constant
        self.centred, (tile, _, size) = samples.features, samples.features.shape
        self.count = samples.played.sum(1).clamp(min=1)
        mean = self.centred.new_empty(tile, 1, size)
        covariance = self.centred.new_empty(tile, size, size, dtype=torch.float64)
        launch("covariance", self.centred, samples.played, mean, covariance)
        self.mean = mean.double()

        statistics.add(agents, self.mean, covariance)
        self.updates = statistics.updates[agents, None, None]
        self.overall_mean = statistics.overall_mean[agents, None]
        self.overall = statistics.overall_covariance[agents]
        self.recent = statistics.recent_covariance[agents]
        variance = torch.maximum(self.overall.diagonal(0, 1, 2), self.recent.diagonal(0, 1, 2))
        self.variance = variance + LEAST_VARIANCE * self.overall_mean[:, 0].square() + 1e-30

    def factor(self, covariance: Tensor, damping: Tensor | float) -> Tensor:
        """U, with UᵀU = covariance + damping · diag(variance). `damping` is [T, 1]."""
        upper, ridge = torch.empty_like(covariance), damping * self.variance
        failed = upper.new_empty(len(upper), dtype=torch.bool)
        self.launch("cholesky", covariance, ridge, upper, failed)
        if failed.any():  # from rounding; in float32 it is at most this much
            ridge += failed[:, None] * 1e-5 * upper.shape[1] * self.variance
            self.launch("cholesky", covariance, ridge, upper, failed)
        return upper

    def outputs(self, weights: Tensor) -> Tensor:
        """[T, K, n] in float64. The level is added apart, so a large one costs no digits."""
        return project(self.launch, self.centred, weights) + weights @ self.mean.mT

    def fit(self, factor: Tensor, targets: Tensor) -> Tensor:
        """The weights whose outputs best match `targets` [T, K, n], which are 0 if not played."""
        count = self.count[:, None, None]
        gradient = accumulate(self.launch, self.centred, targets).double() / count
        weights = torch.cholesky_solve(gradient.mT, factor.mT).mT.contiguous()
        level = targets.sum(2) / count[..., 0] - (weights * self.mean).sum(2)
        weights[..., self.constant].add_(level)
        return weights

    def fit_critic(
        self, critic: Tensor, factor: Tensor, reward: Tensor, discount: Tensor, decay: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Advance `critic` [T, 1, P]. Returns the advantages [T, n], and the mean |δ| [T, 1]."""
        level = (critic * self.mean).sum(2)
        advantages, td_error = torch.empty_like(reward), torch.empty_like(level)
        self.launch(
            "critic",
            rows=self.centred,
            factor=factor,
            count=self.count,
            begins=self.samples.begins,
            reward=reward,
            discount=discount,
            decay=decay,
            weights=critic,
            level=level,
            advantages=advantages,
            td_error=td_error,
            copies=self.samples.copies,
        )
        critic[..., self.constant].add_(level - (critic * self.mean).sum(2))
        return advantages, td_error

    def rarity(self, probes: Tensor, damping: float) -> Tensor:
        """[T, n]: each sample's Mahalanobis distance from all so far, up to a common factor.

        It is estimated along the random directions `probes` [T, P, K].
        """
        factor = self.factor(self.overall, damping)
        directions = torch.linalg.solve_triangular(factor, probes, upper=True).mT.contiguous()
        along = project(self.launch, self.centred, directions)
        along += (directions @ (self.mean - self.overall_mean).mT).float()
        return along.square_().sum(1).sqrt().double()
