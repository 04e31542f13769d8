"""Train one batch of a run, from its start or its checkpoint, and record it."""

import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import torch

from rc_rl.envs.random_play import random_play
from rc_rl.envs.stand_in import stand_in
from rc_rl.errors import HardwareError, Interrupted, UserError
from rc_rl.kernels.random.reference import copy_seeds
from rc_rl.pipeline import Config
from rc_rl.results.folder import RunFolder
from rc_rl.training import machine
from rc_rl.training.audit import audit
from rc_rl.training.population import Population, bytes_per_agent, is_replayable
from rc_rl.training.progress import Progress
from rc_rl.training.recorder import Recorder
from rc_rl.training.selfcheck import ProvingLauncher, check_replay
from rc_rl.training.signals import StopRequest
from rc_rl.training.stepper import chunks, computing_on

TRIAL_AGENTS = 2
CURVE_SECONDS = 3
CURVE_SHARE, CHECKPOINT_SHARE = 0.03, 0.1  # the most of the time that each may take


def train_batch(run: RunFolder, index: int, changes: Mapping[str, Any], stop: StopRequest) -> None:
    """`changes` holds settings of this sitting alone, such as the device."""
    points, seeds = run.plan.agents(index)
    run.check_settings(index)
    by_point = {point: run.config(point, changes) for point in set(points)}
    first, folder = by_point[points[0]], run.batch(index)
    device = machine.usable_device(first.run.device, first.run.backend)
    environment = machine.provenance(device, first.run.backend)
    _check_memory(list(by_point.values()), len(seeds), device)
    label = f"batch {index + 1}/{len(run.plan.batches)}"
    names = [first.values.get(key) for key in ("env.id", "reservoir.kind", "agent.learner")]
    print(
        f"{label}: {len(seeds):,} × {', '.join(filter(None, names))}, device {device.type} "
        f"({environment['hardware']}), backend {environment['backend']}",
        file=sys.stderr,
        flush=True,
    )
    with computing_on(device, len(seeds)):
        population = checked_population([by_point[point] for point in points], seeds, device)
        with closing(population):
            if first.run.init:
                population.learner.start_from(folder.read_start())
            population.reservoir.record_into(run.recordings(folder.path.name))
            population.use_cores()
            recorder = Recorder(run, index, population)
            run.note_settings(index)
            folder.note_environment(environment)
            try:
                _train(population, recorder, label, first.run.checkpoint_seconds, stop)
            except HardwareError as error:
                with stop.saving():
                    recorder.save_checkpoint()
                raise HardwareError(
                    f"{error} The run has stopped at a checkpoint. Mend the bench, and continue "
                    f"with `rc-rl resume {run.name}`."
                ) from error
            with stop.saving():
                recorder.finish()


def checked_population(
    configs: Sequence[Config], seeds: Sequence[int], device: torch.device
) -> Population:
    """A population whose components and replayed step have passed, and whose kernels must."""
    first, launcher = configs[0], ProvingLauncher(configs[0].run.backend)
    on_device = first.task.component.on_device

    def build(places: Sequence[int], for_a_trial: bool = True) -> Population:
        own_seeds = [seeds[place] for place in places]
        rows = copy_seeds(own_seeds, first.copies)
        own = [configs[place] for place in places]
        own = [config.without_hardware() for config in own] if for_a_trial else own
        with device:
            task = stand_in(first.spec, rows) if for_a_trial and not on_device else None
            population = Population(own, own_seeds, task)
        population.use_launcher(launcher)
        return population

    if first.has_own_components:
        audit(build)
    if is_replayable(first, device):
        check_replay(partial(build, range(min(len(seeds), TRIAL_AGENTS))))
    plays = random_play([config.task for config in configs], first.run.backend)
    population = build(range(len(seeds)), for_a_trial=False)
    population.adapt(plays)
    return population


def _check_memory(configs: list[Config], agents: int, device: torch.device) -> None:
    needed = agents * max(map(bytes_per_agent, configs)) + configs[0].workspace_bytes(device)
    if needed > (free := machine.free_memory(device)):
        raise UserError(
            f"This batch needs {needed / 1e9:.1f} GB, and device={device} has {free / 1e9:.1f} GB "
            "free. Resume where there is more, or train anew with a smaller memory_gb."
        )


def _train(
    population: Population, recorder: Recorder, label: str, interval: float, stop: StopRequest
) -> None:
    record = population.record
    used, unit = (record.steps, "steps") if record.in_steps else (record.episode, "episodes")
    total = record.limit * population.agents
    next_curves, next_checkpoint = 0.0, time.monotonic() + interval
    with closing(Progress(label, int(used.sum()), total, unit)) as progress:
        failed = int(record.fault.count_nonzero())
        for _ in chunks(population):
            recorder.note_chunk()
            progress.update(int(used.sum()), recorder.measure_speed())
            failed_before, failed = failed, int(record.fault.count_nonzero())
            if failed > failed_before and stop.signal_number:
                # The signal may have killed a simulator too, and that must not be saved for good.
                raise Interrupted(stop.signal_number, saved=False)
            if not record.active.any():
                break
            if (now := time.monotonic()) >= next_checkpoint or stop.signal_number:
                with stop.saving():
                    recorder.save_checkpoint()
                stop.check()
                next_checkpoint = _next_time(now, interval, CHECKPOINT_SHARE) if interval else 0
            if (now := time.monotonic()) >= next_curves:
                recorder.update_curves()
                next_curves = _next_time(now, CURVE_SECONDS, CURVE_SHARE)


def _next_time(began: float, interval: float, share: float) -> float:
    """When to repeat a chore that has just ended, so that it takes at most `share` of the time."""
    now = time.monotonic()
    return max(now + interval, began + (now - began) / share)
