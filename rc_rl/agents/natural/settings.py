"""The natural actor-critic's settings. Its defaults are those of `experiment=general`."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from rc_rl.agents.base import LearnerSettings
from rc_rl.config import Need, Quantity, per_agent, structural
from rc_rl.config.run import CHUNK
from rc_rl.state import constant

KL_FALL, MOST_KL = 10, 0.12
SAMPLES_PER_ROOT, LEAST_SAMPLES = 4.8, 800  # a rollout has 4.8 √steps samples, in all copies
SHORT_RUN = 40_000  # steps, up to which the critic takes whole steps
BUDGETS, GAMMAS = (60_000, 100_000), (0.97, 0.99)  # γ rises evenly between these budgets
MEMORY_SAMPLES, LEAST_REUSE = 4000, 2


class NaturalSettings(LearnerSettings):
    """Each `_start` passes geometrically into its `_final` as the budget is spent."""

    copies: int = structural(16, "Copies of the task that an agent plays.", within=(1, 4096))
    rollout: int | None = structural(
        None,
        f"Steps of each copy between updates, a multiple of {CHUNK}; null follows the budget.",
        within=(CHUNK, 100_000),
    )
    reuse: int | None = structural(
        None,
        "The latest rollouts that each update learns from; null follows the budget.",
        within=(1, 100),
    )
    gamma: float | None = per_agent(None, "Discount γ; null follows the budget.", within=(0, 1))
    trace_decay: float = per_agent(
        0.95,
        "λ of the advantage estimate.",
        within=(0, 1),
        search="interval(0.5, 0.98)",
        quantity=Quantity("Trace decay", "λ"),
    )
    foresight: float | None = per_agent(
        None,
        "Weight of the rewards after the next one, in the advantage; null finds it from the task.",
        within=(0, 1),
    )
    kl_total: float = per_agent(
        5.0,
        "The policy's change in all updates together, as a sum of KL divergences.",
        within=(1e-6, 1e4),
        search="tag(log, interval(1, 20))",
        needs=Need("agent.kl_start=null", lambda own: own.kl_start is None),
        quantity=Quantity("KL in all"),
    )
    kl_start: float | None = per_agent(
        None,
        "That of the first update; null follows from kl_total.",
        within=(1e-9, 10),
        quantity=Quantity("KL step at first"),
    )
    kl_final: float | None = per_agent(
        None,
        f"That of the last update; null is kl_start / {KL_FALL}.",
        within=(1e-9, 10),
        quantity=Quantity("KL step at the end"),
    )
    actor_damping: float = per_agent(
        0.03,
        "Ridge of the actor's fit, as a share of each node's variance.",
        within=(1e-5, 1e3),
        search="tag(log, interval(0.0001, 0.3))",
    )
    critic_damping: float = per_agent(6e-4, "The same for the critic.", within=(1e-5, 1e3))
    critic_step: float | None = per_agent(
        None,
        "The most of a whole fit that the critic takes in each pass; null follows the budget.",
        within=(1e-3, 1),
    )
    learn_mask: bool = structural(
        False, "Train the mask of each delay loop too.", quantity=Quantity("Mask learning")
    )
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
        0.45, "Continuous actions: their noise, as a share of half their range.", within=(1e-6, 10)
    )
    deviation_final: float = per_agent(
        0.27, "The same at the end of the budget.", within=(1e-6, 10)
    )


def for_budget(own: NaturalSettings, steps: int) -> NaturalSettings:
    """Fill in what follows the budget.

    The noise that a run gathers grows with the sum of its KL steps, so that sum stays the same. A
    longer run makes both more and larger batches, each by the root of its length. Its policy
    changes more slowly, so its critic can average over more of them. A short run has too few
    samples to judge an action by rewards that come long after it.
    """
    samples = max(SAMPLES_PER_ROOT * math.sqrt(steps), LEAST_SAMPLES)
    usual = CHUNK * max(round(samples / own.copies / CHUNK), 1)
    rollout = usual if own.rollout is None else own.rollout
    samples = max(rollout, 1) * own.copies
    reuse = own.reuse or min(max(round(MEMORY_SAMPLES / samples), LEAST_REUSE), 5)
    mean_over_first = (1 - 1 / KL_FALL) / math.log(KL_FALL)
    start = own.kl_start or min(own.kl_total * samples / steps / mean_over_first, MOST_KL)
    final = own.kl_final or start / KL_FALL
    critic_step = own.critic_step or min(SHORT_RUN / steps, 1) ** (1 / 3)
    gamma = float(np.interp(steps, BUDGETS, GAMMAS))
    return replace(
        own,
        rollout=rollout,
        reuse=reuse,
        gamma=gamma if own.gamma is None else own.gamma,
        kl_start=start,
        kl_final=final,
        critic_step=critic_step,
    )


def setting(settings: Sequence[NaturalSettings], name: str) -> Tensor:
    """Return one setting of every agent, as a constant [B, 1, 1] in float64. null is NaN."""
    values = [math.nan if (own := getattr(each, name)) is None else own for each in settings]
    return constant(torch.tensor(values, dtype=torch.float64)[:, None, None])


def schedule(settings: Sequence[NaturalSettings], name: str) -> Tensor:
    """Return [B, 2, 1]: each agent's first and final value."""
    ends = [setting(settings, f"{name}_{end}") for end in ("start", "final")]
    return constant(torch.cat(ends, 1))


def scheduled(ends: Tensor, spent: Tensor) -> Tensor:
    """Return a `schedule`'s value, for the shares [B, 1, 1] of the budget that are spent."""
    start, final = ends.split(1, 1)
    return start * ((final / start).log() * spent).exp()  # `pow` would round by place in the batch
