"""What each agent of a population has done so far, episode by episode."""

import torch
from torch import Tensor

from rc_rl.envs import TimeStep
from rc_rl.state import Stateful


class Record(Stateful):
    """`rc_rl/kernels/record/reference.py` describes the buffers."""

    def __init__(self, agents: int, episodes: int) -> None:
        super().__init__()
        self.returns = torch.zeros(agents, episodes, dtype=torch.float64)
        self.td_sums = torch.zeros(agents, episodes)
        self.lengths = torch.zeros(agents, episodes, dtype=torch.int32)
        self.largest_reward = torch.zeros(agents)
        self.steps = torch.zeros(agents, dtype=torch.int64)
        self.episode = torch.zeros(agents, dtype=torch.int64)
        self.fault = torch.zeros(agents, dtype=torch.int64)
        self.active = torch.ones(agents, dtype=torch.bool)

    @staticmethod
    def bytes_per_agent(episodes: int) -> int:
        """The buffers, and the copies from which the live curves and the outcome are made."""
        return (16 + 40) * episodes

    def enter(self, now: TimeStep, inputs: Tensor, td_error: Tensor) -> None:
        self.launch(
            "record",
            inputs=inputs,
            reward=now.reward,
            td_error=td_error,
            time=now.time,
            last=now.last,
            returns=self.returns,
            td_sums=self.td_sums,
            lengths=self.lengths,
            largest_reward=self.largest_reward,
            steps=self.steps,
            episode=self.episode,
            fault=self.fault,
            active=self.active,
        )

    def restart_episode(self, agents: Tensor) -> None:
        """Forget the episode in progress of the active ones among `agents` [B] bool."""
        (rows,) = torch.where(agents & self.active)
        self.returns[rows, self.episode[rows]] = 0
        self.td_sums[rows, self.episode[rows]] = 0
