"""Greedy roll-outs of a run's trained agents, in the task's own environment."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rc_rl.catalogue import shipped_keys
from rc_rl.config.keys import own_name, unknown_key
from rc_rl.controllers import Controllers
from rc_rl.errors import UserError
from rc_rl.output import note
from rc_rl.pipeline import Config
from rc_rl.processes import in_processes
from rc_rl.results import Results
from rc_rl.results.table import COMPLETE
from rc_rl.results.trained import on_the_cpu
from rc_rl.training import machine
from rc_rl.training.population import Population, usable_cores
from rc_rl.training.stepper import chunks, computing_on

EPISODES = 100
AT_ONCE = 512  # agents, each with a Python environment
EVALUATION_SEEDS = 2**62 + 2**61  # added to a seed, this gives episodes that no training has met


@dataclass
class Evaluation:
    results: Results
    changes: Mapping[str, Any]
    rows: np.ndarray  # the agents that played every episode
    returns: np.ndarray  # [len(rows), episodes]
    lengths: np.ndarray
    random_return: np.ndarray  # [len(rows)]: as in training, and NaN if the task has been changed
    failures: np.ndarray  # [len(results)]: why an agent failed here, or an empty text

    @property
    def best_row(self) -> int:
        return int(self.rows[self.returns.mean(1).argmax()])


def evaluate(results: Results, changes: Mapping[str, Any]) -> Evaluation:
    """Play `episodes` (100) fresh episodes with each finished agent, on the CPU."""
    (play,) = evaluate_each(results, [changes])
    return play


def evaluate_each(results: Results, choices: Sequence[Mapping[str, Any]]) -> list[Evaluation]:
    """The same for each choice of changes. All are checked before any is played."""
    if not len(rows := playable_rows(results)):
        results.check_saved(0)
    choices, points = [{"episodes": EPISODES, **c} for c in choices], np.unique(results.point[rows])
    trained = [results.run.config(point) for point in points]
    _check_may_differ(trained, choices[0])
    checked = [_checked(results, rows, changes) for changes in choices]
    refusals = [each for each in checked if isinstance(each, UserError)]
    if len(refusals) == len(choices):
        raise refusals[0]
    listed = [key for key in choices[0] if any(c[key] != choices[0][key] for c in choices)]
    for changes, refusal in zip(choices, checked, strict=True):
        if isinstance(refusal, UserError):
            note(f"{' '.join(f'{key}={changes[key]}' for key in listed)} is left out: {refusal}")
    configs = [each for each in checked if isinstance(each, list)]
    choices = [c for c, each in zip(choices, checked, strict=True) if isinstance(each, list)]
    for key in choices[0]:
        reasons = [_why_unused(key, played) for played in zip(*configs, strict=True)]
        if all(reasons):
            raise UserError(f"{key} has no effect on this run: {reasons[0]}.")
        if spared := [
            results.points[p].name for p, why in zip(points, reasons, strict=True) if why
        ]:
            note(f"{key} has no effect on {len(spared)} of the points, such as {spared[0]}.")

    tasks = [_task_of(each) for each in trained]
    plays = [
        _play(results, rows, changes, same_task=list(map(_task_of, own)) == tasks)
        for changes, own in zip(choices, configs, strict=True)
    ]
    if not any(len(play.rows) for play in plays):
        seed, cause = results.seed[rows[0]], plays[0].failures[rows[0]]
        raise UserError(f"Every agent failed. Seed {seed}: {cause}.")
    return plays


def playable_rows(results: Results) -> np.ndarray:
    """Return each point's agents that have finished; or if none has, those with a checkpoint."""
    complete = np.isin(results.status, COMPLETE)
    return np.flatnonzero(
        complete | results.is_saved & ~np.isin(results.point, results.point[complete])
    )


def _checked(
    results: Results, rows: np.ndarray, changes: Mapping[str, Any]
) -> list[Config] | UserError:
    """Return the config of each point, or why the agents cannot play with these `changes`."""
    configs = []
    try:
        for row in rows[np.unique(results.point[rows], return_index=True)[1]]:
            configs.append(_config(results, results.point[row], changes))
            configs[-1].check_playable()
            if "reservoir.kind" in changes:
                with on_the_cpu():
                    agent = Controllers(configs[-1:], [int(results.seed[row])])
                if problem := agent.misfit(results.policy(np.array([row])), takes_masks=True):
                    raise UserError(f"That reservoir.kind does not fit: {problem}.")
    except UserError as error:
        return error
    return configs


