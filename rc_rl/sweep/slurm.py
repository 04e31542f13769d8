"""What a task under Slurm makes of the signal that stops it."""

import os
import re
import signal
import subprocess
from collections.abc import Collection


def should_requeue(signals: Collection[int]) -> bool:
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
