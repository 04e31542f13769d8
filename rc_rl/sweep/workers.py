"""Start, watch and stop submitit workers. Their results travel through the run's folder."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from rc_rl.errors import UserError
from rc_rl.sweep.shard import Shard
from rc_rl.training import machine

NO_LIMIT_MINUTES = 10**7


def import_submitit() -> Any:
    try:
        import submitit
    except ImportError:
        raise UserError(
            'Workers need submitit: in the checkout, `pip install ".[cluster]"`.'
        ) from None
    return submitit


def gpu_names() -> list[str]:
    """The GPUs that this process sees, as CUDA_VISIBLE_DEVICES names them."""
    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(index) for index in range(count)]


class LocalWorkers:
    """Processes on this machine. Each gets one GPU, and its share of the cores."""

    poll_seconds = 0.2

    def __init__(self, logs: Path, shards: Sequence[Shard]) -> None:
        gpus, threads = gpu_names() or [""], max(machine.cores() // len(shards), 1)
        self.jobs = []
        with _deaf_to_ctrl_c(), patch.dict(os.environ, NUMBA_NUM_THREADS=str(threads)):
            for number, shard in enumerate(shards):
                executor = import_submitit().LocalExecutor(logs)
                executor.update_parameters(timeout_min=NO_LIMIT_MINUTES)
                self.jobs.append(executor.submit(replace(shard, gpu=gpus[number % len(gpus)])))

    def running(self) -> bool:
        return not all(job.done() for job in self.jobs)

    def terminate(self) -> None:
        """Ask for a checkpoint and an exit. submitit's `cancel` would kill after one second."""
        for job in self.jobs:
            if not job.done():
                os.kill(int(job.job_id), signal.SIGTERM)


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Children inherit this. On Ctrl-C, submitit's controller would kill a worker in mid-save."""
    main = threading.current_thread() is threading.main_thread()
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN) if main else None
    try:
        yield
    finally:
        if main:
            signal.signal(signal.SIGINT, previous)


class SlurmWorkers:
    """A job array. It is watched with squeue, since submitit's sacct needs Slurm's accounting."""

    poll_seconds = 10

    def __init__(self, logs: Path, shards: Sequence[Shard], settings: Mapping[str, Any]) -> None:
        parameters = {key: value for key, value in settings.items() if value is not None}
        try:
            executor = import_submitit().AutoExecutor(
                logs, cluster="slurm", slurm_max_num_timeout=parameters.pop("max_requeues")
            )
            executor.update_parameters(
                name="rc-rl", slurm_array_parallelism=len(shards), **parameters
            )
            self.array = executor.submit_array(shards)[0].job_id.partition("_")[0]
        except (RuntimeError, NameError, ValueError) as error:
            raise UserError(
                f"Slurm did not take the jobs: {' '.join(str(error).split())[:300]} Check "
                "hydra.launcher.slurm, or train here with `rc-rl resume --here` and the folder."
            ) from None

    def running(self) -> bool:
        queue = subprocess.run(
            ["squeue", "--noheader", "--jobs", self.array], capture_output=True, text=True
        )
        if queue.returncode:  # Slurm has forgotten the array, or is not answering just now
            return "Invalid job id" not in queue.stderr
        return bool(queue.stdout.strip())

    def terminate(self) -> None:
        subprocess.run(["scancel", "--quiet", self.array], check=False)  # SIGTERM comes first
