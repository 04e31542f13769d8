"""Greedy play for a score, on episodes of the agents' own: after training, and during it.

The returns of training would not do. They come from earlier policies, which also explored.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack

import numpy as np

from rc_rl.config.keys import prefixed, under
from rc_rl.controllers import as_arrays
from rc_rl.kernels.random.reference import copy_seeds
from rc_rl.pipeline import Config
from rc_rl.training.population import Population

SHARE_OF_TRAINING, LEAST_STEPS, MOST_STEPS = 0.1, 500, 25_000
FINAL_SEEDS = 2**62 + 2**59  # added to a seed, this gives episodes that no training has met
DRIFT = "drift."


def final_steps(config: Config, trainees: Population, taken: np.ndarray) -> np.ndarray:
    """Return each agent's budget for its final play, after `taken` steps; 0 if it has none."""
    steps = config.run.final_steps
    if not trainees.learning or (steps is None and config.on_hardware):
        steps = 0  # its episodes were greedy already, or a bench's time is dear
    usual = (SHARE_OF_TRAINING * taken).clip(LEAST_STEPS, MOST_STEPS).astype(int)
    return (usual if steps is None else steps) * trainees.record.is_sound()


def snapshot(trainees: Population) -> dict[str, np.ndarray]:
    """Return the agents' trained arrays, and how far their loops have drifted."""
    return trainees.trained() | prefixed(DRIFT, as_arrays(trainees.reservoir.drifted()))


def without_drift(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: values for name, values in arrays.items() if not name.startswith(DRIFT)}


def greedy_players(
    configs: Sequence[Config],
    seeds: Sequence[int],
    task_seeds: Sequence[int],
    trainees: Population,
    arrays: Mapping[str, np.ndarray],
    steps: Sequence[int] = (),
    keeps_an_episode: bool = False,
) -> Population:
    """Return the agents of a `snapshot` in new copies of their task, on the loops as they were.

    The `trainees` do not change, so a checkpoint of them stays valid.
    """
    playing = {config: config.as_stated().without_learning() for config in set(configs)}
    configs, copies = [playing[config] for config in configs], configs[0].copies
    settings = [config.task.settings for config in configs for _ in range(copies)]
    rows = copy_seeds(task_seeds, copies)
    with trainees.action.device, ExitStack() as unless_built:
        task = configs[0].task.component(settings, rows)
        unless_built.callback(task.close)
        players = Population(configs, seeds, task, False, steps, keeps_an_episode)
        players.use_launcher(trainees.launch)
        players.load_trained(arrays)
        players.reservoir.hold_drift(under(DRIFT, arrays))
        unless_built.pop_all()
    return players
