"""What a worker does on Slurm's signals. A script stands in for `scontrol`."""

import os
import signal
from pathlib import Path

import pytest
from support import SMALL_ARGS, after_chunks, stop_after

from rc_rl.sweep.shard import Shard

TERM, WARNING = signal.SIGTERM, signal.SIGUSR2


@pytest.mark.parametrize(
    ("signals", "preempt_time", "requeued"),
    [
        ([WARNING], "None", True),  # the time limit is near
        ([WARNING, TERM], "None", True),  # and comes before the checkpoint is written
        ([TERM], "2027-01-01T10:00:00", True),  # pre-empted
        ([TERM], "None", False),  # scancel
    ],
)
def test_a_task_checkpoints_and_requeues_unless_cancelled(
    signals, preempt_time, requeued, tmp_path, monkeypatch
):
    stop_after(1, "train", *SMALL_ARGS, "episodes=50", "hydra.run.dir=run")
    checkpoint = Path("run/batches/0000/checkpoint.pt")
    before = checkpoint.read_bytes()
    record = f"PreemptEligibleTime=2027-01-01T09:00:00 PreemptTime={preempt_time}"
    (tmp_path / "scontrol").write_text(f"#!/bin/sh\necho '{record}'\n")
    (tmp_path / "scontrol").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("SLURM_JOB_ID", "7")

    requeues = []
    previous = signal.signal(WARNING, lambda *_: requeues.append(1))  # as submitit's handler would
    try:
        with after_chunks(1, *signals), pytest.raises(SystemExit):
            Shard(Path("run"), [0], {})()
    finally:
        signal.signal(WARNING, previous)
    assert bool(requeues) == requeued
    assert checkpoint.read_bytes() != before
