"""One agent's player, arrays, SI parameters and drive waveforms. See docs/results.md."""

import math
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rc_rl.analysis.build_sheet import Entry, build_sheet, load_masks
from rc_rl.analysis.episode import first_episode
from rc_rl.analysis.evaluate import trained_agents
from rc_rl.analysis.packing import player_source
from rc_rl.config.keys import prefixed
from rc_rl.controllers import Controllers, as_arrays
from rc_rl.envs import Continuous
from rc_rl.envs.base import WRAPPER
from rc_rl.errors import UserError
from rc_rl.files import write_arrays, write_text
from rc_rl.output import note
from rc_rl.pipeline import Config
from rc_rl.reservoirs.base import BenchSheet
from rc_rl.results import Results
from rc_rl.results.agent import as_deployed
from rc_rl.results.text import write_csv
from rc_rl.results.trained import on_the_cpu

MAX_SAMPLES = 20_000_000


def export(
    results: Results,
    row: int,
    folder: Path,
    sample_rate: float | None = None,
    powers: Mapping[str, float] | None = None,
) -> None:
    """`sample_rate` is per second, and None is one sample per node. `powers` are in watts."""
    if not 0 <= row < len(results):
        raise UserError(f"Row {row} is not in this run, whose rows are 0 to {len(results) - 1}.")
    results.check_saved(row)
    if results.outcome.diverged[row]:
        raise UserError(
            f"Seed {results.seed[row]} diverged, so its weights are useless. Choose another."
        )
    config = results.run.config(results.point[row])
    if not config.learner.component.uses_reservoir:
        raise UserError(
            "This agent has no reservoir to export. `rc_rl.load(DIR).policy(row)` has its weights."
        )
    with on_the_cpu():
        agent = Controllers([as_deployed(config)], [int(results.seed[row])])
        agent.load_policy(results.policy(np.array([row])))
    cause = _why_not_played(config)
    episode, sheets = _without_an_episode(config, agent, cause) if cause else _play(results, row)
    policy = results.policy(row)
    observed = list(config.input_names[: len(policy["scale"])])
    arrays = policy | episode | {"input_names": np.array(config.input_names)}
    tables: dict[str, dict[str, Any]] = {}
    tables["scaling"] = {"input": observed, "offset": policy["offset"], "scale": policy["scale"]}
    parameters: list[tuple[str, Any, str]] = [("seed", int(results.seed[row]), "")]
    parameters.append(("compress", int(config.values["env.compress"]), ""))
    for name, values in policy.items():
        if name.startswith(WRAPPER):
            parameters += [(f"{name}_{n}", float(v), "") for n, v in enumerate(np.ravel(values))]
    origin = np.array(config.values.get("env.action_origin") or [0])
    if isinstance(space := config.spec.action_space, Continuous):
        for end, bounds in ("low", origin + space.low), ("high", origin + space.high):
            arrays[f"action_{end}"] = bounds
            parameters += [(f"action_{end}_{a}", float(v), "") for a, v in enumerate(bounds)]
    for loop, steps in sheets.items():
        own, headings = list(steps[0].parameters), [*steps[0].input_names, "(bias)"]
        tables[f"{loop}mask"] = dict(zip(headings, steps[0].mask.T, strict=True))
        if not cause:
            rate, tables[f"{loop}waveform"] = _waveform(steps, sample_rate)
            own.append(("sample_rate", rate, "Hz"))
            arrays |= prefixed(loop, tables[f"{loop}waveform"])
        parameters += [(loop + name, value, unit) for name, value, unit in own]
    name = config.learner.component.output_name
    if f"{name}_values" in episode:
        weights, constant = np.split(policy["weights"], [config.nodes], axis=1)
        offsets = constant.sum(1)
        if origin.any():
            offsets = offsets + origin
            arrays |= {key: arrays[key] + origin for key in ("actions", f"{name}_values")}
        arrays |= {"weights": weights, f"{name}_offset": offsets}
        parameters += [(f"{name}_offset_{a}", float(q), "") for a, q in enumerate(offsets)]
        tables["weights"] = {f"action_{a}": column for a, column in enumerate(weights)}
    else:
        note("This learner has no linear outputs, so its arrays are in agent.npz alone.")
    columns = zip(*parameters, strict=True)
    tables["parameters"] = dict(zip(("name", "value", "unit"), columns, strict=True))
    if entries := build_sheet(results, row, powers or {}):
        tables["build_sheet"] = dict(zip(Entry._fields, zip(*entries, strict=True), strict=True))

    write_arrays(folder / "agent.npz", {name: value for name, value, _ in parameters} | arrays)
    for name, table in tables.items():
        write_csv(folder / f"{name}.csv", table)
    _write_player(folder / "player.py", config, agent, policy)


