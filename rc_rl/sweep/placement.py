"""Where batches run: in this process, or in submitit workers on this machine or under Slurm."""

import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rc_rl.config import Config
from rc_rl.errors import UserError
from rc_rl.kernels import resolve_backend
from rc_rl.results import RunFolder
from rc_rl.sweep.shard import Shard, train_batches
from rc_rl.sweep.workers import LocalWorkers, SlurmWorkers, gpu_names, import_submitit
from rc_rl.training import machine
from rc_rl.training.signals import StopRequest

MEMORY_SHARE = 0.8  # of the free memory; the rest is for temporaries, and for other people
MAX_WORKERS = 1000


@dataclass(frozen=True)
class Placement:
    """`workers` processes, one per GPU. `slurm` holds submitit's parameters for a job array."""

    workers: int = 1
    slurm: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.workers, int) or not 1 <= self.workers <= MAX_WORKERS:
            raise UserError(f"hydra.launcher.workers={self.workers} must be 1 to {MAX_WORKERS:,}.")
        if not self.in_process:
            import_submitit()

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
        sharing = -(-self.workers // len(gpu_names())) if device.type == "cuda" else self.workers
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
        for index in batches:
            run.batch(index).error.unlink(missing_ok=True)
        pool = SlurmWorkers(logs, shards, self.slurm) if self.slurm else LocalWorkers(logs, shards)
        print(
            f"{len(shards)} workers started; their logs are in {logs}", file=sys.stderr, flush=True
        )
        left = len(batches)
        while pool.running():
            if stop.signal_number:
                pool.terminate()
            time.sleep(pool.poll_seconds)
            if left != (left := len(run.unfinished())):
                print(
                    f"{left} of {len(run.plan.batches)} batches left", file=sys.stderr, flush=True
                )
        stop.check()
        return {
            index: run.batch(index).failure or f"Its worker stopped early; see the logs in {logs}."
            for index in run.unfinished()
        }
