"""The mask learns too. It is digital, so the loop stays as it is.

The policy's gradient for the node states goes back through the loop, and becomes a gradient e for
the levels. Each level is the mask times the sources u, so uᵀe is the gradient for the mask. It is
made natural by the covariances of both, as in K-FAC (Martens & Grosse, 2015):

    ΔM = (uᵀu/n + ridge)⁻¹ (uᵀe/n) (eᵀe/n + ridge)⁻¹

A step's length comes from sending it forward through the loop, to the change of the policy.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import torch
from torch import Tensor

from rc_rl.kernels.algebra import divide, dot, factorise, product
from rc_rl.reservoirs.base import LearnableMask, Response
from rc_rl.state import Stateful

MOMENTUM = 0.5
SOURCE_DAMPING, LEVEL_DAMPING = 0.01, 0.1  # of the mean variance
MOST_CHANGE = 0.2  # of the node states in one step, as a share of their deviation


class Rollout(NamedTuple):
    """The newest n = T steps × C copies of B agents."""

    inputs: Tensor  # [B, T, C, inputs]
    states: Tensor  # [B, T, C, nodes]
    begins: Tensor  # [B, T, C] bool: an episode's first step
    played: Tensor  # [B, n] bool
    variances: Tensor  # [B, 1, nodes]: of the states, over the last few rollouts
    readout: Tensor  # [B, W, nodes]: the actor's weights, in the policy's units
    gradient: Tensor  # [B, W, n]: the policy's, for those outputs


class MaskLearning(Stateful):
    """Of one loop. `velocity` [B, inputs + 1, nodes] is the running sum of its directions."""

    agents = slice(None)

    def __init__(self, mask: LearnableMask) -> None:
        super().__init__()
        self.mask, self.velocity = mask, torch.zeros_like(mask.rows)

    def cut_to(self, agents: slice, total: int) -> Self:
        view = super().cut_to(agents, total)
        view.__dict__["agents"] = agents
        return view

    def update(self, rollout: Rollout, divergence: Callable[[Tensor], Tensor], kl: Tensor) -> None:
        """Take a step of this `kl` [B, 1, 1], by the `divergence` of a change in the outputs."""
        response = self.mask.response(self.agents, rollout.inputs, rollout.states, rollout.begins)
        readout = rollout.readout[..., self.mask.nodes].contiguous()
        for_states = product(self.launch, rollout.gradient.mT, readout)
        direction = self.direction(response, for_states, rollout)
        self.velocity.copy_((MOMENTUM * self.velocity + direction).where(kl > 0, self.velocity))

        change = response.change_of_states(product(self.launch, response.sources, self.velocity))
        outputs = change.new_empty(rollout.gradient.shape)
        self.launch("project", change, readout, outputs)
        shares = rollout.played / rollout.played.sum(1, True)
        moved = self._mean(product(self.launch, shares[:, None], change.square_()))
        most = MOST_CHANGE**2 * self._mean(rollout.variances[..., self.mask.nodes]) / moved
        length = torch.minimum(kl / divergence(outputs), most).sqrt().float()
        step = length * self.velocity
        self.mask.rows[self.agents] += step.where(length.isfinite() & (kl > 0), 0)

    def direction(self, response: Response, for_states: Tensor, rollout: Rollout) -> Tensor:
        """Return ΔM, up to a factor that is the same at each update."""
        for_levels = response.gradient_for_levels(for_states)
        sources = response.sources.where(rollout.played[..., None], 0)
        direction = product(self.launch, sources.mT, for_levels)
        direction = self._divided(direction, for_levels, rollout.played, LEVEL_DAMPING)
        return self._divided(direction.mT, sources, rollout.played, SOURCE_DAMPING).mT

    def _divided(self, vectors: Tensor, rows: Tensor, counted: Tensor, damping: float) -> Tensor:
        """Return `vectors` [B, K, P] over the damped rowsᵀrows, less that matrix's own scale."""
        vectors, matrix = vectors.contiguous(), rows.new_empty((len(rows), *rows.shape[2:] * 2))
        self.launch("gram", rows, counted, matrix)
        size = self._mean(matrix.diagonal(0, 1, 2)[:, None]).clamp(min=1e-30)
        matrix.div_(size).diagonal(0, 1, 2).add_(damping)
        failed = factorise(matrix)[:, None, None]
        divide(self.launch, vectors, matrix)
        return vectors.div_(size.sqrt()).masked_fill_(failed, 0)

    def _mean(self, values: Tensor) -> Tensor:
        """Return [B, 1, 1], from [B, 1, P]."""
        return dot(self.launch, values, torch.ones_like(values.contiguous())) / values.shape[2]
