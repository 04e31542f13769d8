"""Start, watch and stop workers on this machine. Their results travel through the run's folder."""

import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil
import torch

from rc_rl.errors import UserError
from rc_rl.sweep.shard import Shard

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
        gpus = gpu_names() or [""]
        self.jobs = []
        with _deaf_to_ctrl_c():
            for number, shard in enumerate(shards):
                executor = import_submitit().LocalExecutor(logs)
                executor.update_parameters(timeout_min=NO_LIMIT_MINUTES)
                placed = replace(shard, gpu=gpus[number % len(gpus)], neighbours=len(shards))
                self.jobs.append(executor.submit(placed))

    def running(self) -> bool:
        return not all(job.done() for job in self.jobs)

    def terminate(self) -> None:
        """Ask for a checkpoint and an exit. submitit's `cancel` would kill after one second."""
        for job in self.jobs:
            if not job.done():
                os.kill(int(job.job_id), signal.SIGTERM)

    def kill(self) -> None:
        for job in self.jobs:
            with suppress(psutil.NoSuchProcess):
                for worker in psutil.Process(int(job.job_id)).children(recursive=True):
                    worker.kill()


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
