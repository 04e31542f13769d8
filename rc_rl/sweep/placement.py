"""Where batches run: in this process, or in submitit workers on this machine or under Slurm."""

import os
import signal
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from rc_rl.config import Config
from rc_rl.errors import Interrupted, UserError
from rc_rl.kernels import resolve_backend
from rc_rl.results import RunFolder
from rc_rl.sweep.worker import train_batches
from rc_rl.training import machine
from rc_rl.training.signals import StopRequest

MEMORY_SHARE = 0.8  # of the free memory; the rest is for temporaries, and for other people
MAX_WORKERS = 1000
NO_LIMIT_MINUTES = 10**7


@dataclass(frozen=True)
class Placement:
    """`workers` processes, one per GPU. `slurm` holds submitit's parameters for a job array."""

    workers: int = 1
    slurm: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.workers, int) or not 1 <= self.workers <= MAX_WORKERS:
            raise UserError(f"hydra.launcher.workers={self.workers} must be 1 to {MAX_WORKERS:,}.")
        if not self.in_process:
            _submitit()

    @property
    def in_process(self) -> bool:
        return self.workers == 1 and not self.slurm

    def budget(self, config: Config) -> float:
        """The bytes that one batch may take."""
        asked = config.memory_gb * 1e9 if config.memory_gb else float("inf")
        if self.slurm:  # this machine says nothing of the nodes; a checkpoint passes through RAM
            return asked if config.memory_gb else self.slurm["mem_gb"] * 1e9 / 2
        device = machine.resolve_device(config.device)
        resolve_backend(config.backend, device)
        sharing = -(-self.workers // len(_gpus())) if device.type == "cuda" else self.workers
        return min(asked, MEMORY_SHARE * machine.free_memory(device) / sharing)

    def train(
        self, run: RunFolder, changes: Mapping[str, Any], stop: StopRequest
    ) -> dict[int, str]:
        """Train the unfinished batches. Returns the cause of each failure, by batch."""
        batches = run.unfinished()
        if self.in_process or not batches:
            return train_batches(run, batches, changes, stop)
        shares = [batches[n :: self.workers] for n in range(min(self.workers, len(batches)))]
        shards = [Shard(run.path.resolve(), share, dict(changes)) for share in shares]
        logs = run.path / "workers"
        jobs = self._submit_slurm(logs, shards) if self.slurm else self._submit_local(logs, shards)
        print(f"{len(jobs)} workers started; their logs are in {logs}", file=sys.stderr, flush=True)
        _wait(run, jobs, stop)
        failures: dict[int, str] = {}
        for job, share in zip(jobs, shares, strict=True):
            died = f"Its worker stopped early; see {job.paths.stderr}"
            causes = {} if job.exception() else job.result()
            failures |= {n: causes.get(n, died) for n in share if not run.batch(n).finished}
        return failures

    def _submit_local(self, logs: Path, shards: Sequence["Shard"]) -> list[Any]:
        gpus, threads = _gpus(), max(machine.cores() // len(shards), 1)
        jobs = []
        for number, shard in enumerate(shards):
            shard.environment["NUMBA_NUM_THREADS"] = str(threads)
            if gpus:
                shard.environment["CUDA_VISIBLE_DEVICES"] = gpus[number % len(gpus)]
            executor = _submitit().LocalExecutor(logs)
            executor.update_parameters(timeout_min=NO_LIMIT_MINUTES)
            jobs.append(executor.submit(shard))
        return jobs

    def _submit_slurm(self, logs: Path, shards: Sequence["Shard"]) -> list[Any]:
        parameters = {key: value for key, value in self.slurm.items() if value is not None}
        try:
            executor = _submitit().AutoExecutor(
                logs, cluster="slurm", slurm_max_num_timeout=parameters.pop("max_requeues")
            )
            executor.update_parameters(
                name="rc-rl", slurm_array_parallelism=len(shards), **parameters
            )
            return executor.submit_array(shards)
        except (RuntimeError, NameError, ValueError) as error:
            raise UserError(
                f"Slurm did not take the jobs: {' '.join(str(error).split())[:400]} Check "
                "hydra.launcher.slurm, or leave out hydra/launcher=slurm to train here."
            ) from None


@dataclass
class Shard:
    """A worker's share of the batches. Running it again continues from the checkpoints."""

    folder: Path
    batches: list[int]
    changes: dict[str, Any]
    environment: dict[str, str] = field(default_factory=dict)

    def __call__(self) -> dict[int, str]:
        os.environ.update(self.environment)
        try:
            with StopRequest() as stop:
                return train_batches(RunFolder.open(self.folder), self.batches, self.changes, stop)
        except Interrupted as request:
            if request.signal_number == signal.SIGUSR2:
                signal.raise_signal(signal.SIGUSR2)  # submitit's own handler now requeues the job
            raise SystemExit(128 + request.signal_number) from None

    def checkpoint(self) -> Any:
        return _submitit().helpers.DelayedSubmission(self)


def _wait(run: RunFolder, jobs: Sequence[Any], stop: StopRequest) -> None:
    left = len(run.unfinished())
    while not all(job.done() for job in jobs):
        if stop.signal_number:
            for job in jobs:
                job.cancel(check=False)  # the worker checkpoints on this signal
            while not all(job.done(force_check=True) for job in jobs):
                time.sleep(1)
        time.sleep(0.2)
        if left != (left := len(run.unfinished())):
            print(f"{left} of {len(run.plan.batches)} batches left", file=sys.stderr, flush=True)
    stop.check()


def _gpus() -> list[str]:
    """The GPUs that this process sees, by the names that CUDA_VISIBLE_DEVICES takes."""
    count = torch.cuda.device_count()
    return (os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(count)))).split(",")[
        :count
    ]


def _submitit() -> Any:
    try:
        import submitit
    except ImportError:
        raise UserError(
            'Workers need submitit; in the checkout, run `pip install ".[cluster]"`.'
        ) from None
    return submitit
