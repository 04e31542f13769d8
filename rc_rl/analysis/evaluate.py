"""Greedy roll-outs of a run's trained agents in Gymnasium's own environment."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rc_rl.analysis.overview import MAX_ROWS, text_table
from rc_rl.analysis.statistics import iqm_estimate
from rc_rl.config import Config, assign
from rc_rl.envs import Environment, GymnasiumTask, environment_class
from rc_rl.envs.spaces import is_registered
from rc_rl.errors import UserError
from rc_rl.results import Results
from rc_rl.results.summary import identity_columns, write_csv
from rc_rl.training.population import Population, bytes_per_agent
from rc_rl.training.stepper import chunks, computing_on

# What may differ from training: the hardware and the task's length, but not the readout's shape.
CHANGEABLE = (
    *(f"reservoir.{name}" for name in ("theta", "tau_low", "tau_high", "delay_nodes", "substeps")),
    *(f"reservoir.{name}" for name in ("beta", "kappa", "phi", "mu", "bias", "reset", "washout")),
    *(f"reservoir.{name}" for name in ("noise", "detection_noise")),
    *(f"reservoir.{name}" for name in ("dac_bits", "dac_range", "adc_bits", "adc_range")),
    *(f"env.{name}" for name in ("max_steps", "layout", "layout_file", "schedule")),
    "episodes",
)
EPISODES = 100
AT_ONCE = 512  # agents, each with a Python environment
EVALUATION_SEEDS = 2**62 + 2**61  # added to a seed, this gives streams that no training has used


@dataclass
class Evaluation:
    results: Results
    rows: np.ndarray  # the agents that had finished training
    returns: np.ndarray  # [len(rows), episodes]
    lengths: np.ndarray

    @property
    def best_row(self) -> int:
        return int(self.rows[self.returns.mean(1).argmax()])

    def table(self) -> str:
        lines, points = [], self.results.point[self.rows]
        for point in np.unique(points)[:MAX_ROWS]:
            means, lengths = (
                each[points == point].mean(1) for each in (self.returns, self.lengths)
            )
            name, digits = self.results.points[point].name, 1 if abs(means).max() > 10 else 2
            cells = (
                iqm_estimate(means).text(digits),
                f"{means.min():.{digits}f}",
                f"{lengths.mean():.1f}",
            )
            lines.append([name, str(len(means)), *cells])
        headings = ["point", "agents", "mean return, IQM [95%]", "worst agent", "mean steps"]
        return text_table(headings, lines)

    def write_csv(self, path: Path) -> None:
        columns = {key: values[self.rows] for key, values in identity_columns(self.results).items()}
        columns |= {
            "mean_return": self.returns.mean(1, dtype=float),
            "min_return": self.returns.min(1),
            "max_return": self.returns.max(1),
            "mean_length": self.lengths.mean(1),
            "status": self.results.status[self.rows],
        }
        write_csv(path, columns)


def evaluate(results: Results, changes: Mapping[str, Any]) -> Evaluation:
    """Play `episodes` (100) fresh episodes with each finished agent, on the CPU."""
    if others := [key for key in changes if key not in CHANGEABLE]:
        assign(Config(), changes)  # a misspelt key gets its own message
        raise UserError(
            f"{others[0]} cannot differ from training. These can: {', '.join(CHANGEABLE)}."
        )
    changes = {"episodes": EPISODES, **changes}
    rows = np.flatnonzero(~np.isin(results.batch, results.run.unfinished()))
    if not len(rows):
        raise UserError(f"No agent has finished training. Run `rc-rl resume {results.folder}`.")
    configs = [_config(results, point, changes) for point in np.unique(results.point[rows])]
    for key in changes:
        if all(needs := [config.unmet_need(key) for config in configs]):
            raise UserError(f"{key} has no effect on this run: it needs {needs[0]}.")

    returns, lengths = np.zeros((2, len(results), configs[0].episodes), np.float32)
    for batch in np.unique(results.batch[rows]):
        members = np.flatnonzero(results.batch == batch)
        for some in np.array_split(members, -(-len(members) // AT_ONCE)):
            with trained_agents(results, some, changes) as population:
                where = (
                    "Gymnasium's" if isinstance(population.env, GymnasiumTask) else "the batched"
                )
                task = results.points[results.point[some[0]]].config.env.id
                print(
                    f"{len(some)} agents play {where} {task}, device cpu, backend numba",
                    file=sys.stderr,
                )
                for _ in chunks(population):
                    pass
                returns[some], lengths[some] = population.record.returns, population.record.lengths
    return Evaluation(results, rows, returns[rows], lengths[rows])


def _config(results: Results, point: int, changes: Mapping[str, Any]) -> Config:
    fixed = {"device": "cpu", "backend": "auto", "agent.memory_size": 2}
    file = {"env.layout_file": None} if "env.layout" in changes else {}
    config = assign(results.run.config(point), {**fixed, **file, **changes})
    bytes_per_agent(config)  # which also checks that the settings fit together
    return config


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
    configs = [by_point[point] for point in results.point[rows]]
    seeds = (results.seed[rows] + EVALUATION_SEEDS).tolist()
    settings = [config.env for config in configs]
    with computing_on(torch.device("cpu"), len(rows)):
        if is_registered(settings[0]):
            env: Environment = GymnasiumTask(settings, seeds, "rgb_array" if render else None)
        else:  # a user's batched task need have no twin in Gymnasium
            env = environment_class(settings[0])(settings, seeds)
        with closing(env):
            population = Population(configs, seeds, env, greedy=True)
            saved = results.policy(rows)
            for name, buffer in population.agent.policy().items():
                buffer.copy_(torch.from_numpy(saved[name]))
            yield population
