"""The actor-critic of Obayashi et al., Eqs. 1–15 as printed. docs/maze.md gives each reading."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from rc_rl.agents.base import Experience, LearnerSettings
from rc_rl.agents.maze import (
    ACTIONS,
    OBSERVATIONS,
    MazeLearner,
    clock_count,
    clock_slots,
    clock_values,
    shared_tables,
)
from rc_rl.config import Quantity, per_agent
from rc_rl.envs import TaskSpec
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import stream_keys, uniform
from rc_rl.state import column, constant


def radial_bases(sigma: float) -> Tensor:
    """Eq. 1, [observation, basis]. Centres and observations are the corners of {0, 1}⁵."""
    distances = [[(a ^ b).bit_count() for a in range(OBSERVATIONS)] for b in range(OBSERVATIONS)]
    return (torch.tensor(distances) / -(sigma**2)).exp()


class PaperActorCritic(MazeLearner):
    """Shapes: B agents, K = 4 actions, J = 32 bases, and L + 1 modules, the last being N + 1.

    Eqs. 12–14 all have the form η r̂ ∂(Σ_k n_k u_k)/∂parameter. `act` keeps what they need,
    and `learn` applies them a step later, when r̂ is known.
    """

    class Settings(LearnerSettings):
        clocks: int = clock_count(1)
        alpha: float = per_agent(1.0, "The clocks' sharpness α.", within=(0, 1e6))
        gamma: float = per_agent(0.5, "Discount γ.", within=(0, 1))
        eta: float = per_agent(
            0.2, "Learning rate η.", within=(0, 1e6), search="tag(log, interval(0.02, 1))"
        )
        eta_clock: float = per_agent(
            0.2,
            "Learning rate of s and θ.",
            within=(0, 1e6),
            search="tag(log, interval(0.0002, 0.2))",
        )
        temperature: float = per_agent(0.4, "Gibbs temperature T.", within=(1e-6, 1e6))
        sigma: float = per_agent(
            0.5, "Width σ of the radial bases.", within=(1e-3, 1e3), quantity=Quantity("Width", "σ")
        )

    def __init__(
        self, settings: Sequence[Settings], seeds: Sequence[int], features: int, spec: TaskSpec
    ) -> None:
        super().__init__(settings, seeds, features, spec)
        agents, slots = len(seeds), clock_slots(settings[0].clocks)
        # A copy for each clock: broadcasting along so short an axis is slow.
        self.alpha, self.eta_clock = (
            constant(column(settings, name)[:, None].repeat(1, slots))
            for name in ("alpha", "eta_clock")
        )
        clocks = column(settings, "clocks")[:, None]
        self.share = constant((torch.arange(slots) < clocks) / clocks.clamp(min=1))  # 1/N, or 0

        sigmas = [each.sigma for each in settings]
        self.bases, self.first_base = shared_tables(sigmas, radial_bases)

        self.actor_weights = torch.zeros(agents, ACTIONS, slots + 1, OBSERVATIONS)
        self.critic_weights = torch.zeros(agents, 1, OBSERVATIONS)
        draws = uniform(
            stream_keys(seeds, Purpose.INITIAL_WEIGHTS)[:, None], torch.arange(2 * slots)
        )
        self.frequency, self.phase = draws[:, 0::2].clone(), math.tau * draws[:, 1::2]  # s and θ
        self.noise_keys = constant(stream_keys(seeds, Purpose.LOOP_NOISE))

        # What `act` leaves for `learn`.
        self.y = torch.zeros(agents, OBSERVATIONS)
        self.noise = torch.zeros(agents, ACTIONS)
        self.mix = torch.zeros(agents, slots + 1)
        self.phase_slope = torch.zeros(agents, slots)
        self.pi_t = torch.zeros(agents, slots)

    @classmethod
    def bytes_per_agent(cls, settings: Settings, features: int, spec: TaskSpec) -> int:
        return 4 * OBSERVATIONS * (OBSERVATIONS + 2 * ACTIONS * (clock_slots(settings.clocks) + 2))

    def draw(self, step: Tensor) -> Tensor:
        noise = self.chunk_draws(self.noise_keys, step, ACTIONS).mul_(2).sub_(1)
        return torch.stack([noise, super().draw(step)], 1)

    def step(self, seen: Experience, draw: Tensor) -> Tensor:
        y = self._bases(seen)
        self.learn(y, seen)
        return self.act(y, seen.now.time, *draw.unbind())

    def learn(self, y: Tensor, seen: Experience) -> None:
        error = self.error(self.dot(self.critic_weights, y), seen)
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
        noise_weighted = self.dot(modules.mT, noise)  # Σ_k n_k u_lk
        clock_slope = (clocks - clocks * clocks).mul_(angle.cos_()).mul_(self.alpha)  # ∂λ/∂θ
        against_the_rest = noise_weighted[:, :-1] - noise_weighted[:, -1:]
        torch.mul(clock_slope.mul_(self.share), against_the_rest, out=self.phase_slope)
        return self.dot(modules, mix).add_(noise).add_(choice).argmax(1)  # Eqs. 9 and 2

    def greedy(self, seen: Experience) -> Tensor:
        _, _, mix, modules = self._modules_at(self._bases(seen), seen.now.time)
        return self.dot(modules, mix).argmax(1)

    def _bases(self, seen: Experience) -> Tensor:
        return self.bases.index_select(0, self.first_base + self.view_number(seen))

    def _modules_at(self, y: Tensor, time: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """sπt + θ and λ [B, L], the mixture of Eq. 9 [B, L + 1], and u_lk [B, K, L + 1]."""
        self.pi_t.copy_(time.unsqueeze(1)).mul_(math.pi)
        angle = (self.frequency * self.pi_t).add_(self.phase)
        clocks = clock_values(angle, self.alpha)
        rest = self.dot(clocks.unsqueeze(1), self.share).neg_().add_(1)
        mix = torch.cat([clocks * self.share, rest], 1)
        modules = self.dot(self.actor_weights.flatten(1, 2), y)  # Eq. 10
        return angle, clocks, mix, modules.view(len(y), ACTIONS, -1)
