"""Fitted Q-iteration by ridge regression, on the whole replay memory."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numba
import torch
from torch import Tensor

from rc_rl.agents.features import Features
from rc_rl.agents.readout import ReadoutAgent
from rc_rl.config import Config
from rc_rl.config.schema import CHUNK
from rc_rl.envs import TaskSpec, TimeStep
from rc_rl.errors import UserError
from rc_rl.state import column

AT_ONCE = 8  # agents being fitted at a time
JITTER = 1e-6  # of the mean diagonal: it steadies a singular system, and moves no solution


class LeastSquares(ReadoutAgent):
    """Every `fit_interval` steps, all agents refit together, wherever they are in their episodes.

    Each iteration minimises, for every action a,

        Σ (target − w_a·x)² + ridge |w_a|² + damping |w_a − w_a before this fit|².

    A fit costs O(actions · memory_size · nodes²) per agent.
    """

    def __init__(self, configs: Sequence[Config], seeds: Sequence[int], spec: TaskSpec) -> None:
        super().__init__(configs, seeds, spec)
        settings = [config.agent for config in configs]
        self.settings = settings[0]
        self.ridge, self.damping = column(settings, "ridge"), column(settings, "damping")
        self.action_gap = column(settings, "action_gap")
        self.target_return = torch.tensor(
            [math.inf if each.target_return is None else each.target_return for each in settings]
        )
        self.score = torch.zeros(len(seeds))
        self.last_score = torch.full((len(seeds),), -math.inf)

    @classmethod
    def bytes_per_agent(cls, config: Config, spec: TaskSpec) -> int:
        if config.agent.fit_interval % CHUNK:
            raise UserError(
                f"agent.fit_interval={config.agent.fit_interval} must be a multiple of {CHUNK}."
            )
        return super().bytes_per_agent(config, spec)

    @classmethod
    def workspace_bytes(cls, config: Config, spec: TaskSpec) -> int:
        size, rows = Features.count(config, spec), config.agent.memory_size + 1
        return AT_ONCE * (rows * (22 * size + 32 * spec.actions) + 24 * spec.actions * size**2)

    def learn(self, now: TimeStep, active: Tensor) -> None:
        self.score.mul_(now.continuing).add_(now.reward)
        torch.where(now.last, self.score, self.last_score, out=self.last_score)

    def between_chunks(self, steps: int, active: Tensor) -> None:
        if steps % self.settings.fit_interval:
            return
        (due,) = torch.where(active & ~(self.last_score >= self.target_return))
        if not len(due):
            return
        # BLAS rounds differently for different batch sizes, so tiles always have the same size:
        # one agent per CPU thread, or on a GPU AT_ONCE, padded by repetition.
        rows = min(steps, self.settings.memory_size + 1)
        if due.is_cuda:
            tiles = torch.cat([due, due[-1].expand(-len(due) % AT_ONCE)]).split(AT_ONCE)
            fits = [self._fit(tile, rows) for tile in tiles]
        else:
            threads = min(numba.get_num_threads(), AT_ONCE)  # the step loop has set it
            with ThreadPoolExecutor(
                threads, initializer=torch.set_num_threads, initargs=(1,)
            ) as pool:
                fits = list(pool.map(lambda tile: self._fit(tile, rows), due.split(1)))
        self.weights[due], self.td_error[due] = (
            torch.cat(parts)[: len(due)] for parts in zip(*fits, strict=True)
        )

    @torch.inference_mode()
    def _fit(self, agents: Tensor, rows: int) -> tuple[Tensor, Tensor]:
        """New weights [T, A, N] and the mean |δ| [T], for a tile of T `agents`."""
        x = self.memory.features[:, :rows].index_select(0, agents).float()  # [T, rows, N]
        lined_up, begins = self.memory.by_row(agents, rows)
        action, reward, discount = lined_up.mT.contiguous().unbind(1)
        choices = torch.arange(self.weights.shape[1], device=x.device)
        taken = (action[:, None] == choices[:, None]) & begins[:, None]  # [T, A, rows]
        ridge, damping, gap = (
            each[agents, None, None] for each in (self.ridge, self.damping, self.action_gap)
        )
        factor, solvable = _factorise(x.double(), taken, ridge + damping)

        # No policy can earn more than the best reward for ever, or less than the worst.
        horizon = 1 / (1 - self.memory.gamma[agents, None, None]).clamp(min=1e-6)
        lowest = reward.amin(1).clamp(max=0)[:, None, None] * horizon
        highest = reward.amax(1).clamp(min=0)[:, None, None] * horizon

        before = weights = self.weights[agents]
        for _ in range(self.settings.fit_iterations):
            values = weights @ x.mT  # [T, A, rows]
            possible = values.clamp(lowest, highest)
            best = target = possible.amax(1)
            for _ in range(self.settings.return_steps):  # x′ is the next row
                target = torch.where(begins, reward + discount * target.roll(-1, 1), best)
            # Advantage learning (Baird, 1993): widen the gap between an action and the best.
            errors = (target[:, None] - gap * (best[:, None] - possible) - values) * taken
            gradient = errors @ x - ridge * weights - damping * (weights - before)
            change = torch.cholesky_solve(gradient.double()[..., None], factor)[..., 0]
            weights = weights + torch.where(solvable[..., None], change.float(), 0)
        return weights, errors.abs().sum((1, 2)) / begins.sum(1)


def _factorise(x: Tensor, taken: Tensor, penalty: Tensor) -> tuple[Tensor, Tensor]:
    """Cholesky factors [T, A, N, N] of XᵀX + penalty I for each action, and which exist [T, A]."""
    gram = torch.stack([x.mT @ (x * rows[..., None]) for rows in taken.unbind(1)], 1)
    diagonal = gram.diagonal(dim1=2, dim2=3)
    diagonal += penalty + JITTER * diagonal.mean(2, keepdim=True)
    factor, failure = torch.linalg.cholesky_ex(gram)
    return factor, failure == 0
