"""A learner of one's own: Sarsa(λ) on the node states, with no replay memory.

PYTHONPATH=examples rc-rl train -m agent.learner=own_learner:Sarsa agent.decay=0,0.8 \\
    num_seeds=4 reservoir.nodes=100 reservoir.kappa=0.5 reservoir.mu=3
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from rc_rl.agents import Experience, Learner
from rc_rl.config import per_agent
from rc_rl.envs import TaskSpec
from rc_rl.state import column, constant


class Sarsa(Learner):
    class Settings(Learner.Settings):
        rate: float = per_agent(0.4, "Step size, which is divided by |x|².", within=(0, 2))
        gamma: float = per_agent(0.98, "Discount γ.", within=(0, 1))
        decay: float = per_agent(0.8, "λ: the trace's decay per step.", within=(0, 1))

    needs_constant, draws_per_step = True, 2

    def __init__(
        self, settings: Sequence[Settings], seeds: Sequence[int], features: int, spec: TaskSpec
    ) -> None:
        super().__init__(settings, seeds, features, spec)
        self.rate, self.gamma, self.decay = (
            constant(column(settings, name)) for name in ("rate", "gamma", "decay")
        )
        self.choices = constant(torch.arange(spec.action_space.width))
        self.weights = torch.zeros(len(seeds), len(self.choices), features)
        self.trace = torch.zeros_like(self.weights)
        self.last_value = torch.zeros(len(seeds))

    def step(self, seen: Experience, draw: Tensor) -> Tensor:
        x, now = seen.features, seen.now
        exploring = draw[:, 0] * (seen.episode + 10) < 2  # ε falls from 0.2
        action = torch.where(exploring, (draw[:, 1] * len(self.choices)).long(), self.greedy(seen))
        value = self.dot(self.weights, x).gather(1, action[:, None])[:, 0]
        error = now.reward + self.gamma * value * ~now.terminated - self.last_value
        error = torch.where(now.continuing & seen.active, error, 0)  # finished agents stay put
        self.weights += (self.rate * error)[:, None, None] * self.trace
        self.trace *= (self.gamma * self.decay * now.continuing)[:, None, None]
        unit = x / self.dot(x[:, None], x)
        self.trace += (action[:, None] == self.choices)[..., None] * unit[:, None]
        self.last_value.copy_(self.dot(self.weights, x).gather(1, action[:, None])[:, 0])
        self.td_error.copy_(error.abs())
        return action

    def greedy(self, seen: Experience) -> Tensor:
        return self.dot(self.weights, seen.features).argmax(1)

    def policy(self) -> dict[str, Tensor]:
        return {"weights": self.weights}
