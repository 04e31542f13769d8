"""What the two maze learners share: clocks, the observation's number, and Gibbs selection."""

import torch
from torch import Tensor

from rc_rl.envs.maze.rules import MOVES, VIEW

ACTIONS = len(MOVES)
OBSERVATIONS = 2 ** len(VIEW)


def clock_values(angle: Tensor, alpha: Tensor | float) -> Tensor:
    """λ of Eq. 11, for angle = sπt + θ. `torch.sigmoid` would round by position in the batch."""
    return (angle.sin() * -alpha).exp_().add_(1.0).reciprocal_()


def place_values() -> Tensor:
    """An observation [B, 5] times these, summed, is its number."""
    return 2.0 ** torch.arange(len(VIEW))


def gumbel(draws: Tensor) -> Tensor:
    """argmax(u / T + this) picks an action with the probabilities of Eq. 2."""
    return draws.log().neg_().log_().neg_()
