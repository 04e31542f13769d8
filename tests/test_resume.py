"""Stopping and continuing: signals, kills, and damaged or foreign files."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import SMALL_ARGS, assert_same_run, read_board, read_csv, stop_after

import rc_rl
from rc_rl.files import locked
from rc_rl.training import batch
from rc_rl.training.progress import Progress

RUN = ["train", *SMALL_ARGS, "episodes=25", "num_seeds=3", "reservoir.noise=0.01"]
CHECKPOINT = Path("run/batches/0000/checkpoint.pt")


@pytest.mark.parametrize(
    ("arguments", "number"),
    [
        (RUN, signal.SIGTERM),
        ([*RUN, "env.id=FrozenLake-v1", "episodes=40"], signal.SIGINT),
        ([*RUN, "env.id=probes:Matching-v0", "env.max_steps=49"], signal.SIGUSR2),
        (
            ["train", "-m", "experiment=maze_paper", "episodes=20", "agent.clocks=0,1,3"],
            signal.SIGUSR1,
        ),
    ],
)
def test_resume_gives_the_bits_of_an_uninterrupted_run(command, arguments, number, device):
    command(*arguments, f"device={device}", "hydra.run.dir=whole")
    assert (
        stop_after(3, *arguments, f"device={device}", "hydra.run.dir=run", number=number)
        == 128 + number
    )
    assert {row["status"] for row in read_csv("run/summary.csv")} == {"unfinished"}
    stop_after(1, "resume", "run")
    command("resume", "run")
    resumed = rc_rl.load("run")
    assert_same_run(resumed, rc_rl.load("whole"))
    assert not list(Path("run").rglob("*.pt"))
    for point in resumed.points:
        curve = read_board(f"run/tensorboard/{point.name}")["return/iqm"]
        assert curve == read_board(f"whole/tensorboard/{point.name}")["return/iqm"]
        assert [step for step, _ in curve] == list(range(1, point.budget + 1))


def test_sigkill_at_random_moments_loses_nothing(command):
    """A checkpoint follows every chunk, so kills land in writes. KILLS=20 is the long form."""
    kills, chance = int(os.environ.get("KILLS", 3)), random.Random(0)
    arguments = [
        "train",
        "num_seeds=4",
        f"episodes={20 + 3 * kills}",
        "reservoir.detection_noise=0.01",
    ]
    command(*arguments, "hydra.run.dir=whole")
    following = [*arguments, "checkpoint_seconds=0", "hydra.run.dir=run"]
    partial, during_a_write = CHECKPOINT.with_name(".checkpoint.pt.partial"), 0
    for kill in range(kills):
        began = time.time()
        with subprocess.Popen([sys.executable, "-m", "rc_rl", *following]) as process:
            while process.poll() is None and not (
                CHECKPOINT.exists() and CHECKPOINT.stat().st_mtime > began
            ):
                time.sleep(0.002)
            time.sleep(chance.uniform(0, 0.1))
            while kill % 2 and process.poll() is None and not partial.exists():
                pass
            process.kill()
        assert process.returncode == -signal.SIGKILL
        during_a_write += partial.exists()
        following = ["resume", "run"]
    print(during_a_write, "kills came during a write")
    command("resume", "run")
    assert_same_run(rc_rl.load("run"), rc_rl.load("whole"))
    assert (
        read_board("run/tensorboard/CartPole-v0")["return/iqm"]
        == read_board("whole/tensorboard/CartPole-v0")["return/iqm"]
    )


@pytest.mark.gpu
def test_a_gpu_checkpoint_continues_on_the_cpu(command):
    stop_after(3, *RUN, "device=cuda", "hydra.run.dir=run")
    before = rc_rl.load("run")
    command("resume", "run", "device=cpu")
    played = before.lengths > 0
    np.testing.assert_array_equal(rc_rl.load("run").returns[played], before.returns[played])


def test_a_checkpoint_tagged_as_cuda_opens_without_a_gpu(command, monkeypatch):
    command(*RUN, "device=cpu", "hydra.run.dir=whole")
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:3")
        stop_after(3, *RUN, "device=cpu", "hydra.run.dir=run")
    assert b"cuda:3" in CHECKPOINT.read_bytes()
    command("resume", "run")
    assert_same_run(rc_rl.load("run"), rc_rl.load("whole"))


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def flip_a_byte():
    content = bytearray(CHECKPOINT.read_bytes())
    content[len(content) // 2] ^= 0xFF
    CHECKPOINT.write_bytes(content)


def borrow_a_checkpoint():
    stop_after(3, *RUN, "hydra.run.dir=other")
    shutil.copy("other/batches/0000/checkpoint.pt", CHECKPOINT)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: CHECKPOINT.write_bytes(CHECKPOINT.read_bytes()[:5000]), "truncated or damaged"),
        (flip_a_byte, "truncated or damaged"),
        (lambda: torch.save(torch.zeros(3), CHECKPOINT), "not written by rc_rl"),
        (lambda: torch.save({"format": 1, "state": Payload()}, CHECKPOINT), "not written by rc_rl"),
        (lambda: torch.save({"format": 5}, CHECKPOINT), "Upgrade rc_rl"),
        (borrow_a_checkpoint, "another run"),
    ],
)
def test_a_bad_checkpoint_is_named_and_left_alone(refusal, spoil, message):
    stop_after(3, *RUN, "hydra.run.dir=run")
    spoil()
    content = CHECKPOINT.read_bytes()
    assert message in refusal("resume", "run")
    assert CHECKPOINT.read_bytes() == content
    assert not Path("ran").exists()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_spares_the_last_checkpoint(command, refusal):
    command(*RUN, "hydra.run.dir=whole")
    stop_after(3, *RUN, "hydra.run.dir=run")
    content = CHECKPOINT.read_bytes()
    CHECKPOINT.with_name(".checkpoint.pt.partial").symlink_to("/dev/full")
    assert "No space left on device" in refusal("resume", "run", "checkpoint_seconds=0")
    assert CHECKPOINT.read_bytes() == content
    command("resume", "run")
    assert_same_run(rc_rl.load("run"), rc_rl.load("whole"))


@pytest.mark.parametrize("folder", ["run", "run/batches/0000"])
def test_a_second_process_is_kept_out(refusal, folder):
    stop_after(3, *RUN, "hydra.run.dir=run")
    with locked(Path(folder)):
        assert "Another process" in refusal("resume", "run")


def test_resume_cannot_change_the_experiment(refusal):
    stop_after(3, *RUN, "hydra.run.dir=run")
    assert "cannot change reservoir.mu" in refusal("resume", "run", "reservoir.mu=1")


def test_a_run_keeps_its_own_copy_of_an_input_file(command):
    Path("maze.txt").write_text("S..D.G\nschedule: xxo\n")
    arguments = ["train", "experiment=maze", "episodes=60", "env.layout_file=maze.txt"]
    command(*arguments, "hydra.run.dir=whole")
    stop_after(1, *arguments, "hydra.run.dir=run")
    Path("maze.txt").unlink()
    Path("run").rename("moved")
    command("resume", "moved")
    assert_same_run(rc_rl.load("moved"), rc_rl.load("whole"))


def test_an_unrepeatable_environment_restarts_its_episode(command):
    stop_after(1, *RUN, "env.id=probes:Unrepeatable-v0", "hydra.run.dir=run")
    assert "3 episodes in progress begin again" in command("resume", "run")
    assert (rc_rl.load("run").returns == 20).all()


@pytest.mark.parametrize("terminal", [True, False])
def test_workers_checkpoint_when_the_sweep_is_stopped(command, terminal):
    """By Ctrl-C, which reaches the whole process group, and by SIGTERM to the parent alone."""
    pytest.importorskip("submitit")
    sweep = ["train", "-m", "experiment=maze_paper", "episodes=200", "seed=0,1"]
    command(*sweep, "hydra.sweep.dir=whole")
    arguments = [
        sys.executable,
        "-m",
        "rc_rl",
        *sweep,
        "hydra.launcher.workers=2",
        "hydra.sweep.dir=run",
    ]
    with subprocess.Popen(arguments, start_new_session=True) as process:
        while process.poll() is None and not Path("run/batches/0000/provenance.json").exists():
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGINT) if terminal else process.terminate()
    assert process.returncode == 128 + (signal.SIGINT if terminal else signal.SIGTERM)
    assert CHECKPOINT.exists()
    command("resume", "run", "--here")
    assert_same_run(rc_rl.load("run"), rc_rl.load("whole"))


def test_slow_checkpoints_come_less_often(command, monkeypatch):
    """On a clock of the test's own, a chunk takes 1 s and a checkpoint 2 s."""
    clock, saved = SimpleNamespace(now=0), []

    def tick(*arguments):
        clock.now += 1

    def save(recorder):
        saved.append(clock.now)
        clock.now += 2

    monkeypatch.setattr(batch, "ROUND_SECONDS", 0)
    monkeypatch.setattr(batch, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(Progress, "update", tick)
    monkeypatch.setattr(batch.Batch, "save_checkpoint", save)
    command("train", "experiment=maze", "episodes=60", "checkpoint_seconds=5")
    assert saved[:3] == [5, 25, 45]
