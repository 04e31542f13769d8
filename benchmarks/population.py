"""The speed and memory of any preset's training. It wants a new process."""

import time
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any

import psutil
import torch

from benchmarks.timing import on_every_core, peak_bytes
from rc_rl.pipeline import Config
from rc_rl.sweep.compose import Composer
from rc_rl.sweep.overrides import Word, read_word
from rc_rl.training.machine import resolve_device
from rc_rl.training.population import Population
from rc_rl.training.stepper import chunks, computing_on


def measure(
    experiment: str, seeds: list[int], changes: dict[str, Any], warm_up: int, timed: int
) -> dict[str, float]:
    """Time `timed` chunks, after `warm_up`. The slowest process sets the time."""
    config = Composer().job([read_word(f"experiment={experiment}"), Word("", changes)]).point
    device = resolve_device(config.run.device)
    parts = on_every_core(partial(_measure_share, config, device, warm_up, timed), seeds, device)
    steps, seconds, memory = zip(*parts, strict=True)
    return {"rate": sum(steps) / max(seconds), "bytes_per_agent": sum(memory) / len(seeds)}


def _measure_share(
    config: Config, device: torch.device, warm_up: int, timed: int, seeds: list[int]
) -> tuple[int, float, int]:
    def build(own: list[int]) -> closing[Population]:
        with device:
            return closing(Population([config] * len(own), own))

    with computing_on(device):
        with build([0]) as one:
            list(islice(chunks(one), 5))  # compiling is not the population's time or memory
        before = 0 if device.type == "cuda" else psutil.Process().memory_info().rss
        with build(seeds) as population:
            running = chunks(population)
            list(islice(running, warm_up))
            steps, began = int(population.record.steps.sum()), time.perf_counter()
            list(islice(running, timed))
            steps = int(population.record.steps.sum()) - steps
            seconds = time.perf_counter() - began
            assert torch.all(population.record.active), "an agent finished while being timed"
    return steps, seconds, peak_bytes(device) - before
