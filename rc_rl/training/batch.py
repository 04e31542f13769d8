"""Train one batch of a run, from its start or its checkpoint, and record it."""

import sys
import time
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import torch

from rc_rl.agents import LEARNERS
from rc_rl.config import Config, assign
from rc_rl.envs import describe
from rc_rl.errors import UserError
from rc_rl.results.folder import RunFolder
from rc_rl.training import machine
from rc_rl.training.population import Population, bytes_per_agent
from rc_rl.training.progress import Progress
from rc_rl.training.recorder import Recorder
from rc_rl.training.signals import StopRequest
from rc_rl.training.stepper import chunks, computing_on

BOARD_SECONDS = 3
OVERHEAD = 0.03  # the most of the time that live curves may take


def train_batch(run: RunFolder, index: int, changes: Mapping[str, Any], stop: StopRequest) -> None:
    """`changes` holds settings of this sitting alone, such as the device."""
    points, seeds = run.plan.agents(index)
    configs = {point: assign(run.config(point), changes) for point in set(points)}
    first, folder = configs[points[0]], run.batch(index)
    device = machine.resolve_device(first.device)
    environment = machine.provenance(device, first.backend)
    _check_memory(list(configs.values()), len(seeds), device)
    label = f"batch {index + 1}/{len(run.plan.batches)}"
    print(
        f"{label}: {len(seeds):,} × {first.env.id}, {first.agent.learner}, device {device.type} "
        f"({environment['hardware']}), backend {environment['backend']}",
        file=sys.stderr,
        flush=True,
    )
    with computing_on(device, len(seeds)):
        with device:
            population = Population([configs[point] for point in points], seeds)
        with closing(population.env):
            recorder = Recorder(run, index, population)
            folder.note_environment(environment)
            _train(population, recorder, label, first.checkpoint_seconds, stop)
            recorder.finish()


def workspace_bytes(config: Config) -> int:
    return LEARNERS[config.agent.learner].workspace_bytes(config, describe(config.env))


def _check_memory(configs: list[Config], agents: int, device: torch.device) -> None:
    needed = agents * max(map(bytes_per_agent, configs)) + workspace_bytes(configs[0])
    if needed > (free := machine.free_memory(device)):
        raise UserError(
            f"This batch needs {needed / 1e9:.1f} GB, and device={device} has {free / 1e9:.1f} GB "
            "free. Resume where there is more, or train anew with a smaller memory_gb."
        )


def _train(
    population: Population, recorder: Recorder, label: str, interval: float, stop: StopRequest
) -> None:
    total = population.episodes * len(population.episode)
    next_board = 0.0
    with closing(Progress(label, int(population.episode.sum()), total)) as progress:
        saved = time.monotonic()
        for _ in chunks(population):
            progress.update(int(population.episode.sum()), recorder.measure_speed())
            if stop.signal_number or time.monotonic() - saved > interval:
                recorder.save_checkpoint()
                stop.check()
                saved = time.monotonic()
            if (now := time.monotonic()) > next_board:
                recorder.update_boards()
                next_board = now + max(BOARD_SECONDS, (time.monotonic() - now) / OVERHEAD)
