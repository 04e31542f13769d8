"""What the two maze learners share. Equation numbers are those of Obayashi et al."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from rc_rl.agents.base import OVERSHOOT, Experience, Learner, horizon, largest
from rc_rl.config import per_agent
from rc_rl.envs import TaskSpec
from rc_rl.envs.maze.rules import MAX_STEPS, MOVES, VIEW
from rc_rl.errors import UserError
from rc_rl.state import column, constant

ACTIONS = len(MOVES)
OBSERVATIONS = 2 ** len(VIEW)
MAX_PREFERENCE = 1e12  # no weight of a working actor comes near this


def clock_slots(clocks: int) -> int:
    """Room is kept for at least two clocks, so that the paper's three cases share a batch."""
    return max(clocks, 2)


def clock_count(default: int) -> Any:
    """The declaration of `agent.clocks`."""
    return per_agent(default, "The paper's N: clocks λ(t).", within=(0, 256), shape=clock_slots)


def clock_values(angle: Tensor, alpha: Tensor | float) -> Tensor:
    """λ of Eq. 11, for angle = sπt + θ. `torch.sigmoid` would round by position in the batch."""
    return (angle.sin() * -alpha).exp_().add_(1.0).reciprocal_()


def shared_tables(kinds: Sequence[Any], make: Callable[[Any], Tensor]) -> tuple[Tensor, Tensor]:
    """One table for each distinct one of `kinds`, stacked; and each agent's first row there."""
    number = {kind: n for n, kind in enumerate(dict.fromkeys(kinds))}
    tables = [make(kind) for kind in number]
    first_rows = len(tables[0]) * torch.tensor([number[kind] for kind in kinds])
    return constant(torch.cat(tables).to(first_rows.device)), constant(first_rows)


class MazeLearner(Learner):
    uses_reservoir = False
    draws_per_step = ACTIONS
    actor_weights: Tensor
    critic_weights: Tensor

    def __init__(
        self, settings: Sequence[Any], seeds: Sequence[int], features: int, spec: TaskSpec
    ) -> None:
        super().__init__(settings, seeds, features, spec)
        self.gamma, self.eta, self.temperature = (
            constant(column(settings, name)[:, None]) for name in ("gamma", "eta", "temperature")
        )
        self.place_values = constant((2.0 ** torch.arange(len(VIEW))).repeat(len(seeds), 1, 1))
        self.prediction = torch.zeros(len(seeds), 1)  # P where the last action was chosen

    @classmethod
    def check(cls, settings: Any, spec: TaskSpec) -> None:
        if (spec.names, spec.actions, spec.max_steps) != (tuple(VIEW), ACTIONS, MAX_STEPS):
            raise UserError(
                f"agent.learner={settings.learner} learns only the maze. Use experiment=maze, or "
                "another learner for this task."
            )

    def draw(self, step: Tensor) -> Tensor:
        """Gumbel noise [CHUNK, B, 4]: argmax(u + this) picks with the probabilities of Eq. 2."""
        return super().draw(step).log_().neg_().log_().mul_(-self.temperature)

    def view_number(self, seen: Experience) -> Tensor:
        """The observation's five bits as a number [B]."""
        return self.dot(self.place_values, seen.features).view(-1).long()

    def error(self, following: Tensor, seen: Experience) -> Tensor:
        """Eq. 6 [B, 1], given P for what is now seen. It is 0 where there is nothing to learn."""
        now = seen.now
        target = now.reward[:, None] + self.gamma * following * ~now.terminated[:, None]
        error = (target - self.prediction) * (now.continuing & seen.active)[:, None]
        torch.abs(error.view(-1), out=self.td_error)
        return error

    def policy(self) -> dict[str, Tensor]:
        names = ("actor_weights", "critic_weights", "frequency", "phase")
        return {name: getattr(self, name) for name in names}

    def diverged(self, largest_reward: Tensor) -> Tensor:
        allowed = OVERSHOOT * horizon(self.gamma[:, 0]).clamp(max=MAX_STEPS)  # rewards are ±1
        critic, actor = largest(self.critic_weights), largest(self.actor_weights)
        return ~((critic < allowed) & (actor < MAX_PREFERENCE))
