"""Train some of a run's batches in this process, so that one's failure spares the others."""

import os
import re
import signal
import subprocess
import sys
import traceback
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from rc_rl.errors import HardwareError, Interrupted, UserError
from rc_rl.files import locked, write_text
from rc_rl.results import RunFolder
from rc_rl.training.batch import train_batch
from rc_rl.training.signals import StopRequest


def train_batches(
    run: RunFolder, batches: Sequence[int], changes: Mapping[str, Any], stop: StopRequest
) -> dict[int, str]:
    """Returns the cause of each failure, by batch."""
    failures = {}
    for index in batches:
        stop.check()
        folder = run.batch(index)
        with locked(folder.path):
            if folder.finished:
                continue
            try:
                folder.error.unlink(missing_ok=True)
                train_batch(run, index, changes, stop)
                folder.checkpoint.unlink(missing_ok=True)
            except (Exception, SystemExit) as error:  # a user's code may call sys.exit
                expected = isinstance(error, UserError | OSError)
                cause = f"{type(error).__name__}: {error} (the traceback is in {folder.error})"
                failures[index] = str(error) if expected else cause
                with suppress(UserError):  # a full disk may be the cause itself
                    details = "" if expected else f"\n{traceback.format_exc()}"
                    write_text(folder.error, f"{failures[index]}\n{details}")
                if isinstance(error, HardwareError):
                    break  # the next batch would use the same bench
                if index != batches[-1]:
                    print(f"batch {index + 1} failed: {failures[index]}", file=sys.stderr)
    return failures


@dataclass
class Shard:
    """A worker's share of the batches. Running it again continues from the checkpoints."""

    folder: Path
    batches: list[int]
    changes: dict[str, Any]
    registered: dict[str, EnvSpec] = field(default_factory=dict)  # Gymnasium ids, as we have them
    gpu: str = ""  # submitit's own `visible_gpus` takes only numbers, and a GPU may go by its UUID

    def __call__(self) -> None:
        if self.gpu:
            os.environ["CUDA_VISIBLE_DEVICES"] = self.gpu
        gymnasium.registry.update(self.registered)
        stop = StopRequest(patient=True)
        try:
            with stop:
                train_batches(RunFolder.open(self.folder), self.batches, self.changes, stop)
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
