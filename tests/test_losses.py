"""Nothing is lost to a closed pipe, a signal, or a damaged folder."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import probes
import pytest
from support import ROOT, SMALL_ARGS, assert_same_run, stop_after

import rc_rl
from rc_rl import cli

TALKING = ["train", *SMALL_ARGS, "env.id=probes:Hanging-v0", "hydra.run.dir=run"]


def start(*words):
    """With its output in a pipe, of which one line has been read."""
    process = subprocess.Popen(
        [sys.executable, "-m", "rc_rl", *TALKING, *words],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | {"PYTHONPATH": str(ROOT / "tests")},
    )
    process.stdout.readline()
    process.stdout.close()
    return process


def wait_for(process, path):
    while process.poll() is None and not Path(path).exists():
        time.sleep(0.01)


@pytest.mark.draws
def test_a_closed_pipe_loses_nothing_though_the_task_itself_prints():
    assert start().wait() == 0
    assert rc_rl.load("run").status.tolist() == ["finished"]
    assert Path("run/rewards.png").exists()


def test_ctrl_c_after_the_pipe_has_closed_still_gives_a_checkpoint():
    process = start("episodes=100000")
    wait_for(process, "run/batches/0000/provenance.json")
    process.send_signal(signal.SIGINT)
    assert process.wait() == 128 + signal.SIGINT
    assert Path("run/batches/0000/checkpoint.pt").exists()


def test_a_second_sigterm_ends_a_task_that_hangs():
    process = start("episodes=200", "env.kwargs.hangs=true", "checkpoint_seconds=0")
    wait_for(process, "stuck")
    process.terminate()
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.3)
    process.terminate()
    assert process.wait(60) == 128 + signal.SIGTERM
    assert rc_rl.load("run").played[0] > 10


@pytest.mark.draws
def test_finished_results_are_never_replaced_by_less(command):
    command("train", *SMALL_ARGS, "episodes=30", "hydra.run.dir=run")
    shutil.copytree("run", "copy")
    shutil.rmtree("run/batches")
    kept = [Path("run", name) for name in ("results.npz", "summary.csv", "rewards.png")]
    kept += Path("run/tensorboard").rglob("events.*")
    before = [path.read_bytes() for path in kept]
    assert stop_after(1, "resume", "run", number=signal.SIGINT) > 128
    assert [path.read_bytes() for path in kept] == before
    command("resume", "run")
    assert_same_run(rc_rl.load("run"), rc_rl.load("copy"))
    assert len(list(Path("run/tensorboard").rglob("events.*"))) == 1


def test_train_and_resume_agree_on_a_folder_that_has_lost_its_plan(command, refusal):
    words = ["train", *SMALL_ARGS, "hydra.run.dir=run"]
    command(*words)
    Path("run/run.json").unlink()
    assert refusal(*words) == refusal("resume", "run")
    assert "Restore run.json" in refusal(*words)


def test_a_signal_that_also_kills_the_simulator_fails_no_agent_for_good(command, monkeypatch):
    words = [
        "train",
        *SMALL_ARGS,
        "num_seeds=2",
        "env.id=probes:Matching-v0",
        "checkpoint_seconds=0",
    ]
    command(*words, "hydra.run.dir=whole")
    calls, step = itertools.count(), probes.Matching.step

    def dying(env, action):
        if next(calls) == 250:
            signal.raise_signal(signal.SIGINT)
            raise BrokenPipeError
        return step(env, action)

    monkeypatch.setattr(probes.Matching, "step", dying)
    assert cli.run([*words, "hydra.run.dir=run"]) == 128 + signal.SIGINT
    command("resume", "run")
    assert_same_run(rc_rl.load("run"), rc_rl.load("whole"))
