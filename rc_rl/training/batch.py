"""Train one batch of a run, from its start or its checkpoint, and record it."""

import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

import torch

from rc_rl.agents import LEARNERS
from rc_rl.config import Config, assign
from rc_rl.envs import describe, environment_class
from rc_rl.errors import UserError
from rc_rl.results.folder import RunFolder
from rc_rl.training import machine
from rc_rl.training.population import Population, bytes_per_agent
from rc_rl.training.progress import Progress
from rc_rl.training.recorder import Recorder
from rc_rl.training.selfcheck import ProvingLauncher, check_replay
from rc_rl.training.signals import StopRequest
from rc_rl.training.stepper import chunks, computing_on

BOARD_SECONDS = 3
BOARD_SHARE, CHECKPOINT_SHARE = 0.03, 0.1  # the most of the time that each may take


def train_batch(run: RunFolder, index: int, changes: Mapping[str, Any], stop: StopRequest) -> None:
    """`changes` holds settings of this sitting alone, such as the device."""
    points, seeds = run.plan.agents(index)
    configs = {point: assign(run.config(point), changes) for point in set(points)}
    first, folder = configs[points[0]], run.batch(index)
    device = machine.usable_device(first.device, first.backend)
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
        population = checked_population([configs[point] for point in points], seeds, device)
        with closing(population.env):
            recorder = Recorder(run, index, population)
            folder.note_environment(environment)
            _train(population, recorder, label, first.checkpoint_seconds, stop)
            recorder.finish()


def checked_population(
    configs: Sequence[Config], seeds: Sequence[int], device: torch.device
) -> Population:
    """A population whose replayed step has passed its check, and whose kernels must."""
    first, launcher = configs[0], ProvingLauncher(configs[0].backend)

    def build(agents: int) -> Population:
        with device:
            population = Population(configs[:agents], seeds[:agents])
        population.use(launcher)
        return population

    if environment_class(first.env).on_device and first.backend != "reference":
        check_replay(build)
    return build(len(seeds))


def workspace_bytes(config: Config, device: torch.device) -> int:
    return LEARNERS[config.agent.learner].workspace_bytes(config, describe(config.env), device)


def _check_memory(configs: list[Config], agents: int, device: torch.device) -> None:
    needed = agents * max(map(bytes_per_agent, configs)) + workspace_bytes(configs[0], device)
    if needed > (free := machine.free_memory(device)):
        raise UserError(
            f"This batch needs {needed / 1e9:.1f} GB, and device={device} has {free / 1e9:.1f} GB "
            "free. Resume where there is more, or train anew with a smaller memory_gb."
        )


def _train(
    population: Population, recorder: Recorder, label: str, interval: float, stop: StopRequest
) -> None:
    finished = population.record.episode
    total = population.episodes * len(finished)
    next_board, next_checkpoint = 0.0, time.monotonic() + interval
    with closing(Progress(label, int(finished.sum()), total)) as progress:
        for _ in chunks(population):
            progress.update(int(finished.sum()), recorder.measure_speed())
            if (now := time.monotonic()) >= next_checkpoint or stop.signal_number:
                recorder.save_checkpoint()
                stop.check()
                next_checkpoint = _next_time(now, interval, CHECKPOINT_SHARE) if interval else 0
            if (now := time.monotonic()) >= next_board:
                recorder.update_boards()
                next_board = _next_time(now, BOARD_SECONDS, BOARD_SHARE)


def _next_time(began: float, interval: float, share: float) -> float:
    """When to repeat a chore that has just ended, so that it takes at most `share` of the time."""
    now = time.monotonic()
    return max(now + interval, began + (now - began) / share)
