"""One batch in training: its shares, and what it puts on disk."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from rc_rl.envs.random_play import random_play
from rc_rl.errors import Interrupted, UserError
from rc_rl.output import note
from rc_rl.pipeline import Config
from rc_rl.processes import InProcess, Worker, ask_each, even_shares
from rc_rl.results import checkpoint
from rc_rl.results.batch_folder import Outcome
from rc_rl.results.folder import RunFolder
from rc_rl.results.tensorboard import BatchCurves
from rc_rl.training import machine
from rc_rl.training.population import memory_needed
from rc_rl.training.selfcheck import checked_launcher
from rc_rl.training.share import Assignment, Share, Status
from rc_rl.training.signals import StopRequest

ROUND_SECONDS = 0.2  # between looks at the shares
CURVE_SECONDS = 3
CURVE_SHARE, CHECKPOINT_SHARE = 0.03, 0.1  # the most of the time that each may take


class Batch:
    """Call `start`, and then `begin_round` and `end_round` in turn until it has `finished`.

    `changes` holds the settings of this invocation alone, such as the device.
    """

    def __init__(self, run: RunFolder, index: int, changes: Mapping[str, Any]) -> None:
        self.run, self.index, self.folder = run, index, run.batch(index)
        run.check_settings(index)
        points, self.seeds = run.plan.agents(index)
        by_point = {point: run.config(point, changes) for point in set(points)}
        self.configs, self.first = [by_point[point] for point in points], by_point[points[0]]
        self.device = machine.usable_device(self.first.run.device, self.first.run.backend)
        self.environment = machine.provenance(self.device, self.first.run.backend)
        self.workers: list[InProcess] = []
        self.statuses: list[Status] = []
        self.finished, self.rate = False, 0.0

    def heading(self) -> str:
        task, learner = self.first.values["env.id"], self.first.values["agent.learner"]
        names = task, _reservoir_text(self.configs), learner
        return (
            f"batch {self.index + 1}/{len(self.run.plan.batches)}: {len(self.seeds):,} × "
            f"{', '.join(filter(None, names))}, device {self.device.type} "
            f"({self.environment['hardware']}), backend {self.environment['backend']}"
        )

    def bytes_needed(self, processes: int) -> int:
        """Return the memory that it takes on its device."""
        return memory_needed(self.configs, self.device).for_agents(len(self.seeds), processes)

    def start(self, cores: int, forked: bool, cleanup: ExitStack) -> None:
        """Check the fast path, and give the agents to processes, from any checkpoints.

        Unless `forked`, they stay in this process. Cores beyond the agents' go to their tasks.
        """
        self.is_forked, processes = forked, min(cores, len(self.seeds)) if forked else 1
        if (needed := self.bytes_needed(processes)) > (free := machine.free_memory(self.device)):
            raise UserError(
                f"This batch needs {needed / 1e9:.1f} GB, and device={self.device} has "
                f"{free / 1e9:.1f} GB free. Resume where there is more, or train anew with a "
                "smaller memory_gb."
            )
        launcher = checked_launcher(self.configs, self.seeds, self.device)
        plays = random_play([config.task for config in self.configs], self.first.run.backend)
        start = self.folder.read_start(required=bool(self.first.run.init))
        saved = checkpoint.load_all(self.folder, len(self.seeds))
        can_split = all(each.can_be_split(self.first) for each in saved)
        self.shares = _shares(len(self.seeds), processes if can_split else 1, saved)
        recordings, each = self.run.recordings(self.folder.path.name), cores // len(self.shares)
        given = plays, start, saved, self.device, launcher, recordings, max(each, 1)
        work = Assignment(self.configs, self.seeds, *given)
        for share in self.shares:
            make = partial(Share, work, share)
            self.workers.append(Worker(make) if forked else InProcess(make))
            cleanup.callback(self.workers[-1].close)
        self.statuses = ask_each(self.workers, "pause")
        if saved and self.shares != [each.agents for each in saved]:
            # The first part of a checkpoint that was split replaces its file, and so comes last.
            for worker, share in zip(self.workers[::-1], self.shares[::-1], strict=True):
                path = self.folder.checkpoint(share.start)
                ask_each([worker], "save_checkpoint", path, self.folder.owner)

        if lost := sum(ask_each(self.workers, "interrupted_episodes")):
            note(f"The task did not repeat itself, so {lost} episodes in progress begin again.")
        has_outcome = saved and self.folder.outcome.exists()
        known = self.folder.read_outcome().speed[0] if has_outcome else []
        self.speed = list(known[: self._slowest()])  # at each episode that all agents have finished
        self.curves = BatchCurves(self.run, self.index)
        self.run.note_settings(self.index)
        self.folder.note_environment(self.environment)
        self.next_curves = 0.0
        self.next_checkpoint = time.monotonic() + self.first.run.checkpoint_seconds

    def total(self, name: str) -> int:
        """Return the sum of one field of the shares' `Status`."""
        return sum(getattr(status, name) for status in self.statuses)

    def _slowest(self) -> int:
        playing = [status.slowest for status in self.statuses if not status.finished]
        return min(playing, default=max(status.slowest for status in self.statuses))

    def begin_round(self, is_watched: bool) -> None:
        seconds = min(ROUND_SECONDS / (4 if is_watched else 1), self.first.run.checkpoint_seconds)
        for worker in self.workers:
            worker.ask("run_for", seconds)

    def end_round(self) -> None:
        self._failures_before = self.total("failures")
        self.statuses = [worker.answer() for worker in self.workers]

    def record(self, rate: float, stop: StopRequest) -> None:
        """After a round, write what is due. `rate` is the run's steps per second."""
        self.speed += [rate] * (self._slowest() - len(self.speed))
        self.rate = rate
        if is_stopping := bool(stop.signal_number):
            self.statuses = ask_each(self.workers, "pause")
            if self.total("failures") > self._failures_before:
                # The signal may have killed a simulator too, and that must not be saved for good.
                raise Interrupted(stop.signal_number, saved=False)
        if all(status.finished for status in self.statuses):
            with stop.saving():
                self._finish()
            return
        if (now := time.monotonic()) >= self.next_checkpoint or is_stopping:
            with stop.saving():
                self.save_checkpoint()
            interval = self.first.run.checkpoint_seconds
            self.next_checkpoint = _next_time(now, interval, CHECKPOINT_SHARE) if interval else 0
        if (now := time.monotonic()) >= self.next_curves and not is_stopping:
            self.curves.extend(self.outcome())
            self.next_curves = _next_time(now, CURVE_SECONDS, CURVE_SHARE)

    def save_checkpoint(self) -> None:
        """Each share has a file of its own, and none depends on another's."""
        self.statuses = ask_each(self.workers, "pause")
        for worker, share in zip(self.workers, self.shares, strict=True):
            worker.ask("save_checkpoint", self.folder.checkpoint(share.start), self.folder.owner)
        for worker in self.workers:
            worker.answer()
        self.folder.write_outcome(self.outcome())

    def outcome(self) -> Outcome:
        parts = ask_each(self.workers, "outcome")
        outcome = Outcome.with_room_for(len(self.seeds), parts)
        for share, part in zip(self.shares, parts, strict=True):
            outcome.put(share, part)
        speed = np.full(outcome.returns.shape[1], self.rate, np.float32)
        speed[: len(self.speed)] = self.speed[: len(speed)]
        outcome.speed = np.broadcast_to(speed, outcome.returns.shape)
        return outcome

    def _finish(self) -> None:
        """If every agent failed the batch stays unfinished, so that `resume` tries it again."""
        self.folder.write_outcome(outcome := self.outcome())
        if outcome.failed.all():
            if any(ask_each(self.workers, "is_worth_a_checkpoint")):
                self.save_checkpoint()
            raise UserError(f"Every agent failed. Seed {self.seeds[0]}: {outcome.failure[0]}.")
        self.curves.finish(outcome)
        last, best, episodes = zip(*ask_each(self.workers, "trained"), strict=True)
        if episodes[0]:
            self.folder.write_episode(episodes[0])
        if self.first.evaluation_interval:
            self.folder.write_policy(_joined(best), best=True)
        self.folder.write_policy(_joined(last))
        self.folder.delete_checkpoints()
        self.finished = True


def _joined(parts: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _reservoir_text(configs: Sequence[Config]) -> str:
    """Return its kind, and then such as "(600 nodes, 5 kHz to 100 MHz, no noise)"."""
    if not (kind := configs[0].values.get("reservoir.kind")):
        return ""
    parts = {id(config): config.reservoir for config in configs}.values()
    texts = {part.component.describe(part.settings) for part in parts}
    hardware = texts.pop() if len(texts) == 1 else "as swept"
    return f"{kind} ({configs[0].nodes:,} nodes{hardware and ', '}{hardware})"


def _shares(agents: int, processes: int, saved: list[checkpoint.Saved]) -> list[slice]:
    """A checkpoint is split if there are more processes now. Two are never joined."""
    cuts = {0, agents, *(end for each in saved for end in (each.agents.start, each.agents.stop))}
    if len(cuts) - 1 < processes:
        cuts |= {share.start for share in even_shares(agents, processes)}
    return [slice(*ends) for ends in pairwise(sorted(cuts))]


def _next_time(began: float, interval: float, share: float) -> float:
    """When to repeat a chore that has just ended, so that it takes at most `share` of the time."""
    now = time.monotonic()
    return max(now + interval, began + (now - began) / share)
