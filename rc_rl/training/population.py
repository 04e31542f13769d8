"""The step loop, for every task, reservoir and learner."""

import multiprocessing
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rc_rl.agents import Experience
from rc_rl.agents.base import Student
from rc_rl.config.keys import prefixed, under
from rc_rl.config.run import CHUNK
from rc_rl.config.settings import Part
from rc_rl.controllers import Controllers, as_arrays
from rc_rl.envs import Environment
from rc_rl.envs.random_play import RandomPlay, random_play
from rc_rl.kernels import Launcher
from rc_rl.kernels.random.reference import copy_seeds
from rc_rl.kernels.record import BAD_INPUT
from rc_rl.output import note
from rc_rl.pipeline import Config
from rc_rl.state import Stateful
from rc_rl.training.demonstration import Demonstration, demonstration_bytes
from rc_rl.training.diagnostics import Diagnostics
from rc_rl.training.first_episode import FirstEpisode
from rc_rl.training.record import Record
from rc_rl.training.teachers import needs_a_teacher, teacher_bytes, teacher_for

USUAL_LENGTH = 10  # of an episode, in planning memory under a budget of steps
LONG_RUN = 2_000_000  # steps; beyond it, the task is played to find that length


class Memory(NamedTuple):
    """The bytes that a batch needs."""

    each: int  # for an agent, on its device
    history: int  # for an agent's finished episodes, on the host
    workspace: int  # for a process, on its device
    device: torch.device

    def for_agents(self, agents: int, processes: int) -> int:
        """Return the total on the device."""
        each = self.each + self.history * (self.device.type == "cpu")
        return agents * each + min(agents, processes) * self.workspace


def memory_needed(configs: Sequence[Config], device: torch.device) -> Memory:
    first, distinct = configs[0], {id(config): config for config in configs}.values()
    each = max(config.bytes_per_agent() for config in distinct) + Record.ROW_BYTES * first.copies
    if needs_a_teacher(first):
        each += demonstration_bytes(first) + teacher_bytes(first)
    history = Record.EPISODE_BYTES * planned_episodes(first)
    if first.evaluation_interval:  # the waiting policy, the best one, and the one being copied
        reservoir, outputs = first.reservoir, first.spec.action_space.width
        masks = reservoir.component.shared_bytes(reservoir.settings, len(first.input_names))
        history += 3 * (masks + 4 * first.features * (outputs + 6))
    return Memory(each, history, first.workspace_bytes(device), device)


def planned_episodes(config: Config) -> int:
    """Return how many episodes of an agent to keep room for."""
    if not (steps := config.run.steps):
        return config.run.episodes
    return steps // (USUAL_LENGTH if steps <= LONG_RUN else _short_length(config.task))


@lru_cache(maxsize=256)
def _short_length(task: Part[Environment]) -> int:
    """Return half the length of a random episode, since learning may shorten them."""
    with torch.inference_mode():
        return max(int(random_play([task], "reference")[0].length / 2), 1)


def usable_cores(config: Config, cores: int) -> int:
    """Return how many processes may play this task on so many `cores`; 1 means this one."""
    count = config.task.settings.processes or cores
    if count == 1 or config.on_hardware or multiprocessing.current_process().daemon:
        return 1  # a daemon, such as a worker of the user's own pool, may start no process
    if cause := config.task.component.why_not_in_a_fork(config.task.settings):
        note(f"The task stays on one core, since in another process {cause[:200]}.")
        return 1
    return count


def is_replayable(config: Config, device: torch.device, learning: bool = True) -> bool:
    """A CPU's tape can call a task on the host. A user's classes beside one run eagerly."""
    is_taped = device.type == "cpu" and not config.has_own_components
    fits = (config.task.component.on_device or is_taped) and not config.on_hardware
    fits &= not (learning and needs_a_teacher(config))
    return fits and config.run.backend != "reference"


