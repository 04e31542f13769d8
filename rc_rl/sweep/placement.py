"""Where batches run: in this process, or in submitit workers on this machine or under Slurm."""

import math
import sys
import time
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self

import torch
from omegaconf import DictConfig, OmegaConf

from rc_rl.config.run import MAX_AGENTS
from rc_rl.errors import Interrupted, UserError
from rc_rl.files import write_text
from rc_rl.pipeline import Config
from rc_rl.results import RunFolder
from rc_rl.sweep.reachable import Registered, check_reachable
from rc_rl.sweep.shard import Shard
from rc_rl.sweep.slurm import SlurmWorkers
from rc_rl.sweep.workers import LocalWorkers, import_submitit
from rc_rl.training import machine
from rc_rl.training.population import memory_needed
from rc_rl.training.schedule import train_batches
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

    @classmethod
    def of(cls, launcher: DictConfig) -> Self:
        """Read Hydra's section `launcher`."""
        own: Any = OmegaConf.to_container(launcher, resolve=True)
        return cls(own["workers"], own.get("slurm", {}))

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

    def capacity(self, configs: Sequence[Config]) -> int:
        """Return how many agents with these `configs` fit in one batch."""
        device, on_device, on_host = self.room(configs[0])
        memory = memory_needed(configs, device)
        cores = self.slurm.get("cpus_per_task") or max(machine.cores() // self.workers, 1)
        processes = (configs[0].task.settings.processes or cores) if device.type == "cpu" else 1
        needed = partial(memory.for_agents, processes=processes)
        count = bisect_right(range(1, MAX_AGENTS + 1), on_device, key=needed)
        # Even a GPU's batch must fit in the host's memory, which its checkpoint passes through.
        if not (count := min(count, int(on_host // (memory.each + memory.history)))):
            raise UserError(
                f"One agent needs {(memory.each + memory.history) / 1e9:.3g} GB and its learner "
                f"{memory.workspace / 1e9:.3g} GB to work in, but a batch may take "
                f"{min(on_device, on_host) / 1e9:.3g} GB (memory_gb, or most of what is free). "
                "Lower agent.memory_size, agent.copies or reservoir.nodes. On a GPU, device=cpu "
                "may need less."
            )
        return 1 if configs[0].on_hardware else count

    def room(self, config: Config) -> tuple[torch.device, float, float]:
        """Return a batch's device, and the bytes that it may take there and on the host."""
        asked = config.run.memory_gb * 1e9 if config.run.memory_gb else math.inf
        if self.slurm:  # this machine says nothing of the nodes
            on_host = self.slurm["mem_gb"] * 1e9 / 2
            on_gpu = config.run.device != "cpu" and self.slurm.get("gpus_per_node")
            on_device = asked if config.run.memory_gb else min(on_host, SLURM_BATCH_BYTES)
            return torch.device("cuda" if on_gpu else "cpu"), on_device, max(on_host, on_device)
        device = machine.usable_device(config.run.device, config.run.backend)
        free = on_host = machine.free_memory(torch.device("cpu")) / self.workers
        if device.type == "cuda" and self.in_process:
            free = machine.free_memory(device)
        elif device.type == "cuda":
            if ":" in config.run.device:
                raise UserError(
                    "Workers take a GPU each. Use device=cuda, and choose GPUs with "
                    "CUDA_VISIBLE_DEVICES."
                )
            free = self._gpu_memory_per_worker
        return device, min(asked, MEMORY_SHARE * free), MEMORY_SHARE * on_host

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
            return train_batches(run, batches, changes, stop, machine.cores())
        shares = [batches[n :: self.workers] for n in range(min(self.workers, len(batches)))]
        registered = Registered.for_points(point.settings for point in run.plan.points)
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
