"""The learner: it plays a rollout with a fixed policy, and then takes one natural-gradient step."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from rc_rl.agents import tiles
from rc_rl.agents.base import Experience, Learner
from rc_rl.agents.natural.policies import policy_for
from rc_rl.agents.natural.regression import Regression, Statistics
from rc_rl.agents.natural.rollout import Rollout, Samples, padded
from rc_rl.agents.natural.settings import NaturalSettings, schedule, scheduled
from rc_rl.agents.tiles import Tile
from rc_rl.config.run import CHUNK
from rc_rl.envs import TaskSpec
from rc_rl.errors import UserError
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import stream_keys, uniform
from rc_rl.kernels.rollout import NOTES
from rc_rl.state import column, constant

MOMENTUM = 0.5
AVERAGING = 0.1  # the newest actor's share in the weights that are kept
PROBES, RARITY_DAMPING = 16, 1e-3


class NaturalActorCritic(Learner):
    """Policy and value are linear in the features, so each natural gradient is a ridge regression.

    `actor` explores and learns. `weights`, its running average, is the policy that is kept.
    """

    Settings: ClassVar[type[Any]] = NaturalSettings
    needs_constant = True
    output_name = "policy"

    def __init__(
        self,
        settings: Sequence[NaturalSettings],
        seeds: Sequence[int],
        features: int,
        spec: TaskSpec,
    ) -> None:
        super().__init__(settings, seeds, features, spec)
        first, agents, width = settings[0], len(seeds), spec.action_space.width
        size, _ = padded(features, first.copies)
        self.update_bytes = _update_bytes(first, features, width)
        self.distribution = policy_for(spec.action_space, settings)
        choices = self.distribution.choices
        self.rollout = Rollout(agents, first.copies, first.rollout, features, choices)
        self.statistics = Statistics(agents, size)

        def setting(name: str) -> Tensor:
            return constant(column(settings, name, torch.float64)[:, None])

        self.gamma, self.trace_decay = setting("gamma"), setting("trace_decay")
        self.actor_damping, self.critic_damping = (
            setting("actor_damping"),
            setting("critic_damping"),
        )
        self.novelty, self.novelty_until = setting("novelty"), setting("novelty_until")
        self.kl = schedule(settings, "kl")
        self.probe_keys = constant(stream_keys(seeds, Purpose.NOVELTY))

        self.actor = torch.zeros(agents, width, features)
        self.actor[..., -1] = self.distribution.first_outputs
        self.weights = self.actor.clone()
        self.direction = torch.zeros(agents, width, size, dtype=torch.float64)
        self.critic = torch.zeros(agents, 1, size, dtype=torch.float64)
        self.novelty_critic = torch.zeros(agents, 1, size, dtype=torch.float64)

    @classmethod
    def copies(cls, settings: NaturalSettings) -> int:
        return settings.copies

    @classmethod
    def check(cls, settings: NaturalSettings, spec: TaskSpec) -> None:
        if settings.rollout % CHUNK:
            raise UserError(f"agent.rollout={settings.rollout} must be a multiple of {CHUNK}.")

    @classmethod
    def bytes_per_agent(cls, settings: NaturalSettings, features: int, spec: TaskSpec) -> int:
        (size, copies), width = padded(features, settings.copies), spec.action_space.width
        rollout = 4 * settings.rollout * copies * (size + NOTES + width)
        return rollout + 16 * size * (size + width + 2) + 24 * CHUNK * settings.copies * width

    @classmethod
    def workspace_bytes(
        cls, settings: NaturalSettings, features: int, spec: TaskSpec, device: torch.device
    ) -> int:
        each = _update_bytes(settings, features, spec.action_space.width)
        return tiles.workspace_bytes(each, device)

    @classmethod
    def for_playing(cls, settings: NaturalSettings) -> NaturalSettings:
        return replace(settings, copies=1, rollout=CHUNK)

    @classmethod
    def left_off(cls, settings: NaturalSettings, episodes: float) -> dict[str, Any]:
        return {
            "entropy_start": settings.entropy_final,
            "deviation_start": settings.deviation_final,
            "novelty": 0.0,
        }

    def start_from(self, trained: Mapping[str, np.ndarray]) -> None:
        super().start_from(trained)
        self.actor.copy_(self.weights)

    def draw(self, step: Tensor) -> Tensor:
        return self.distribution.noise(self.chunk_draws(self.keys, step, self.distribution.draws))

    def step(self, seen: Experience, draw: Tensor) -> Tensor:
        action, choices = self.distribution.sample(self.dot(self.actor, seen.features), draw)
        self.rollout.store(seen, choices)
        return action

    def greedy(self, seen: Experience) -> Tensor:
        return self.distribution.best(self.outputs(seen.features))

    def outputs(self, features: Tensor) -> Tensor:
        return self.dot(self.weights, features)

    def policy(self) -> dict[str, Tensor]:
        return {"weights": self.weights}

    def between_chunks(self, steps: int, active: Tensor, spent: Tensor) -> None:
        if steps % self.rollout.steps == 0 and active.any():
            (due,) = torch.where(active)
            tiles.for_agents(
                lambda tile, _: self._update(tiles.without_copying(tile), spent),
                due,
                self.update_bytes,
            )

    @torch.inference_mode()
    def _update(self, agents: Tile, spent: Tensor) -> None:
        samples, features = self.rollout.samples(agents), self.actor.shape[2]
        x = Regression(self.launch, self.statistics, agents, samples, features - 1)
        spent = spent[agents]
        advantage = self._advantage(agents, samples, x, spent).float()

        # The natural gradient, as the weights that best fit each sample's own gradient.
        policy, spare = self.distribution, self.direction.shape[2] - features
        actor = torch.constant_pad_nd(self.actor[agents], (0, spare)).double()
        outputs = x.outputs(actor).float()
        gradient = policy.gradient(outputs, samples.choices, advantage) * samples.begins[:, None]
        natural = x.fit(x.factor(x.recent, self.actor_damping[agents]), gradient)
        direction = self.direction[agents] = MOMENTUM * self.direction[agents] + natural

        # Go as far along it as the KL divergence allows.
        change = x.outputs(direction).float()
        divergence = samples.mean(policy.divergence(outputs, change))[:, 0]
        ratio = (scheduled(self.kl[agents], spent) / divergence).masked_fill(divergence == 0, 0)
        length = ratio.sqrt()[:, None, None] * policy.unit(agents)
        shrink = policy.anneal(agents, outputs + length.float() * change, samples, spent)
        actor = ((actor + length * direction) * shrink[:, None, None])[..., :features].float()

        share = (2 / (x.updates + 1)).clamp(min=AVERAGING)
        self.actor[agents], self.weights[agents] = actor, self.weights[agents].lerp(actor, share)

    def _advantage(self, agents: Tile, samples: Samples, x: Regression, spent: Tensor) -> Tensor:
        """[T, n]: that for reward, and early on that for novelty, each with a deviation of 1."""
        factor = x.factor(x.recent, self.critic_damping[agents])
        gamma = self.gamma[agents]
        decay = gamma * self.trace_decay[agents]

        def learn(critics: Tensor, reward: Tensor, discount: Tensor) -> tuple[Tensor, Tensor]:
            critic = critics[agents]
            if (is_new := x.updates[..., 0] == 1).any():
                # It begins at the value of the mean reward, so an offset in the rewards is no news.
                level = samples.mean(reward) / (1 - samples.mean(discount)).clamp(min=1e-6)
                critic[..., x.constant] += torch.where(is_new, level, 0)
            found = x.fit_critic(critic, factor, reward, discount, decay)
            critics[agents] = critic
            return found

        advantage, td_error = learn(self.critic, samples.reward, gamma * ~samples.terminated)
        self.td_error.view(len(self.actor), -1)[agents] = td_error.float()

        weight = self.novelty[agents] * (1 - spent[:, None] / self.novelty_until[agents])
        if (weight > 0).any():
            rarity = samples.following(x.rarity(self._probes(agents, x), RARITY_DAMPING))
            # No end stops its discount, or the agent would shun a goal that lies in new ground.
            discount = gamma.expand_as(rarity).contiguous()
            curious, _ = learn(self.novelty_critic, rarity - samples.mean(rarity), discount)
            advantage = torch.where(weight > 0, advantage + weight * curious, advantage)
        return advantage

    def _probes(self, agents: Tile, x: Regression) -> Tensor:
        """Random signs [T, P, PROBES], new at each update."""
        count = x.mean.shape[2] * PROBES
        counters = x.updates * count + torch.arange(count, device=x.mean.device).view(-1, PROBES)
        return (uniform(self.probe_keys[agents, None, None], counters) < 0.5).double() * 2 - 1


def _update_bytes(settings: NaturalSettings, features: int, width: int) -> int:
    """What one agent's update holds at its peak."""
    size, copies = padded(features, settings.copies)
    per_sample = 4 * size + 64 * width + 32 * PROBES + 200
    return settings.rollout * copies * per_sample + 56 * size * (size + width)
