"""The speed and memory of any preset's training. It wants a new process."""

import time
from contextlib import closing
from itertools import islice
from typing import Any

import psutil
import torch

from benchmarks.timing import peak_bytes
from rc_rl.sweep.compose import Composer
from rc_rl.sweep.overrides import Word, read_word
from rc_rl.training.batch import checked_population
from rc_rl.training.machine import resolve_device
from rc_rl.training.stepper import chunks, computing_on


def measure(
    experiment: str, seeds: list[int], changes: dict[str, Any], warm_up: int, timed: int
) -> dict[str, float]:
    """Over `timed` chunks, after `warm_up`."""
    config = Composer().job([read_word(f"experiment={experiment}"), Word("", changes)]).point
    device = resolve_device(config.run.device)
    with computing_on(device, len(seeds)):
        with closing(checked_population([config], [0], device)) as one:
            list(islice(chunks(one), 5))  # compiling is not the population's time or memory
        before = 0 if device.type == "cuda" else psutil.Process().memory_info().rss
        with closing(checked_population([config] * len(seeds), seeds, device)) as population:
            population.use_cores()
            running = chunks(population)
            list(islice(running, warm_up))
            steps, began = int(population.record.steps.sum()), time.perf_counter()
            list(islice(running, timed))
            steps = int(population.record.steps.sum()) - steps
            seconds = time.perf_counter() - began
            assert torch.all(population.record.active), "an agent finished while being timed"
    return {"rate": steps / seconds, "bytes_per_agent": (peak_bytes(device) - before) / len(seeds)}
