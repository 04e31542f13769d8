"""What a batch in training puts on disk: checkpoints, live curves, outcome and policy."""

import copy
import sys
import time
from typing import Any

import numpy as np
import torch

from rc_rl.errors import UserError
from rc_rl.results.batch_folder import Outcome
from rc_rl.results.folder import RunFolder
from rc_rl.results.tensorboard import CurveWriter
from rc_rl.training import checkpoint
from rc_rl.training.population import Population


class Recorder:
    """Making one loads the checkpoint, if there is one."""

    def __init__(self, run: RunFolder, index: int, population: Population) -> None:
        self.folder, self.population = run.batch(index), population
        self.speed: list[float] = []  # at each episode that all agents have finished
        self.random_play = np.array([_summary(play.returns) for play in population.random_plays])
        if self.folder.checkpoint.exists():
            self._restore()
        self.last_reading: tuple[float, int] | None = None  # the time, and the steps until then
        self.rate = 0.0
        self._between_chunks: dict[str, Any] = {}
        self.note_chunk()

        # A point that spans batches is drawn live by its first; the summary redraws it whole.
        points, self.seeds = map(np.array, run.plan.agents(index))
        earlier = {block.point for blocks in run.plan.batches[:index] for block in blocks}
        own, starts, sizes = np.unique(points, return_index=True, return_counts=True)
        self.writers = [
            (CurveWriter(run, point, self.seeds[rows].tolist()), rows)
            for point, rows in zip(own.tolist(), map(slice, starts, starts + sizes), strict=True)
            if point not in earlier
        ]

    def _restore(self) -> None:
        state = checkpoint.load(self.folder.checkpoint, self.folder.owner)
        self.population.restore(state)
        self.speed = state["speed"][: self._episodes_of_the_slowest()].tolist()
        if lost := int(self.population.task.interrupted_episodes().sum()):
            print(
                f"The environment did not repeat itself, so {lost} episodes in progress begin "
                "again.",
                file=sys.stderr,
            )

    def _episodes_of_the_slowest(self) -> int:
        record = self.population.record
        playing = record.by_agent(record.active).any(1).cpu().numpy()
        return int(record.played.min(where=playing, initial=record.played.max()))

    def measure_speed(self) -> float:
        """Agent-steps per second, over about the last second. Only real steps count."""
        now, steps = time.monotonic(), int(self.population.record.steps.sum())
        if self.last_reading is None:  # the first chunk records the step, so it does not count
            self.last_reading = now, steps
        elif now - self.last_reading[0] > 1 or not self.rate:
            self.rate = (steps - self.last_reading[1]) / (now - self.last_reading[0])
            self.last_reading = now, steps
        self.speed += [self.rate] * (self._episodes_of_the_slowest() - len(self.speed))
        return self.rate

    def outcome(self) -> Outcome:
        population, record = self.population, self.population.record
        returns, lengths, td_sums = map(record.episodes, ("returns", "lengths", "td_sums"))
        played, speed = lengths > 0, np.full(lengths.shape[1], self.rate, np.float32)
        speed[: len(self.speed)] = self.speed
        return Outcome(
            returns=np.where(played, returns.astype(np.float32), np.nan),
            lengths=lengths.copy(),
            td_error=np.where(played, td_sums / np.maximum(lengths, 1, dtype=np.float32), np.nan),
            speed=np.broadcast_to(speed, played.shape),
            diverged=population.diverged().cpu().numpy(),
            failure=np.array(population.failures(), dtype=object),
            random_play=self.random_play,
        )

    def update_curves(self) -> None:
        outcome = self.outcome()
        for writer, rows in self.writers:
            writer.extend(outcome.take(rows))

    def note_chunk(self) -> None:
        """Hardware can fail inside a step, so the state that a checkpoint needs is copied now."""
        if self.population.reservoir.is_hardware:
            self._between_chunks = copy.deepcopy(self.population.checkpoint())

    def save_checkpoint(self) -> None:
        state = self._between_chunks or self.population.checkpoint()
        state = state | {"speed": torch.tensor(self.speed)}
        checkpoint.save(self.folder.checkpoint, self.folder.owner, state)
        self.folder.write_outcome(self.outcome())

    def finish(self) -> None:
        """If every agent failed the batch stays unfinished, so that `resume` tries it again."""
        outcome = self.outcome()
        self.folder.write_outcome(outcome)
        if outcome.failed.all():
            if self.population.failed_in_the_reservoir():  # which another try would repeat
                self.save_checkpoint()
            raise UserError(f"Every agent failed. Seed {self.seeds[0]}: {outcome.failure[0]}.")
        for writer, rows in self.writers:
            writer.finish(outcome.take(rows))
        policy = self.population.policy()
        self.folder.write_policy({name: part.cpu().numpy() for name, part in policy.items()})


def _summary(returns: np.ndarray) -> tuple[float, float, int]:
    return (returns.mean(), returns.std(), len(returns)) if len(returns) else (np.nan, np.nan, 0)
