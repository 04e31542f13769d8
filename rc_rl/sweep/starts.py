"""`init=DIR`: the trained agents from which a new run's agents start, matched by seed."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from rc_rl.agents import learner_part
from rc_rl.agents.inputs import InputSettings
from rc_rl.config import RunSettings
from rc_rl.config.keys import is_in_a_loop, prefixed
from rc_rl.controllers import Controllers
from rc_rl.envs.base import WRAPPER
from rc_rl.errors import UserError
from rc_rl.pipeline import Config
from rc_rl.results import Results, RunFolder, load
from rc_rl.results.folder import digest
from rc_rl.results.plan import Spaces, are_numbered
from rc_rl.results.trained import on_the_cpu

POINTS_LISTED = 6
NOT_CHANGES = ("env.processes", "env.order", "env.factory", "env.spaces")
IN_ANY_TASK = {*prefixed("env.", InputSettings().values()), "env.wrappers", "env.action_masks"}


class Source:
    """One point of an earlier run."""

    def __init__(self, results: Results, point: int) -> None:
        self.results, self.point, self.rows = results, point, results.rows[point]
        self.settings, self.name = results.run.settings(point), results.run.name

    def carried(self, wanted: Mapping[str, Any]) -> dict[str, Any]:
        """Return the settings of its agents, less those of a component that `wanted` replaces."""
        own = {k: v for k, v in self.settings.items() if "." in k and k != "env.processes"}
        if wanted.get("env.id", own["env.id"]) != own["env.id"]:
            own = {k: v for k, v in own.items() if k in IN_ANY_TASK or not k.startswith("env.")}
        if wanted.get("agent.learner", own["agent.learner"]) != own["agent.learner"]:
            return {key: value for key, value in own.items() if not key.startswith("agent.")}
        learner, point = learner_part(self.settings), self.results.points[self.point]
        steps = point.steps or max(int(self.results.lengths[self.rows].sum(1).mean()), 1)
        return own | prefixed("agent.", learner.component.settled(learner.settings, steps))

    def changed_keys(self, config: Config) -> tuple[str, ...]:
        """Return the keys that were typed over the earlier run's preset, and still hold."""
        plan = self.results.run.plan
        keys = [key for key in plan.changed + plan.swept if "." in key and key in config.values]
        return tuple(key for key in keys if config.values[key] == self.settings.get(key))

    def exploration(self) -> dict[str, Any]:
        """Return the learner's settings with which it goes on from where it left off."""
        results, rows = self.results, self.rows[self._is_fit(self.rows)]
        if not len(rows):
            raise self._unfit(self.rows[0])
        learner, point = learner_part(self.settings), results.points[self.point]
        settings = learner.settings
        is_finished = all(results.run.batch(index).finished for index in set(results.batch[rows]))
        if not is_finished or results.stopped_at_step[rows].any():
            used = results.lengths[rows].sum(1) if point.steps else results.played[rows]
            settings = learner.component.stopped_at(settings, used.mean() / point.budget)
        left = learner.component.left_off(settings, float(results.played[rows].mean()))
        values = prefixed("agent.", left)
        return (
            values if self.settings.get("learning", True) else {k: self.settings[k] for k in values}
        )

    def with_its_inputs(self, config: Config, wanted: Mapping[str, Any]) -> Config:
        """Return `config` with the observations matched by name; or refuse other observations."""
        names, (before, hidden) = config.spec.names, self._observations()
        if len(before) == len(names) and (are_numbered(before) != are_numbered(names)):
            # A twin and its original have other names for the same columns.
            in_their_task = self.results.run.config(self.point).spec.names
            renamed = dict(zip(in_their_task, names, strict=True))
            before, hidden = (tuple(map(renamed.__getitem__, each)) for each in (before, hidden))
            config = config.changed({} if "env.hide" in wanted else {"env.hide": hidden})
        before = before or names
        taken = tuple(name for name in before if name not in hidden)
        shown = tuple(name for name in names if name not in config.values.get("env.hide", ()))
        can_be_ordered = "env.order" in config.values and sorted(shown) == sorted(taken)
        if shown != taken and not can_be_ordered:
            difference = Spaces(shown, "").difference_from(Spaces(taken, ""))
            raise UserError(
                f"init={self.name} does not fit: {difference}. Check env.id (it was "
                f"{self.settings['env.id']}) and env.hide (it was [{','.join(hidden)}])."
            )
        order = [*(n for n in before if n in names), *(n for n in names if n not in before)]
        if wanted.get("env.order") and list(wanted["env.order"]) != order:
            raise UserError(
                f"The agents of init={self.name} keep their own env.order. Leave it out."
            )
        return config.changed({"env.order": None if tuple(order) == names else order})

    def _observations(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return the names of all, or none if they cannot be known; and of the hidden ones."""
        spaces = self.results.points[self.point].spaces
        if not spaces:
            with suppress(UserError):  # its task may be a module that is not here
                spaces = Spaces.of(self.results.run.config(self.point))
        return spaces.observations if spaces else (), self.settings.get("env.hide", ())

    def _spaces(self, config: Config) -> Spaces:
        """Formats 1 to 3 did not store them, so theirs are taken to be the present ones."""
        return self.results.points[self.point].spaces or Spaces.of(config)

    def arrays(self, config: Config, seeds: Sequence[int]) -> dict[str, np.ndarray]:
        """Return what these agents start with, a row for each; or refuse, if that does not fit."""
        results = self.results
        own = dict(zip(results.seed[self.rows], self.rows, strict=True))
        for seed in seeds:
            if seed not in own:
                raise UserError(
                    f"init={self.name} has no agent with seed {seed}; its seeds run from "
                    f"{min(own)} to {max(own)}. Set seed and num_seeds to match."
                )
            if not self._is_fit(own[seed]):
                raise self._unfit(own[seed])
        rows = np.array([own[seed] for seed in seeds])
        by_batch = np.split(rows, np.flatnonzero(np.diff(results.batch[rows])) + 1)
        parts = list(map(results.policy, by_batch))
        names = self._check_fit(config, seeds[0], parts[0])
        return {name: np.concatenate([part[name] for part in parts]) for name in names}

    def _is_fit(self, rows: Any) -> Any:
        return self.results.is_saved[rows] & ~self.results.outcome.diverged[rows]

    def _unfit(self, row: int) -> UserError:
        results, remedy = self.results, "Leave it out, by seed and num_seeds."
        if not results.run.batch(results.batch[row]).finished:
            remedy = f"Run `{results.run.resume_command}` first."
        status = "diverged" if results.outcome.diverged[row] else results.status[row]
        return UserError(
            f"init={self.name}: seed {results.seed[row]} has the status {status}. {remedy}"
        )

    def _check_fit(self, config: Config, seed: int, saved: dict[str, np.ndarray]) -> list[str]:
        """Return the names of the arrays to start with."""
        before, now = self._spaces(config), Spaces.of(config)
        are_real = all(each.actions.startswith("Continuous") for each in (before, now))
        if before.actions != now.actions and not are_real:
            raise self._misfit(config, now.difference_from(before))
        with on_the_cpu():
            agent = Controllers([config.for_playing({})], [seed])
        masks = agent.reservoir.policy() if self._keeps_its_masks(config) else {}
        if problem := agent.misfit(saved, takes_masks=bool(masks)):
            raise self._misfit(config, problem)
        retyped = {
            key[4:] for key in IN_ANY_TASK if self.settings.get(key) != config.values.get(key)
        }
        scales = set() if "scaling" in retyped else agent.inputs.policy().keys() - retyped
        owners = {name: name.removeprefix("inputs.") for name in saved}
        learned = agent.learner.policy() | agent.learner.handed_on() | masks
        if any(key.startswith("env.") for key in self._changed(config)):
            learned = {
                n: each for n, each in learned.items() if n not in agent.learner.tied_to_the_task
            }
        return [n for n in saved if n in learned or owners[n] in scales or n.startswith(WRAPPER)]

    def _keeps_its_masks(self, config: Config) -> bool:
        """Say whether only the hardware has changed, and nothing that chooses the masks.

        They are then carried over, since they may have been learned, or made for the old hardware.
        """
        changed = self._changed(config)
        return all(
            config.declarations[k].in_evaluation for k in changed if k.startswith("reservoir.")
        )

    def _misfit(self, config: Config, problem: str) -> UserError:
        differing = [f"agent.learner (it was {self.settings['agent.learner']})"]
        if self.settings["agent.learner"] == config.values["agent.learner"]:
            differing = self.changes(config)[:4] or ["the task's code"]
        return UserError(f"init={self.name} does not fit: {problem}. Check {', '.join(differing)}.")

    def _changed(self, config: Config) -> list[str]:
        """Return the keys of the task and the reservoir whose values are not those of training."""
        keys = []
        for key, value in (config.values | config.spec.found).items():
            is_of_the_agent = key.startswith(("reservoir.", "env.")) and not config.why_unused(key)
            if not is_of_the_agent or key in NOT_CHANGES:
                continue
            before = self.settings.get(key, None if ".kwargs." in key else value)
            if config.declarations[key].is_file and before and value:
                before, value = digest(Path(before)), digest(Path(value))
            keys += [key] if before != value else []
        return keys

    def changes(self, config: Config) -> list[str]:
        """Return what the agents will meet that they were not trained with."""
        now, stored = config.values | config.spec.found, self.results.points[self.point].settings
        changed: dict[str, Any] = {}
        for key in self._changed(config):
            shared = next((k for k in now if is_in_a_loop(key, k) and now[k] == now[key]), key)
            changed.setdefault(shared, set()).add(str(stored.get(key)))
        if (actions := self._spaces(config).actions) != Spaces.of(config).actions:
            changed["action space"] = {actions[:120]}
        return [f"{key} (it was {' and '.join(sorted(was))})" for key, was in changed.items()]


class Sources:
    """Each folder is read once."""

    def __init__(self) -> None:
        self._runs: dict[tuple[str, bool], Results] = {}
        self._found: dict[tuple[str, bool, int], Source] = {}

    def of(self, config: Config) -> Source:
        """Return the source of a `config` that has its `init_point`."""
        return self.find(config.run, {})

    def find(self, run: RunSettings, wanted: Mapping[str, Any]) -> Source:
        """Return the point that `init_point` gives, or else the one with the `wanted` values."""
        folder, chosen = str(run.init), run.init_point
        if (key := (folder, run.init_best)) not in self._runs:
            try:
                self._runs[key] = load(folder).at_best() if run.init_best else load(folder)
            except UserError as error:
                raise UserError(f"init={error}") from None
        results = self._runs[key]
        fitting = list(range(len(results.points)))
        if chosen is not None:
            fitting = fitting[chosen : chosen + 1]
        elif len(fitting) > 1:
            for name in set(results.swept) & set(wanted):
                values = results.setting(name)
                fitting = [number for number in fitting if values[number] == wanted[name]]
        if len(fitting) != 1:
            names = [f"{n} ({each.name})" for n, each in enumerate(results.points[:POINTS_LISTED])]
            raise UserError(
                f"init={folder} has {len(results.points)} points, and these settings do not single "
                f"out one. Give init_point={', '.join(names)}"
                + (", and so on." if len(results.points) > POINTS_LISTED else ".")
            )
        if (point := (*key, fitting[0])) not in self._found:
            self._found[point] = Source(results, fitting[0])
        return self._found[point]

    def of_batch(
        self, run: RunFolder, index: int, configs: Mapping[int, Config]
    ) -> dict[str, np.ndarray]:
        """Return the arrays with which a batch's agents start, if they have any."""
        blocks, parts = run.plan.batches[index], []
        for point, seed, size in blocks if configs[blocks[0].point].run.init else ():
            parts.append(self.of(configs[point]).arrays(configs[point], range(seed, seed + size)))
        models = {name: array for part in parts for name, array in part.items()}
        # NaN marks what an agent does not take over, such as scales that were typed anew.
        return {
            name: np.concatenate(
                [
                    part[name] if name in part else np.full((block.size, *model.shape[1:]), np.nan)
                    for block, part in zip(blocks, parts, strict=True)
                ]
            )
            for name, model in models.items()
        }
