"""The one source of trained agents' arrays, for `init`, `evaluate`, `export` and `agent`.

With `RunFolder.config`, these are the whole agent: its weights, its masks, its inputs' scales and
its wrappers' statistics.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from rc_rl.controllers import Controllers
from rc_rl.errors import UserError
from rc_rl.results import checkpoint
from rc_rl.results.folder import RunFolder
from rc_rl.state import default_dtype


def trained_arrays(
    run: RunFolder, index: int, places: Sequence[int], best: bool = False
) -> dict[str, np.ndarray]:
    """Return a row for each of these `places` in a batch: as it ended, or at its checkpoint.

    With `best`, it is the policy that had the best evaluation.
    """
    batch = run.batch(index)
    if batch.finished:
        return {name: array[places] for name, array in batch.read_policy(best).items()}
    points, seeds = run.plan.agents(index)
    saved, start = checkpoint.load_all(batch, len(seeds)), batch.read_start(required=False)
    configs = {point: run.config(point).for_playing({}) for point in {points[n] for n in places}}
    rows = []
    for place in places:
        with on_the_cpu():
            agent = Controllers([configs[points[place]]], [seeds[place]])
            agent.load_policy({name: array[place, None] for name, array in start.items()})
            if (row := checkpoint.load_trained(agent, place, saved)) is None:
                raise UserError(
                    f"Seed {seeds[place]} has no checkpoint yet. Run `{run.resume_command}`."
                )
        rows.append(row | (checkpoint.load_best(place, saved) if best else {}))
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


@contextmanager
def on_the_cpu() -> Iterator[None]:
    """Build and play single agents inside this, whatever defaults the program has chosen."""
    with torch.inference_mode(), default_dtype(torch.float32), torch.device("cpu"):
        yield
