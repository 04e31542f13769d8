"""A submitit worker's part of a run: some of its batches, on one GPU or node."""

import os
import re
import signal
import subprocess
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rc_rl.errors import Interrupted
from rc_rl.results import RunFolder
from rc_rl.sweep.reachable import Registered
from rc_rl.training import machine
from rc_rl.training.schedule import train_batches
from rc_rl.training.signals import StopRequest


@dataclass
class Shard:
    """A worker's share of the batches. Running it again continues from the checkpoints."""

    folder: Path
    batches: list[int]
    changes: dict[str, Any]
    registered: Registered = field(default_factory=lambda: Registered({}, {}))
    gpu: str = ""  # submitit's own `visible_gpus` takes only numbers, and a GPU may go by its UUID
    neighbours: int = 1  # the workers that share this machine's cores, itself included

    def __call__(self) -> None:
        if self.gpu:
            os.environ["CUDA_VISIBLE_DEVICES"] = self.gpu
        self.registered.install()
        stop = StopRequest(patient=True)
        try:
            with stop:
                run, cores = RunFolder.open(self.folder), max(machine.cores() // self.neighbours, 1)
                train_batches(run, self.batches, self.changes, stop, cores)
        except Interrupted as request:
            if _should_requeue(stop.received):
                signal.raise_signal(signal.SIGUSR2)  # submitit's own handler now requeues the job
            raise SystemExit(128 + request.signal_number) from None

    def checkpoint(self) -> Any:
        """What submitit should requeue."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def _should_requeue(signals: Collection[int]) -> bool:
    """After a time limit's warning or a pre-emption, but not after `scancel`.

    The warning is SIGUSR2, and a SIGTERM may follow it while the checkpoint is being written.
    A pre-emption sends only SIGTERM, as `scancel` does, so the job's record must tell them apart.
    """
    if "SLURM_JOB_ID" not in os.environ:
        return False
    command = ["scontrol", "show", "job", os.environ["SLURM_JOB_ID"]]
    record = subprocess.run(command, capture_output=True, text=True).stdout
    preempted = re.search(r"\bPreemptTime=\d", record) is not None
    return signal.SIGUSR2 in signals or preempted
