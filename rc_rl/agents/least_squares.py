"""Fitted Q-iteration by ridge regression, on the whole replay memory."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rc_rl.agents.base import Experience, horizon
from rc_rl.agents.gram import ROWS_AT_ONCE, Grams
from rc_rl.agents.readout import ReadoutLearner, ReadoutSettings
from rc_rl.config import per_agent, structural
from rc_rl.config.run import CHUNK
from rc_rl.envs import TaskSpec
from rc_rl.errors import UserError
from rc_rl.kernels import tiles
from rc_rl.state import column, constant

JITTER = 1e-6  # of the mean diagonal: it steadies a singular system, and moves no solution


class LeastSquares(ReadoutLearner):
    """Every `fit_interval` steps, all agents refit together, wherever they are in their episodes.

    Each iteration minimises, for every action a,

        Σ (target − w_a·x)² + ridge |w_a|² + damping |w_a − w_a before this fit|².

    An iteration costs O(actions · memory_size · nodes) per agent. `Grams` gives the rest.
    """

    class Settings(ReadoutSettings):
        fit_interval: int = structural(
            100, f"Steps between fits, a multiple of {CHUNK}.", within=(CHUNK, 10**9)
        )
        fit_iterations: int = structural(3, "Q-iterations in each fit.", within=(1, 10_000))
        return_steps: int = structural(3, "Rewards summed before bootstrapping.", within=(1, 100))
        ridge: float = per_agent(
            0.01, "Penalty on |W|².", within=(0, 1e9), search="tag(log, interval(0.0001, 1))"
        )
        damping: float = per_agent(
            0.1, "Penalty on W's squared change in one fit.", within=(0, 1e9)
        )
        action_gap: float = per_agent(
            0.5, "Share of an action's deficit taken off its target.", within=(0, 1)
        )
        target_return: float | None = per_agent(
            None, "Skip fits while the last episode scored this.", within=(-1e30, 1e30)
        )

    needs_constant = True

    def __init__(
        self, settings: Sequence[Settings], seeds: Sequence[int], features: int, spec: TaskSpec
    ) -> None:
        super().__init__(settings, seeds, features, spec)
        self.settings = settings[0]  # for the structural ones
        self.ridge = constant(column(settings, "ridge"))
        self.damping = constant(column(settings, "damping"))
        self.action_gap = constant(column(settings, "action_gap"))
        targets = [math.inf if s.target_return is None else s.target_return for s in settings]
        self.target_return = constant(torch.tensor(targets))
        actions, own = spec.action_space.width, self.settings
        self.products = Grams(len(seeds), actions, features, own.memory_size, own.fit_interval)
        self.score = torch.zeros(len(seeds))
        self.last_score = torch.full((len(seeds),), -math.inf)

    @classmethod
    def check(cls, settings: Settings, spec: TaskSpec) -> None:
        super().check(settings, spec)
        if settings.fit_interval % CHUNK:
            raise UserError(
                f"agent.fit_interval={settings.fit_interval} must be a multiple of {CHUNK}."
            )

    @classmethod
    def bytes_per_agent(cls, settings: Settings, features: int, spec: TaskSpec) -> int:
        sizes = spec.action_space.width, features, settings.memory_size, settings.fit_interval
        return super().bytes_per_agent(settings, features, spec) + Grams.bytes_per_agent(*sizes)

    @classmethod
    def workspace_bytes(
        cls, settings: Settings, features: int, spec: TaskSpec, device: torch.device
    ) -> int:
        each = _fit_bytes(settings.memory_size + 1, features, spec.action_space.width)
        return tiles.workspace_bytes(each, device)

    @classmethod
    def left_off(cls, settings: Settings, episodes: float) -> dict[str, Any]:
        """The memory begins empty, and lightly damped fits to its first steps undo the weights."""
        return super().left_off(settings, episodes) | {"damping": max(settings.damping, 1.0)}

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Formats 1 and 2 have no Gram matrices, which the next fit then makes anew."""
        super().restore({**self.products.checkpoint(), **saved})

    def learn(self, seen: Experience) -> None:
        self.score.mul_(seen.now.continuing).add_(seen.now.reward)
        torch.where(seen.now.last, self.score, self.last_score, out=self.last_score)

    @property
    def update_interval(self) -> int:
        return self.settings.fit_interval

    def between_chunks(self, steps: int, active: Tensor, spent: Tensor) -> None:
        if steps % self.update_interval:
            return
        if steps == self.update_interval:  # an agent that has already stopped gets its one fit
            active = active | (self.memory.total > 0) & (spent == 1)
        is_due = active & ~(self.last_score >= self.target_return)
        is_ready = self.products.grams_for == steps
        _, actions, size = self.weights.shape
        each = _fit_bytes(self.settings.memory_size + 1, size, actions)
        for are_ready in False, True:
            (due,) = torch.where(is_due & (is_ready == are_ready))
            if len(due):
                fits = tiles.for_agents(partial(self._fit, steps, are_ready), due, each)
                self.weights[due], self.td_error[due] = (
                    torch.cat(parts)[: len(due)] for parts in zip(*fits, strict=True)
                )

    def _rows(self, agents: Tensor, rows: int, alignment: int) -> Tensor:
        """Their remembered features [T, rows, N], with both sizes padded to the `alignment`."""
        stored, size = self.memory.features[:, :rows], self.weights.shape[2]
        if alignment == 1:  # one agent, whose rows the CPU's kernels read where they are
            return stored.narrow(0, agents[0], 1)
        x = self.weights.new_zeros(len(agents), rows + -rows % alignment, size + -size % alignment)
        x[:, :rows, :size] = stored.index_select(0, agents)
        return x

    def _fit(
        self, steps: int, are_ready: bool, agents: Tensor, alignment: int
    ) -> tuple[Tensor, Tensor]:
        """New weights [T, A, N] and the mean |δ| [T], for a tile of T `agents`."""
        (_, actions, size), rows = self.weights.shape, min(steps, self.settings.memory_size + 1)
        x = self._rows(agents, rows, alignment)
        lined_up, begins = self.memory.by_row(agents, x.shape[1])
        action, reward, discount = lined_up.mT.contiguous().unbind(1)
        next_row = torch.arange(1, x.shape[1] + 1, device=x.device) % rows  # where x′ is
        choices = torch.arange(actions, device=x.device)
        taken = (action[:, None] == choices[:, None]) & begins[:, None]  # [T, A, rows]
        ridge, damping, gap = (
            each[agents, None, None] for each in (self.ridge, self.damping, self.action_gap)
        )
        grams = self.products.at(steps, are_ready, agents, x, taken)
        factor, solvable = _factorise(grams, ridge + damping, size)

        # No policy can earn more than the best reward for ever, or less than the worst.
        for_ever = horizon(self.gamma[agents, None, None])
        lowest = reward.amin(1).clamp(max=0)[:, None, None] * for_ever
        highest = reward.amax(1).clamp(min=0)[:, None, None] * for_ever

        allowed = None
        if self.memory.has_masks:
            allowed = self.memory.allowed[agents, :rows].mT
            allowed = torch.constant_pad_nd(allowed, (0, x.shape[1] - rows), True)

        before = weights = torch.constant_pad_nd(self.weights[agents], (0, x.shape[2] - size))
        values, sums = weights.new_empty(taken.shape), weights.new_empty(weights.shape)
        for _ in range(self.settings.fit_iterations):
            self.launch("project", x, weights.contiguous(), values)
            possible = values.clamp(lowest, highest)
            best = target = (possible if allowed is None else possible.where(allowed, lowest)).amax(
                1
            )
            for _ in range(self.settings.return_steps):
                following = target.index_select(1, next_row)
                target = torch.where(begins, reward + discount * following, best)
            # Advantage learning (Baird, 1993): widen the gap between an action and the best.
            errors = (target[:, None] - gap * (best[:, None] - possible) - values) * taken
            self.launch("accumulate", x, errors.contiguous(), sums)
            gradient = sums - ridge * weights - damping * (weights - before)
            change = torch.cholesky_solve(gradient.double()[..., None], factor)[..., 0]
            weights = weights + torch.where(solvable[..., None], change.float(), 0)
        return weights[..., :size], errors.abs().sum((1, 2)) / begins.sum(1)


def _factorise(gram: Tensor, penalty: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Cholesky factors [T, A, N, N] of XᵀX + penalty I for each action, and which exist [T, A].

    The columns beyond `size` are padding.
    """
    diagonal = gram.diagonal(dim1=2, dim2=3)
    diagonal += penalty + JITTER * (diagonal.sum(2, keepdim=True) / size)
    factor, failure = torch.linalg.cholesky_ex(gram)
    return factor, failure == 0


def _fit_bytes(rows: int, size: int, actions: int) -> int:
    """What one agent's fit holds at its peak."""
    rows, size = rows + tiles.ALIGNMENT, size + tiles.ALIGNMENT
    per_row = 8 * size + 32 * actions + 96
    return rows * per_row + 24 * min(rows, ROWS_AT_ONCE) * size + 32 * (actions + 1) * size**2
