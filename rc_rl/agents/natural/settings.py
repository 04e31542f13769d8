"""The natural actor-critic's settings. Its defaults are those of `experiment=general`."""

from collections.abc import Sequence

import torch
from torch import Tensor

from rc_rl.agents.base import LearnerSettings
from rc_rl.config import Quantity, per_agent, structural
from rc_rl.config.run import CHUNK
from rc_rl.state import column, constant


class NaturalSettings(LearnerSettings):
    """Each `_start` passes geometrically into its `_final` as the budget is spent."""

    copies: int = structural(16, "Copies of the task that an agent plays.", within=(1, 4096))
    rollout: int = structural(
        250, f"Steps of each copy between updates, a multiple of {CHUNK}.", within=(CHUNK, 100_000)
    )
    gamma: float = per_agent(0.99, "Discount γ.", within=(0, 1))
    trace_decay: float = per_agent(
        0.9,
        "λ of the advantage estimate.",
        within=(0, 1),
        search="interval(0.5, 0.98)",
        quantity=Quantity("Trace decay", "λ"),
    )
    kl_start: float = per_agent(
        0.013,
        "The policy's change in one update, as a KL divergence.",
        within=(1e-9, 10),
        search="tag(log, interval(0.003, 0.1))",
        quantity=Quantity("KL step at first"),
    )
    kl_final: float = per_agent(
        4e-4,
        "The same at the end of the budget.",
        within=(1e-9, 10),
        quantity=Quantity("KL step at the end"),
    )
    actor_damping: float = per_agent(
        0.006,
        "Ridge of the actor's fit, as a share of each node's variance.",
        within=(1e-5, 1e3),
        search="tag(log, interval(0.0001, 0.3))",
    )
    critic_damping: float = per_agent(2e-4, "The same for the critic.", within=(1e-5, 1e3))
    novelty: float = per_agent(
        0.4, "Weight of seeking rare states, beside that of reward.", within=(0, 100)
    )
    novelty_until: float = per_agent(
        0.4, "The share of the budget by which that weight has fallen to 0.", within=(1e-6, 1)
    )
    entropy_start: float = per_agent(
        0.7, "Discrete actions: the least entropy, as a share of the greatest.", within=(1e-9, 1)
    )
    entropy_final: float = per_agent(0.05, "The same at the end of the budget.", within=(1e-9, 1))
    deviation_start: float = per_agent(
        0.65, "Continuous actions: their noise, as a share of half their range.", within=(1e-6, 10)
    )
    deviation_final: float = per_agent(0.1, "The same at the end of the budget.", within=(1e-6, 10))


def setting(settings: Sequence[NaturalSettings], name: str) -> Tensor:
    """Return one setting of every agent, as a constant [B, 1, 1] in float64."""
    return constant(column(settings, name, torch.float64)[:, None, None])


def schedule(settings: Sequence[NaturalSettings], name: str) -> Tensor:
    """Return [B, 2, 1]: each agent's first and final value."""
    ends = [setting(settings, f"{name}_{end}") for end in ("start", "final")]
    return constant(torch.cat(ends, 1))


def scheduled(ends: Tensor, spent: Tensor) -> Tensor:
    """Return a `schedule`'s value, for the shares [B, 1, 1] of the budget that are spent."""
    start, final = ends.split(1, 1)
    return start * ((final / start).log() * spent).exp()  # `pow` would round by place in the batch
