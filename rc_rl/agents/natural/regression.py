"""Ridge regression on the remembered features.

Node states are so correlated that a plain gradient learns only their few largest directions.
Multiplying it by the inverse covariance makes it natural: all directions learn alike.
"""

from typing import NamedTuple

from torch import Tensor

from rc_rl.kernels import Launcher
from rc_rl.kernels.algebra import divide, dot, factorise, product


class Factor(NamedTuple):
    """The Cholesky factor U of a damped covariance UᵀU."""

    upper: Tensor  # [B, P, P]
    failed: Tensor  # [B, 1, 1] bool: rounding has left it with none, so its fits are 0


class Regression:
    """Only the `played` [B, 1, n] of the `features` [B, n, P] count.

    The `newest` of them are as the reservoir gave them, and the others are less `centre`. Making
    one centres them all anew, in place, and moves `centre` with them. Weights are in float64, and
    act on the uncentred features, of which the last is a constant 1.

    Attributes:
        mean: [B, 1, P].
        covariance: [B, P, P]: the lower triangle of that of the `newest`, about `mean`.
    """

    def __init__(
        self, launch: Launcher, features: Tensor, played: Tensor, newest: slice, centre: Tensor
    ) -> None:
        self.launch, self.centred, (agents, _, size) = launch, features, features.shape
        self._count = played.sum(2, True).clamp(min=1)
        self._shares = played.double() / self._count
        features[:, newest].sub_(centre.float())
        drift = self._mean_products(played)
        features.sub_(drift)
        self.mean = centre.add_(drift)
        rows, counted = features[:, newest].contiguous(), played[:, 0, newest].contiguous()
        products = features.new_empty((agents, size, size))
        launch("gram", rows, counted, products)
        self.covariance = products.div_(counted.sum(1).clamp(min=1)[:, None, None])

    def factor(self, covariance: Tensor, ridge: Tensor) -> Factor:
        """Factorise covariance + diag(ridge), for a `ridge` [B, 1, P]."""
        matrix = covariance.clone()
        matrix.diagonal(0, 1, 2).add_(ridge[:, 0])
        return Factor(matrix, factorise(matrix)[:, None, None])

    def fit(self, factor: Factor, targets: Tensor) -> Tensor:
        """Return the weights whose outputs best match `targets`, which are 0 if not played."""
        weights = self._mean_products(targets)
        divide(self.launch, weights, factor.upper)
        weights = weights.masked_fill_(factor.failed, 0).double()
        level = dot(self.launch, targets.double(), self._shares)
        weights[..., -1:] += level - dot(self.launch, weights, self.mean)
        return weights

    def whitened(self, factor: Factor, targets: Tensor) -> Tensor:
        """Return [B, K, P]: the `fit`, in coordinates where its length is its outputs' r.m.s."""
        weights = self._mean_products(targets)
        self.launch("substitute", factor.upper, weights, 1)
        weights[..., -1:] = dot(self.launch, targets, self._shares.float())
        return weights.masked_fill_(factor.failed, 0)

    def outputs(self, weights: Tensor) -> Tensor:
        """Return [B, K, n] in float64. The level is added apart, so a large one costs no digits."""
        level = dot(self.launch, weights.to(self.mean, copy=True), self.mean)
        return self._centred_outputs(weights) + level

    def distances(self, factor: Factor, centre: Tensor, probes: Tensor) -> Tensor:
        """Return [B, K, n]: each sample less `centre`, whitened and projected on each of `probes`.

        For probes [B, K, P] of random signs, its mean square is the squared Mahalanobis distance.
        """
        directions = probes.to(self.centred, copy=True)
        self.launch("substitute", factor.upper, directions, 0)
        directions.masked_fill_(factor.failed, 0)
        level = dot(self.launch, directions, (self.mean - centre).float())
        return self._centred_outputs(directions).add_(level)

    def _centred_outputs(self, weights: Tensor) -> Tensor:
        outputs = self.centred.new_empty((*weights.shape[:2], self.centred.shape[1]))
        self.launch("project", self.centred, weights.float(), outputs)
        return outputs

    def _mean_products(self, values: Tensor) -> Tensor:
        """Return [B, K, P]: the mean of value × features."""
        return product(self.launch, values.float(), self.centred).div_(self._count)
