"""One greedy episode of one trained agent, step by step: for films, paths and waveforms."""

from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from rc_rl.agents import Experience
from rc_rl.analysis.evaluate import trained_agents
from rc_rl.errors import one_line
from rc_rl.files import atomic
from rc_rl.results import Results
from rc_rl.training.population import Population

MAX_FRAMES = 500
MAX_WIDTH = 400


def first_episode(population: Population) -> Iterator[tuple[Tensor, Experience]]:
    """The first agent's inputs and experience at each step, with its last. It has just acted."""
    while True:
        for draws in zip(*population.next_draws(), strict=True):
            inputs, seen = population.step(*draws)
            yield inputs, seen
            if seen.now.last[0] or not population.record.active[0]:
                return


def greedy_actions(results: Results, row: int, changes: Mapping[str, Any]) -> list[Any]:
    """Those of the first episode that `evaluate` plays with this agent."""
    with trained_agents(results, [row], changes) as population:
        return [population.action[0].tolist() for _ in first_episode(population)][:-1]


def save_film(results: Results, row: int, changes: Mapping[str, Any], path: Path) -> str | None:
    """Write that episode as a GIF. Returns why there is none, if there is none."""
    if results.run.config(results.point[row]).on_hardware:
        return "it would play the bench again"
    frames: list[Image.Image] = []
    try:
        with trained_agents(results, [row], changes, render=True) as population:
            for _ in islice(first_episode(population), MAX_FRAMES):
                if (picture := population.task.picture()) is None:
                    return "the task draws no pictures"
                frames.append(Image.fromarray(np.asarray(picture[0])))
                frames[-1].thumbnail((MAX_WIDTH, MAX_WIDTH))
                milliseconds = max(1000 / picture[1], 20)  # browsers slow shorter frames down
    except Exception as error:  # the figures stand, whatever the task's drawing does
        cause = error.__cause__ or error
        if isinstance(cause, TypeError) and "render_mode" in str(cause):
            return "the task takes no render_mode"
        return f"drawing the task raised {one_line(cause)}"
    with atomic(path) as file:
        first, *rest = frames
        first.save(file, "GIF", save_all=True, append_images=rest, duration=milliseconds, loop=0)
    return None