def _write_player(
    file: Path, config: Config, agent: Controllers, policy: Mapping[str, Any]
) -> None:
    try:
        with on_the_cpu():
            write_text(file, player_source(config, agent))
    except UserError as error:
        note(f"There is no player.py. {error}")
        return
    if any(value for key, value in config.values.items() if key.endswith("drift_rate")):
        note("player.py has the loop as it is stated, with no drift.")
    if any(name.startswith(WRAPPER) and "NormalizeReward" not in name for name in policy):
        note("player.py takes what the task's wrappers give. parameters.csv has their statistics.")


def _why_not_played(config: Config) -> str | None:
    if config.on_hardware:
        return "The bench is left off. Its recordings have what it played."
    return config.task.component.why_unplayable(config.task.settings)


def _play(results: Results, row: int) -> tuple[dict[str, np.ndarray], dict[str, list[BenchSheet]]]:
    """Arrays with a row for each action of one greedy episode, and each loop's sheet for each."""
    episode, sheets = defaultdict(list), defaultdict(list)
    with trained_agents(results, [row], {}) as population:
        learner = population.learner
        for inputs, seen in first_episode(population):
            if seen.now.last[0]:
                break
            states = seen.features[:, : population.reservoir.nodes]
            step = {
                "observations": population.inputs.visible(seen.now.observation),
                "inputs": inputs,
                "node_states": states,
                f"{learner.output_name}_values": learner.outputs(seen.features),
                "actions": population.action,
            }
            for name, values in step.items():
                if values is not None:
                    episode[name].append(values[0].numpy().copy())
            for loop, sheet in population.reservoir.bench_sheets(inputs, states).items():
                sheets[loop].append(sheet)
        if cause := population.failures()[0]:
            raise UserError(f"Seed {results.seed[row]} failed in the episode to export: {cause}.")
    return {name: np.array(values) for name, values in episode.items()}, sheets


def _without_an_episode(
    config: Config, agent: Controllers, cause: str
) -> tuple[dict[str, np.ndarray], dict[str, list[BenchSheet]]]:
    """Return the same with no steps, for an agent whose bench or task is not to be played."""
    note(f"There is no episode or waveform. {cause}")
    with on_the_cpu():
        stated = config.reservoir.component(
            [0], config.input_names, configs=[config.reservoir.settings]
        )
        load_masks(stated, as_arrays(agent.reservoir.policy()))
        loops = stated.bench_sheets(
            torch.zeros(1, stated.inputs), agent.feature_rows[:, : stated.nodes]
        )
        outputs = agent.learner.outputs(agent.feature_rows)
    episode = {"actions": agent.action[:0].numpy()}
    if outputs is not None:
        episode[f"{agent.learner.output_name}_values"] = outputs[:0].numpy()
    return episode, {loop: [sheet] for loop, sheet in loops.items()}


def _waveform(steps: list[BenchSheet], rate: float | None) -> tuple[float, dict[str, np.ndarray]]:
    """The sample rate, and u(t) of Eq. 2 with the rest and the wash-out first."""
    loop = {name: value for name, value, _ in steps[0].parameters}
    rate = 1 / loop["theta"] if rate is None else rate
    per_node = rate * loop["theta"]
    if not 1 - 1e-9 <= per_node < math.inf:
        raise UserError(
            f"--sample-rate must be at least one sample per node, {1 / loop['theta']:g}."
        )
    played = [step.levels for step in steps[:1] * loop["washout"] + steps]
    levels = np.concatenate([steps[0].idle_levels] * loop["rest_periods"] + played)
    samples = math.ceil(len(levels) * per_node - 1e-6)
    if samples > MAX_SAMPLES:
        raise UserError(
            f"The waveform would have {samples:,} samples; the limit is {MAX_SAMPLES:,}. Lower "
            "--sample-rate."
        )
    node = np.minimum(np.arange(samples) / per_node + 1e-7, len(levels) - 1).astype(int)
    return rate, {"time": np.arange(samples) / rate, "u": levels[node]}
