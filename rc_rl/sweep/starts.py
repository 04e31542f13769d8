"""`init=DIR`: the trained agents from which a new run's agents start, matched by seed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from rc_rl.agents import learner_part
from rc_rl.config.keys import prefixed
from rc_rl.controllers import Controllers
from rc_rl.errors import UserError
from rc_rl.pipeline import Config
from rc_rl.results import Results, RunFolder, load
from rc_rl.results.table import HEALTHY
from rc_rl.state import default_dtype

POINTS_LISTED = 6


class Sources:
    """Each folder is read once."""

    def __init__(self) -> None:
        self._runs: dict[str, Results] = {}
        self._policies: dict[tuple[str, int], dict[str, np.ndarray]] = {}

    def carried(self, config: Config) -> dict[str, Any]:
        """The settings that go with the trained weights: their scaling and their exploration."""
        results, point = self._find(config)
        rows, before = results.rows[point], results.points[point].settings
        if not len(rows := rows[np.isin(results.status[rows], HEALTHY)]):
            raise _unfit(config, results, results.rows[point][0])
        learner = learner_part(before)
        left = learner.component.left_off(learner.settings, float(results.played[rows].mean()))
        values = prefixed("agent.", left)
        if not before.get("learning", True):
            values = {key: before[key] for key in values}

        policy = self._policy(config, results, rows[0])
        hidden = config.values.get("env.hide", ())
        seen = np.array([name not in hidden for name in config.spec.names])
        if "scale" in policy and len(policy["scale"]) == seen.sum():
            offset, scale = np.zeros(len(seen)), np.ones(len(seen))
            offset[seen], scale[seen] = policy["offset"], policy["scale"]
            values |= {"env.offset": offset.tolist(), "env.scale": scale.tolist()}
        return {key: value for key, value in values.items() if key in config.values}

    def weights(self, config: Config, seeds: Sequence[int]) -> dict[str, np.ndarray]:
        """The learner's trained arrays, a row for each seed; or a UserError if they do not fit."""
        results, point = self._find(config)
        own = dict(zip(results.seed[results.rows[point]], results.rows[point], strict=True))
        for seed in seeds:
            if seed not in own:
                raise UserError(
                    f"init={config.run.init} has no agent with seed {seed}; its seeds run from "
                    f"{min(own)} to {max(own)}. Set seed and num_seeds to match."
                )
            if results.status[own[seed]] not in HEALTHY:
                raise _unfit(config, results, own[seed])
        policies = [self._policy(config, results, own[seed]) for seed in seeds]
        names = self._check_fit(config, seeds[0], policies[0])
        return {name: np.stack([each[name] for each in policies]) for name in names}

    def changes(self, config: Config) -> list[str]:
        """What the agents will meet that they were not trained with."""
        results, point = self._find(config)
        carried = self.carried(config)
        return [
            f"{key} (it was {value})"
            for key, value in results.points[point].used.items()
            if key.startswith(("reservoir.", "env.")) and not key.endswith(("file", "processes"))
            if key not in carried and not config.why_unused(key) and config.values[key] != value
        ]

    def _find(self, config: Config) -> tuple[Results, int]:
        folder, chosen = str(config.run.init), config.run.init_point
        if folder not in self._runs:
            try:
                self._runs[folder] = load(folder)
            except UserError as error:
                raise UserError(f"init={error}") from None
        results = self._runs[folder]
        fitting = list(range(len(results.points)))
        if chosen is not None:
            fitting = [number for number in fitting if number == chosen]
        elif len(fitting) > 1:
            for key in set(results.swept) & set(config.values):
                values = results.setting(key)
                fitting = [number for number in fitting if values[number] == config.values[key]]
        if len(fitting) != 1:
            names = [f"{n} ({each.name})" for n, each in enumerate(results.points[:POINTS_LISTED])]
            raise UserError(
                f"init={folder} has {len(results.points)} points, and these settings do not single "
                f"out one. Give init_point={', '.join(names)}"
                + (", and so on." if len(results.points) > POINTS_LISTED else ".")
            )
        return results, fitting[0]

    def _policy(self, config: Config, results: Results, row: int) -> dict[str, np.ndarray]:
        key = str(config.run.init), int(results.batch[row])
        if key not in self._policies:
            self._policies[key] = results.run.batch(key[1]).read_policy()
        return {name: each[results.place[row]] for name, each in self._policies[key].items()}

    def _check_fit(self, config: Config, seed: int, saved: dict[str, np.ndarray]) -> list[str]:
        """Returns the names of the learner's arrays."""
        with torch.device("cpu"), default_dtype(torch.float32):
            agent = Controllers([config.for_playing({})], [seed])
        learned, fixed = agent.learner.policy(), agent.reservoir.policy()
        for name, tensor in (learned | fixed).items():
            found, wanted = saved.get(name), tensor[0].numpy()
            if found is None or found.shape != wanted.shape:
                held = "none" if found is None else f"the shape {found.shape}"
                problem = (
                    f"this agent needs `{name}` of the shape {wanted.shape}, and it has {held}"
                )
            elif name in fixed and not np.allclose(found, wanted, atol=1e-6):
                problem = f"its weights were trained with another `{name}`"
            else:
                continue
            results, point = self._find(config)
            before = results.points[point].settings
            differing = [f"agent.learner (it was {before['agent.learner']})"]
            if before["agent.learner"] == config.values["agent.learner"]:
                differing = self.changes(config)[:4] or ["the mask's file"]
            raise UserError(
                f"init={config.run.init} does not fit: {problem}. Check {', '.join(differing)}."
            )
        return list(learned)


def _unfit(config: Config, results: Results, row: int) -> UserError:
    remedy = "Leave it out, by seed and num_seeds."
    if not results.run.batch(results.batch[row]).finished:
        remedy = f"Run `rc-rl resume {config.run.init}` first."
    return UserError(
        f"init={config.run.init}: seed {results.seed[row]} has the status {results.status[row]}. "
        + remedy
    )


def of_batch(
    sources: Sources, run: RunFolder, index: int, configs: Mapping[int, Config]
) -> dict[str, np.ndarray] | None:
    """The arrays with which a batch's learners start, if they do not start from nothing."""
    blocks = run.plan.batches[index]
    if not configs[blocks[0].point].run.init:
        return None
    parts = [
        sources.weights(configs[block.point], range(block.seed, block.seed + block.size))
        for block in blocks
    ]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