class Population(Controllers):
    """Agents and their tasks, in lockstep by step, each in its own episode.

    `task` replaces the configs' own, and `steps` their budget, with a number for each agent. Unless
    `learning`, the agents play their best actions, whatever their configs say.
    """

    def __init__(
        self,
        configs: Sequence[Config],
        seeds: Sequence[int],
        task: Environment | None = None,
        learning: bool = True,
        steps: Sequence[int] = (),
        keeps_an_episode: bool = False,
    ) -> None:
        super().__init__(configs, seeds)
        first = configs[0]
        self.learning = learning and first.run.learning
        tasks = [config.task.settings for config in configs for _ in range(self.copies)]
        self.task = task or first.task.component(tasks, copy_seeds(seeds, self.copies))
        self.task.group_rows(self.copies)
        limits = steps or [first.run.steps or first.run.episodes] * self.agents
        in_steps = bool(steps or first.run.steps)
        self.record = Record(limits, in_steps, self.copies, plays_out=not first.on_hardware)
        is_taught, self._configs = self.learning and needs_a_teacher(first), configs
        self.teacher = teacher_for(first, len(self.action)) if is_taught else None
        self.demonstration = Demonstration(first, self.action) if is_taught else None
        self.diagnostics = Diagnostics()
        sizes = self.reservoir.inputs, self.reservoir.nodes
        self.first_episode = FirstEpisode(*sizes) if keeps_an_episode else None
        self.replayable = is_replayable(first, self.action.device, self.learning)
        self.steps = torch.zeros(1, dtype=torch.int64)
        self.use_launcher(Launcher(first.run.backend))

    def step(
        self, task_draw: Tensor, input_draw: Tensor, learner_draw: Tensor
    ) -> tuple[Tensor, Experience]:
        """Shapes are fixed, state changes in place, and the host is never asked.

        Returns the reservoir's inputs and what the learner saw, for whoever watches.
        """
        active = self.record.active
        now = self.task.step(self.action, active, task_draw)
        is_demonstrated = self.demonstration is not None and not self.demonstration.is_over
        if is_demonstrated:
            inputs, features = self.inputs.step(now, self.action, input_draw), self.feature_rows
        else:
            inputs, features = self.perceive(now, active, input_draw)
        advice = self.teacher.advise(now, self.action, active) if self.teacher else None
        episode, in_budget = self.record.episode, self.record.in_budget
        seen = Experience(features, self.action, now, episode, in_budget, inputs, advice)
        if is_demonstrated:
            self._demonstrate(seen, learner_draw)
        else:
            learner = self.learner
            self.action.copy_(
                learner.step(seen, learner_draw) if self.learning else learner.greedy(seen)
            )
            self.note_step(now)
        if self.first_episode:
            self.first_episode.add(inputs, seen)
        checked = inputs
        if (failed := self.reservoir.failed()) is not None:  # the record takes it as one more input
            checked = torch.cat([inputs, torch.where(failed, torch.nan, 0)[:, None]], 1)
        self.record.enter(now, checked, self.learner.td_error)
        return inputs, seen

    def _demonstrate(self, seen: Experience, draw: Tensor) -> None:
        assert self.demonstration and seen.advice is not None and isinstance(self.learner, Student)
        self.action.copy_(self.learner.explore(seen.advice, seen.now, draw))
        self.demonstration.add(seen, self.action)

    def adapt(self, plays: Sequence[RandomPlay]) -> None:
        """Before training, scale the inputs by random play, or as a teacher has found best."""
        self.inputs.adapt(plays)
        if self.teacher:
            self.load_policy(self.teacher.scales(self._configs))

    def next_draws(self) -> list[Tensor]:
        """The arguments of the next `CHUNK` calls of `step`, each stacked as [CHUNK, ...]."""
        draws = [part.draw(self.steps) for part in (self.task, self.inputs, self.learner)]
        self.steps.add_(CHUNK)
        return draws

    def run_chunk(self) -> None:
        for draws in zip(*self.next_draws(), strict=True):
            self.step(*draws)

    def between_chunks(self) -> None:
        record = self.record
        record.collect()
        if not self.learning:
            return
        if self.demonstration and not self.demonstration.is_over:
            self.demonstration.show_if_complete(self, have_finished=not record.active.any())
            return
        active, spent, steps = record.by_agent(record.in_budget), record.spent(), int(self.steps)
        self.learner.between_chunks(steps, active.any(1), spent)
        updates, since = divmod(steps, self.learner.update_interval)
        if not since:
            self.diagnostics.after_an_update(updates, self, record)
        self.inputs.between_chunks(
            active, spent, may_change=self.learner.follows_new_scales and not since
        )

    def finish(self) -> None:
        """Once all have stopped, skip to the next update, which they would reach in company."""
        if self.learning and (lacking := -int(self.steps) % self.learner.update_interval):
            self.steps.add_(lacking)
            self.between_chunks()

    def trained(self) -> dict[str, np.ndarray]:
        """Return all that training has made of each agent, as arrays [B, ...]."""
        return as_arrays(self.policy()) | self.task.statistics(self.copies)

    def load_trained(self, trained: Mapping[str, np.ndarray]) -> None:
        """Become those agents. With learning on, their learners go on from there."""
        self.task.load_statistics(trained, frozen=not self.learning)
        self.load_policy(trained)
        if self.learning:
            self.learner.start_from(trained)

    def diverged(self) -> Tensor:
        """[B] bool, and false for an agent that has failed."""
        by_agent = self.record.by_agent
        sound = by_agent(self.record.fault == 0).all(1)
        return self.learner.diverged(by_agent(self.record.largest_reward).amax(1)) & sound

    def failures(self) -> list[str]:
        """Why each agent has failed, or an empty text."""
        causes = [""] * self.agents
        for row in self.record.fault.nonzero().flatten().tolist():
            agent, column = row // self.copies, int(self.record.fault[row]) - BAD_INPUT
            if column == len(self.input_names):
                cause = self.reservoir.failure_of(row)
            else:
                what = (
                    f"the observation {self.input_names[column]}" if column >= 0 else "the reward"
                )
                cause = self.task.failure_of(row) or f"{what} was not finite"
            causes[agent] = f"{cause} in episode {self.record.played[agent] + 1}"
        return causes

    def failed_in_the_reservoir(self) -> bool:
        return bool((self.record.fault == BAD_INPUT + len(self.input_names)).any())

    def close(self) -> None:
        with closing(self.task):
            self.reservoir.close()

    def _components(self) -> dict[str, Stateful]:
        names = ("task", "inputs", "reservoir", "learner", "record", "diagnostics")
        of_a_student = ("teacher", "demonstration") if self.teacher else ()
        return {f"{name}.": getattr(self, name) for name in (*names, *of_a_student)}

    def checkpoint(self) -> dict[str, Any]:
        state: dict[str, Any] = {"steps": self.steps, "action": self.action}
        for prefix, component in self._components().items():
            state |= prefixed(prefix, component.checkpoint())
        return state

    def restore(self, saved: Mapping[str, Any]) -> None:
        for prefix, component in self._components().items():
            component.restore(under(prefix, saved))
        self.steps.copy_(saved["steps"])
        self.action.copy_(saved["action"])
