"""A process for each core: the same results as one, the caller's task, and none left behind."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from support import BRIEF, SMALL, SMALL_ARGS, assert_same_run, read_board, read_csv, stop_after

import rc_rl
from rc_rl.envs.gym import fork_trial
from rc_rl.training import machine

GENERAL = ["experiment=general", *(f"{key}={value}" for key, value in BRIEF.items())]


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 4)
    before = set(psutil.Process().children())
    yield
    assert set(psutil.Process().children()) <= before


def register(step, name):
    """CartPole, which first calls `step()` at each step."""

    class Watched(CartPoleEnv):
        def step(self, action):
            step()
            return super().step(action)

    gymnasium.register(name, Watched, max_episode_steps=20)
    return name


def note_the_process():
    Path(f"process-{os.getpid()}").touch()


def processes_that_played():
    return {int(file.name.partition("-")[2]) for file in Path().glob("process-*")}


@pytest.mark.parametrize(
    "words",
    [
        [*GENERAL, "-m", "reservoir.noise=0,0.01", "reservoir.tau_low=5e-9"],
        [*SMALL_ARGS, "env.id=FrozenLake-v1", "episodes=40"],
        ["-m", "experiment=maze", "episodes=20", "env.layout=easy,room"],
    ],
)
def test_any_number_of_processes_gives_the_same_bits_across_stops(words, command):
    """The checkpoint of one process is split among two, and then five. The maze's stays whole."""
    run = ["train", *words, "num_seeds=3"]
    command(*run, "env.processes=1", "hydra.run.dir=whole")
    assert stop_after(1, *run, "env.processes=1", "hydra.run.dir=run") > 128
    for count in 2, 5:
        assert stop_after(1, "resume", "run", f"env.processes={count}") > 128
        assert len(list(Path("run").rglob("checkpoint*.pt"))) >= (
            1 if "experiment=maze" in words else min(count, 3)
        )
    command("resume", "run")
    assert_same_run(rc_rl.load("run"), rc_rl.load("whole"))
    assert not list(Path("run").rglob("*.pt"))


def test_a_run_is_one_batch_with_one_bar_and_curves_of_all_its_seeds(command):
    printed = command("train", *SMALL_ARGS, "num_seeds=6", "hydra.run.dir=run")
    command("train", *SMALL_ARGS, "num_seeds=6", "env.processes=1", "hydra.run.dir=here")
    assert printed.count("100%, 48/48 episodes") == 1
    assert rc_rl.load("run").policy(np.arange(6))["weights"].shape == (6, 2, 24)
    found, expected = (read_board(f"{name}/tensorboard/CartPole-v0") for name in ("run", "here"))
    assert found["return/iqm"] == expected["return/iqm"]
    command("evaluate", "run", "episodes=3")
    command("evaluate", "here", "episodes=3")
    assert read_csv("run/evaluation/evaluation.csv") == read_csv("here/evaluation/evaluation.csv")


def test_each_process_plays_the_task_as_the_caller_has_it(monkeypatch):
    monkeypatch.setattr("gymnasium.envs.toy_text.frozen_lake.MAPS", {"4x4": ["SG"]})
    results = rc_rl.train(env={"id": "FrozenLake-v1", "max_steps": 77}, num_seeds=3, **SMALL)
    assert (results.mean_return == 1).all()


@pytest.mark.parametrize(("processes", "others"), [(None, 3), (1, 0)])
def test_the_agents_are_shared_among_the_cores(processes, others):
    task = {"id": register(note_the_process, f"Shared{others}-v0"), "processes": processes}
    rc_rl.train(env=task, num_seeds=3, **SMALL)
    assert len(processes_that_played() - {os.getpid()}) == others + bool(others)  # and the trial


def test_one_agent_spreads_a_slow_task_over_the_cores():
    name = register(lambda: (note_the_process(), time.sleep(2e-4)), "Slow-v0")
    small = BRIEF | {"steps": 200, "agent.copies": 4, "final_steps": 0}
    spread = rc_rl.train("general", env={"id": name}, **small)
    assert len(processes_that_played()) == 4 + 1  # and the trial
    assert_same_run(spread, rc_rl.train("general", env={"id": name, "processes": 1}, **small))


def test_small_batches_train_side_by_side(command):
    sweep = ["train", "-m", *SMALL_ARGS, "reservoir.nodes=5,6,7,8,9"]
    command(*sweep, "env.processes=1", "hydra.sweep.dir=whole")
    assert stop_after(1, *sweep, "hydra.sweep.dir=run") > 128
    assert len(list(Path("run").rglob("checkpoint.pt"))) == 4
    command("resume", "run")
    assert_same_run(rc_rl.load("run"), rc_rl.load("whole"))


def test_a_task_that_needs_this_processs_threads_stays_here(command, monkeypatch):
    monkeypatch.setattr(fork_trial, "LEAST_PATIENCE", 0.2)
    with ThreadPoolExecutor(1) as pool:
        name = register(lambda: pool.submit(int).result(), "Threaded-v0")
        printed = command("train", *SMALL_ARGS, f"env.id={name}", "num_seeds=2")
    assert printed.count("stays on one core, since in another process it gives no answer") == 1


def test_a_worker_of_the_users_own_pool_can_train():
    def train():
        rc_rl.train(folder="run", num_seeds=2, **SMALL)

    process = multiprocessing.get_context("fork").Process(target=train, daemon=True)
    process.start()
    process.join()
    assert rc_rl.load("run").finished


def test_a_process_that_dies_fails_its_batch_and_can_be_resumed(refusal, command):
    caller = os.getpid()

    def crash():
        if os.getpid() != caller and Path("run/batches/0000/provenance.json").exists():
            os._exit(7)

    words = ["train", *SMALL_ARGS, f"env.id={register(crash, 'Crashing-v0')}", "num_seeds=2"]
    assert "ended, with the status 7" in refusal(*words, "hydra.run.dir=run")
    command("resume", "run", "env.processes=1")
    assert rc_rl.load("run").finished


HANGING = """
import os, pathlib, time, gymnasium, rc_rl
from gymnasium.envs.classic_control import CartPoleEnv

class Hanging(CartPoleEnv):
    def step(self, action):
        if pathlib.Path("run/batches/0000/provenance.json").exists():
            pathlib.Path(f"process-{os.getpid()}").touch()
            time.sleep(600)
        return super().step(action)

gymnasium.register("Hanging-v0", Hanging, max_episode_steps=9)
small = {"agent.copies": 2, "reservoir.nodes": 4, "env.id": "Hanging-v0", "env.processes": 4}
rc_rl.train("general", folder="run", num_seeds=2, **small)
"""


@pytest.mark.parametrize("signals", [[signal.SIGKILL], [signal.SIGTERM, signal.SIGTERM]])
def test_processes_that_hang_end_with_the_run(signals):
    with subprocess.Popen([sys.executable, "-c", HANGING]) as run:
        while run.poll() is None and len(processes_that_played()) < 4:
            time.sleep(0.02)
        others = psutil.Process(run.pid).children(recursive=True)
        for number in signals:
            run.send_signal(number)
            time.sleep(0.2)
    assert len(others) == 4
    _, alive = psutil.wait_procs(others, timeout=1)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
