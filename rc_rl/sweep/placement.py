"""Where batches run: in this process, or in submitit workers on this machine or under Slurm."""

import math
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch

from rc_rl.errors import Interrupted, UserError
from rc_rl.files import write_text
from rc_rl.pipeline import Config
from rc_rl.results import RunFolder
from rc_rl.sweep.reachable import check_reachable, registrations
from rc_rl.sweep.shard import Shard, train_batches
from rc_rl.sweep.slurm import SlurmWorkers
from rc_rl.sweep.workers import LocalWorkers, import_submitit
from rc_rl.training import machine
from rc_rl.training.signals import StopRequest

MEMORY_SHARE = 0.8  # of the free memory; the rest is for temporaries, and for other people
MAX_WORKERS = 1000
# At 300 MB/s, its checkpoint is on disk within the 30 s that Slurm leaves after SIGTERM.
SLURM_BATCH_BYTES = 8e9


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

    def check(self, run: RunFolder, configs: Sequence[Config]) -> None:
        """Refuse what would fail only once the workers had started."""
        if self.in_process:
            return
        if any(config.on_hardware for config in configs):
            raise UserError(
                "One bench serves one agent at a time, from this process. Leave out "
                "hydra.launcher.workers and Slurm."
            )
        if "%" in str(run.path):
            raise UserError(
                f"The folder {run.path} has a % in its name, which workers would take for a "
                "pattern such as Slurm's %j. Choose a name without one."
            )
        check_reachable(configs)

    def budget(self, config: Config) -> tuple[float, int]:
        """The bytes that one batch may take, and how many of them it needs whatever its size."""
        asked = config.run.memory_gb * 1e9 if config.run.memory_gb else math.inf
        if self.slurm:  # this machine says nothing of the nodes; a checkpoint passes through RAM
            usual = min(self.slurm["mem_gb"] * 1e9 / 2, SLURM_BATCH_BYTES)
            on_gpu = config.run.device != "cpu" and self.slurm.get("gpus_per_node")
            device = torch.device("cuda" if on_gpu else "cpu")
            return asked if config.run.memory_gb else usual, config.workspace_bytes(device)
        device = machine.usable_device(config.run.device, config.run.backend)
        # Even a GPU's batch must fit in the host's memory, which its checkpoint passes through.
        free = machine.free_memory(torch.device("cpu")) / self.workers
        if device.type == "cuda" and self.in_process:
            free = min(free, machine.free_memory(device))
        elif device.type == "cuda":
            if ":" in config.run.device:
                raise UserError(
                    "Workers take a GPU each. Use device=cuda, and choose GPUs with "
                    "CUDA_VISIBLE_DEVICES."
                )
            free = min(free, self._gpu_memory_per_worker)
        return min(asked, MEMORY_SHARE * free), config.workspace_bytes(device)

    @cached_property
    def _gpu_memory_per_worker(self) -> float:
        """On the fullest GPU that gets a worker. Workers are dealt to the GPUs in turn."""
        free = machine.free_memory_of_each_gpu()
        return min(
            memory / len(range(gpu, self.workers, len(free)))
            for gpu, memory in enumerate(free[: self.workers])
        )

    def train(
        self, run: RunFolder, batches: Sequence[int], changes: Mapping[str, Any], stop: StopRequest
    ) -> dict[int, str]:
        """Train some unfinished batches. Returns the cause of each failure, by batch."""
        if self.in_process or not batches:
            return train_batches(run, batches, changes, stop)
        shares = [batches[n :: self.workers] for n in range(min(self.workers, len(batches)))]
        registered = registrations(point.settings["env.id"] for point in run.plan.points)
        shards = [Shard(run.path, list(share), dict(changes), registered) for share in shares]
        logs = run.path / "workers"
        for index in batches:
            run.batch(index).error.unlink(missing_ok=True)
        pool = SlurmWorkers(logs, shards, self.slurm) if self.slurm else LocalWorkers(logs, shards)
        print(f"{len(shards)} workers started; their logs are in {logs}", file=sys.stderr)
        try:
            _wait(pool, run, stop)
        except Interrupted:
            pool.kill()
            raise
        stop.check()
        failed = [index for index in batches if not run.batch(index).finished]
        for batch in map(run.batch, failed):
            if not batch.failure:
                write_text(batch.error, f"Its worker stopped early; see the logs in {logs}.\n")
        return {index: str(run.batch(index).failure) for index in failed}


def _wait(pool: LocalWorkers | SlurmWorkers, run: RunFolder, stop: StopRequest) -> None:
    """Until the workers have ended. A request to stop is passed on to them once."""
    left, stopping = len(run.unfinished()), False
    while pool.running():
        if stop.signal_number and not stopping:
            pool.terminate()
            stopping = True
        time.sleep(pool.poll_seconds)
        left_before, left = left, len(run.unfinished())
        if left != left_before:
            print(f"{left} of {len(run.plan.batches)} batches left", file=sys.stderr)
