"""What a batch in training puts on disk: checkpoints, live curves, outcome and policy."""

import sys
import time

import numpy as np
import torch

from rc_rl.results.board import Board
from rc_rl.results.folder import Outcome, RunFolder
from rc_rl.training import checkpoint
from rc_rl.training.population import Population


class Recorder:
    """Making one loads the checkpoint, if there is one."""

    def __init__(self, run: RunFolder, index: int, population: Population) -> None:
        self.folder, self.population = run.batch(index), population
        self.speed = np.full(population.episodes, np.nan, np.float32)
        if self.folder.checkpoint.exists():
            self._restore()
        self.clock: tuple[float, int] | None = None
        self.rate, self.reached = 0.0, int(population.record.episode.min())

        # A point that spans batches is drawn live by its first; the summary redraws it whole.
        points, seeds = map(np.array, run.plan.agents(index))
        earlier = {block.point for blocks in run.plan.batches[:index] for block in blocks}
        own, starts, sizes = np.unique(points, return_index=True, return_counts=True)
        self.boards = [
            (Board(run, point, seeds[start : start + size].tolist()), slice(start, start + size))
            for point, start, size in zip(own.tolist(), starts, sizes, strict=True)
            if point not in earlier
        ]

    def _restore(self) -> None:
        state = checkpoint.load(self.folder.checkpoint, self.folder.owner)
        self.speed[:] = state.pop("speed")
        if lost := self.population.restore(state):
            print(
                f"The environment did not repeat itself, so {lost} episodes in progress begin "
                "again.",
                file=sys.stderr,
            )

    def measure_speed(self) -> float:
        """Agent-steps per second, over about the last second. Only real steps count."""
        now, steps = time.monotonic(), int(self.population.record.steps.sum())
        reached = int(self.population.record.episode.min())
        if self.clock:
            if now - self.clock[0] > 1 or not self.rate:
                self.rate = (steps - self.clock[1]) / (now - self.clock[0])
                self.clock = now, steps
        else:
            self.clock = now, steps  # the first chunk compiles the kernels, so it does not count
        self.speed[self.reached : reached], self.reached = self.rate, reached
        return self.rate

    def outcome(self) -> Outcome:
        population, record = self.population, self.population.record
        returns, lengths, td_sums = (
            each.cpu().numpy() for each in (record.returns, record.lengths, record.td_sums)
        )
        played = np.arange(population.episodes) < record.episode.cpu().numpy()[:, None]
        return Outcome(
            returns=np.where(played, returns, np.nan).astype(np.float32),
            lengths=np.where(played, lengths, 0).astype(np.int32),
            td_error=np.where(played, td_sums / np.maximum(lengths, 1), np.nan).astype(np.float32),
            speed=np.broadcast_to(self.speed, played.shape),
            diverged=population.agent.diverged().cpu().numpy(),
        )

    def update_boards(self) -> None:
        outcome = self.outcome()
        for board, rows in self.boards:
            board.extend(outcome.take(rows))

    def save_checkpoint(self) -> None:
        state = self.population.state_dict() | {"speed": torch.from_numpy(self.speed)}
        checkpoint.save(self.folder.checkpoint, self.folder.owner, state)
        self.folder.write_outcome(self.outcome())

    def finish(self) -> None:
        outcome = self.outcome()
        for board, rows in self.boards:
            board.finish(outcome.take(rows))
        self.folder.write_outcome(outcome)
        policy = self.population.agent.policy()
        self.folder.write_policy({name: part.cpu().numpy() for name, part in policy.items()})
