"""What the two maze learners share. Equation numbers are those of Obayashi et al."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rc_rl.agents.base import Agent
from rc_rl.config import Config
from rc_rl.envs import TaskSpec, TimeStep
from rc_rl.envs.maze.rules import MOVES, VIEW
from rc_rl.state import column

ACTIONS = len(MOVES)
OBSERVATIONS = 2 ** len(VIEW)


def clock_values(angle: Tensor, alpha: Tensor | float) -> Tensor:
    """λ of Eq. 11, for angle = sπt + θ. `torch.sigmoid` would round by position in the batch."""
    return (angle.sin() * -alpha).exp_().add_(1.0).reciprocal_()


class MazeAgent(Agent):
    def __init__(self, configs: Sequence[Config], seeds: Sequence[int], spec: TaskSpec) -> None:
        super().__init__(configs, seeds, spec)
        settings = [config.agent for config in configs]
        self.gamma, self.eta, self.temperature = (
            column(settings, name)[:, None] for name in ("gamma", "eta", "temperature")
        )
        self.place_values = (2.0 ** torch.arange(len(VIEW))).repeat(len(seeds), 1, 1)
        self.prediction = torch.zeros(len(seeds), 1)  # P where the last action was chosen

    def draw(self, step: Tensor) -> Tensor:
        """Gumbel noise [CHUNK, B, 4]: argmax(u + this) picks with the probabilities of Eq. 2."""
        return (
            self.chunk_draws(self.keys, step, ACTIONS).log_().neg_().log_().mul_(-self.temperature)
        )

    def number(self, now: TimeStep) -> Tensor:
        """The observation's five bits as a number [B]."""
        return self.dot(self.place_values, now.observation).view(-1).long()

    def error(self, following: Tensor, now: TimeStep, active: Tensor) -> Tensor:
        """Eq. 6 [B, 1], given P at `now`. It is 0 where there is nothing to learn."""
        target = now.reward[:, None] + self.gamma * following * ~now.last[:, None]
        error = (target - self.prediction) * (now.continuing & active)[:, None]
        torch.abs(error.view(-1), out=self.td_error)
        return error

    def policy(self) -> dict[str, Tensor]:
        names = ("actor_weights", "critic_weights", "frequency", "phase")
        return {name: getattr(self, name) for name in names}
