"""The actor-critic of Obayashi et al., Eqs. 1–15 as printed. docs/maze.md gives each reading."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from rc_rl.agents.maze import ACTIONS, OBSERVATIONS, MazeAgent, clock_values
from rc_rl.config import Config
from rc_rl.config.schema import clock_slots
from rc_rl.envs import TaskSpec, TimeStep
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import stream_keys, uniform
from rc_rl.state import column


def radial_bases(sigma: float) -> Tensor:
    """Eq. 1, [observation, basis]. Centres and observations are the corners of {0, 1}⁵."""
    distances = [[(a ^ b).bit_count() for a in range(OBSERVATIONS)] for b in range(OBSERVATIONS)]
    return (torch.tensor(distances) / -(sigma**2)).exp()


class PaperActorCritic(MazeAgent):
    """Shapes: B agents, K = 4 actions, J = 32 bases, and L + 1 modules, the last being N + 1.

    Eqs. 12–14 all have the form η r̂ ∂(Σ_k n_k u_k)/∂parameter. `act` keeps what they need,
    and `learn` applies them a step later, when r̂ is known.
    """

    def __init__(self, configs: Sequence[Config], seeds: Sequence[int], spec: TaskSpec) -> None:
        super().__init__(configs, seeds, spec)
        settings, agents = [config.agent for config in configs], len(seeds)
        slots = clock_slots(settings[0].clocks)
        # A copy for each clock: broadcasting along so short an axis is slow.
        self.alpha, self.eta_clock = (
            column(settings, name)[:, None].repeat(1, slots) for name in ("alpha", "eta_clock")
        )
        clocks = column(settings, "clocks")[:, None]
        self.share = (torch.arange(slots) < clocks) / clocks.clamp(min=1)  # 1/N, or 0 if unused

        widths = {
            sigma: n for n, sigma in enumerate(dict.fromkeys(each.sigma for each in settings))
        }
        self.bases = torch.cat([radial_bases(sigma) for sigma in widths])
        self.first_base = OBSERVATIONS * torch.tensor([widths[each.sigma] for each in settings])

        self.actor_weights = torch.zeros(agents, ACTIONS, slots + 1, OBSERVATIONS)
        self.critic_weights = torch.zeros(agents, 1, OBSERVATIONS)
        draws = uniform(
            stream_keys(seeds, Purpose.INITIAL_WEIGHTS)[:, None], torch.arange(2 * slots)
        )
        self.frequency, self.phase = draws[:, 0::2].clone(), math.tau * draws[:, 1::2]  # s and θ
        self.noise_keys = stream_keys(seeds, Purpose.LOOP_NOISE)

        # What `act` leaves for `learn`.
        self.y = torch.zeros(agents, OBSERVATIONS)
        self.noise = torch.zeros(agents, ACTIONS)
        self.mix = torch.zeros(agents, slots + 1)
        self.phase_slope = torch.zeros(agents, slots)
        self.pi_t = torch.zeros(agents, slots)

    @classmethod
    def bytes_per_agent(cls, config: Config, spec: TaskSpec) -> int:
        return (
            4 * OBSERVATIONS * (OBSERVATIONS + 2 * ACTIONS * (clock_slots(config.agent.clocks) + 2))
        )

    def draw(self, step: Tensor) -> Tensor:
        noise = self.chunk_draws(self.noise_keys, step, ACTIONS).mul_(2).sub_(1)
        return torch.stack([noise, super().draw(step)], 1)

    def step(self, now: TimeStep, episode: Tensor, active: Tensor, draw: Tensor) -> Tensor:
        y = self._bases(now)
        self.learn(y, now, active)
        return self.act(y, now.time, *draw.unbind())

    def learn(self, y: Tensor, now: TimeStep, active: Tensor) -> None:
        error = self.error(self.dot(self.critic_weights, y), now, active)
        change = (self.y * (error * self.eta)).unsqueeze(1)
        self.critic_weights.add_(change)  # Eq. 15
        per_module = (self.mix.unsqueeze(2) * change).flatten(1).unsqueeze(1)
        self.actor_weights.flatten(2).addcmul_(self.noise.unsqueeze(2), per_module)  # Eq. 12
        turn = self.phase_slope * (error * self.eta_clock)
        self.phase.add_(turn)  # Eq. 14
        self.frequency.add_(turn.mul_(self.pi_t))  # Eq. 13

    def act(self, y: Tensor, time: Tensor, noise: Tensor, choice: Tensor) -> Tensor:
        self.y.copy_(y)
        self.prediction.copy_(self.dot(self.critic_weights, y))  # Eq. 7
        noise = torch.mul(noise, (-self.prediction).clamp_max_(0).exp_(), out=self.noise)  # Eq. 8
        angle, clocks, mix, modules = self._modules_at(y, time)

        self.mix.copy_(mix)
        felt = self.dot(modules.mT.contiguous(), noise)  # Σ_k n_k u_lk
        rise = (clocks - clocks * clocks).mul_(angle.cos_()).mul_(self.alpha)  # ∂λ/∂θ
        torch.mul(rise.mul_(self.share), felt[:, :-1] - felt[:, -1:], out=self.phase_slope)
        return self.dot(modules, mix).add_(noise).add_(choice).argmax(1)  # Eqs. 9 and 2

    def greedy(self, now: TimeStep, active: Tensor) -> Tensor:
        _, _, mix, modules = self._modules_at(self._bases(now), now.time)
        return self.dot(modules, mix).argmax(1)

    def _bases(self, now: TimeStep) -> Tensor:
        return self.bases.index_select(0, self.first_base + self.number(now))

    def _modules_at(self, y: Tensor, time: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """sπt + θ and λ [B, L], the mixture of Eq. 9 [B, L + 1], and u_lk [B, K, L + 1]."""
        self.pi_t.copy_(time.unsqueeze(1)).mul_(math.pi)
        angle = (self.frequency * self.pi_t).add_(self.phase)
        clocks = clock_values(angle, self.alpha)
        rest = self.dot(clocks.unsqueeze(1), self.share).neg_().add_(1)
        mix = torch.cat([clocks * self.share, rest], 1)
        modules = self.dot(self.actor_weights.flatten(1, 2), y)  # Eq. 10
        return angle, clocks, mix, modules.view(len(y), ACTIONS, -1)
