"""After training, the agents play greedily for their score, on episodes of their own.

The returns of training would not do. They come from earlier policies, which also explored.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack

import numpy as np

from rc_rl.kernels.random.reference import copy_seeds
from rc_rl.pipeline import Config
from rc_rl.training.population import Population

SHARE_OF_TRAINING, LEAST_STEPS, MOST_STEPS = 0.1, 500, 25_000
FINAL_SEEDS = 2**62 + 2**59  # added to a seed, this gives episodes that no training has met


def final_steps(config: Config, trainees: Population) -> list[int]:
    """Return each agent's budget for its final play; 0 if it has none."""
    record, steps = trainees.record, config.run.final_steps
    if not trainees.learning or (steps is None and config.on_hardware):
        steps = 0  # its episodes were greedy already, or a bench's time is dear
    taken = record.by_agent(record.steps).sum(1).cpu().numpy()
    taken = np.minimum(taken, config.run.steps or taken)
    usual = (SHARE_OF_TRAINING * taken).clip(LEAST_STEPS, MOST_STEPS).astype(int)
    sound = record.by_agent(record.fault == 0).all(1).cpu().numpy()
    return ((usual if steps is None else steps) * sound).tolist()


def final_players(
    configs: Sequence[Config],
    seeds: Sequence[int],
    trainees: Population,
    trained: Mapping[str, np.ndarray],
    steps: Sequence[int],
) -> Population:
    """Return the `trained` agents in new copies of their task, on the loops as training left them.

    The `trainees` do not change, so a checkpoint of them stays valid.
    """
    playing = {config: config.as_stated().without_learning() for config in set(configs)}
    configs, copies = [playing[config] for config in configs], trainees.copies
    settings = [config.task.settings for config in configs for _ in range(copies)]
    task_seeds = copy_seeds([seed + FINAL_SEEDS for seed in seeds], copies)
    with trainees.action.device, ExitStack() as unless_built:
        task = configs[0].task.component(settings, task_seeds)
        unless_built.callback(task.close)
        players = Population(configs, seeds, task, learning=False, steps=steps)
        players.use_launcher(trainees.launch)
        players.load_trained(trained)
        players.reservoir.hold_drift_of(trainees.reservoir)
        unless_built.pop_all()
    return players