def _task_of(config: Config) -> object:
    return replace(config.task.settings, processes=None, solved_return=None)


def _play(
    results: Results, rows: np.ndarray, changes: Mapping[str, Any], same_task: bool
) -> Evaluation:
    returns, lengths = np.zeros((2, len(results), int(changes["episodes"])), np.float32)
    failures = np.full(len(results), "", object)
    for batch in np.unique(results.batch[rows]):
        members = rows[results.batch[rows] == batch]
        config = _config(results, results.point[members[0]], changes)
        task = config.task.component.evaluated_as(config.task.settings)
        cores = usable_cores(replace(config, task=task), machine.cores())
        print(
            f"{len(members)} agents play {task.component.maker} {task.settings.id}, device cpu, "
            "backend numba",
            file=sys.stderr,
        )
        shares = np.array_split(members, min(cores, len(members)))
        play = partial(_scores, results, changes, cores // len(shares))
        for share, scores in zip(shares, in_processes(play, shares), strict=True):
            returns[share], lengths[share], failures[share] = scores
    sound = rows[failures[rows] == ""]
    chance = np.where(same_task, results.random_return[sound], np.nan)
    return Evaluation(results, changes, sound, returns[sound], lengths[sound], chance, failures)


def _scores(results: Results, changes: Mapping[str, Any], cores: int, rows: np.ndarray) -> Any:
    """Return each row's returns, lengths and failure."""
    parts = []
    at_once = 1 if _config(results, results.point[rows[0]], changes).on_hardware else AT_ONCE
    for some in np.array_split(rows, -(-len(rows) // at_once)):
        with trained_agents(results, some, changes) as population:
            population.task.use_cores(cores)
            for _ in chunks(population):
                pass
            episodes, failures = population.record.episodes(), population.failures()
            parts.append([episodes["returns"], episodes["lengths"], np.array(failures, object)])
    return list(map(np.concatenate, zip(*parts, strict=True)))


def _check_may_differ(configs: Sequence[Config], changes: Mapping[str, Any]) -> None:
    """The hardware and the task's length may differ from training, but not the readout's shape."""
    declared = {key: each for config in configs for key, each in config.declarations.items()}
    allowed = [key for key, each in declared.items() if each.in_evaluation]
    names = dict.fromkeys(map(own_name, allowed))
    listing = ", ".join(names)
    reached = [each for typed in changes for config in configs for each in config.reached_by(typed)]
    for key in dict.fromkeys(reached):
        if key not in declared and key not in shipped_keys() and "_kwargs." not in key:
            raise unknown_key(key, declared)
        if key in declared and key not in allowed:
            raise UserError(f"{key} cannot differ from training. These can: {listing}.")


def _why_unused(key: str, configs: Sequence[Config]) -> str | None:
    reasons = [config.why_unused(each) for config in configs for each in config.reached_by(key)]
    return reasons[0] if all(reasons) else None


def _config(results: Results, point: int, changes: Mapping[str, Any]) -> Config:
    no_file = {"env.layout_file": None} if "env.layout" in changes else {}  # which would outrank it
    return results.run.config(point).for_playing(no_file | {**changes})


@contextmanager
def trained_agents(
    results: Results,
    rows: Sequence[int] | np.ndarray,
    changes: Mapping[str, Any],
    render: bool = False,
) -> Iterator[Population]:
    """Some `rows` of one batch as a greedy population, with its reservoirs at rest."""
    rows = np.asarray(rows)
    by_point = {point: _config(results, point, changes) for point in set(results.point[rows])}
    configs, seeds = [by_point[point] for point in results.point[rows]], results.seed[rows]
    with computing_on():
        tasks = [config.task.component.evaluated_as(config.task.settings) for config in configs]
        make = tasks[0].component.with_pictures if render else tasks[0].component
        task = make([each.settings for each in tasks], (seeds + EVALUATION_SEEDS).tolist())
        with closing(task):
            population = Population(configs, seeds.tolist(), task, learning=False)
            population.load_trained(results.policy(rows))
            population.reservoir.record_into(results.run.recordings("evaluation"))
            with closing(population.reservoir):
                yield population
