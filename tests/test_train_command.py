"""`rc-rl train`: its files, its messages, and what it refuses."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from scipy import stats
from support import ROOT, SMALL_ARGS, read_board, read_csv

import rc_rl
from rc_rl.catalogue import shipped_keys
from rc_rl.envs import Criterion
from rc_rl.results.measures import iqm, solved_at


@pytest.mark.draws
def test_a_run_writes_its_folder(command):
    printed = command(
        "train", *SMALL_ARGS, "seed=5", "num_seeds=6", "device=cpu", "hydra.run.dir=run"
    )
    assert "device cpu" in printed
    assert "backend numba" in printed
    assert "solving takes 100 episodes" in printed
    assert "\r" not in printed
    rows, arrays = read_csv("run/summary.csv"), np.load("run/results.npz")
    assert [int(row["seed"]) for row in rows] == arrays["seed"].tolist() == list(range(5, 11))
    assert arrays["returns"].shape == (6, 8)
    np.testing.assert_array_equal(arrays["returns"], arrays["lengths"])
    np.testing.assert_allclose(
        [float(row["mean_return"]) for row in rows], arrays["returns"].mean(1)
    )
    assert {(row["status"], row["solved_at"]) for row in rows} == {("finished", "")}
    assert yaml.safe_load(Path("run/config.yaml").read_text())["reservoir"]["nodes"] == 24
    (environment,) = json.loads(Path("run/provenance.json").read_text())["environments"]
    assert (environment["backend"], environment["torch"]) == ("numba", torch.__version__)
    assert Path("run/rewards.png").read_bytes().startswith(b"\x89PNG")

    board = {
        tag: np.array(points).T for tag, points in read_board("run/tensorboard/CartPole-v0").items()
    }
    np.testing.assert_allclose(
        board["return/iqm"], [range(1, 9), stats.trim_mean(arrays["returns"], 0.25)]
    )
    np.testing.assert_allclose(
        board["train/epsilon"][1], 0.01 + 0.99 * np.exp(-0.12 * np.arange(8)), 1e-6
    )
    np.testing.assert_array_equal(board["seeds/5"][1], arrays["returns"][0])
    assert {"return/lower_quartile", "train/td_error", "train/steps_per_second"} < set(board)


def test_a_diverged_agent_is_marked_and_counted_as_failed(command):
    printed = command("train", "-m", *SMALL_ARGS, "agent.alpha=0.02,1000", "hydra.sweep.dir=run")
    assert [row["status"] for row in read_csv("run/summary.csv")] == ["finished", "diverged"]
    assert "1 diverged" in printed


def test_help_lists_every_setting_and_experiment(command):
    printed = command("train", "--help")
    assert all(f" {key}=" in printed for key in shipped_keys())
    assert "cartpole_paper" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("reservoir.kapa=1", "Did you mean reservoir.kappa?"),
        ("kappa=1", "Did you mean reservoir.kappa?"),
        ("+colour=red", "colour is not a setting"),
        ("experiment=cartpol", "cartpole_paper"),
        ("agent.gamma=1.5", "agent.gamma=1.5 is out of range; use 0 to 1"),
        ("reservoir.kappa=nan", "reservoir.kappa=nan must be a finite number"),
        ("agent.alpha=inf", "agent.alpha=inf must be a finite number"),
        ("reservoir.nodes=2.5", "whole number"),
        ("episodes=0", "episodes=0 is out of range"),
        ("agent.normalized=maybe", "true or false"),
        ("reservoir.mask=gauss", "uniform, binary, multilevel"),
        ("seed=1,2", "add -m"),
        ("hydra/launcher=slurm", "add -m"),
        ("experiment=null", "name of one of its files"),
        ("reservoir.mask_file=", "not empty"),
        ("seed=(", "Cannot read the override"),
        ("seed=${nothing}", "nothing"),
        ("device=tpu", "device=tpu is unknown"),
        ("device=cuda:99", "use device=auto"),
        ("reservoir.nodes=100000 agent.memory_size=16000000", "Lower agent.memory_size"),
        ("num_seeds=1000000 episodes=10000000", "Lower num_seeds or episodes"),
        ("reservoir.mask_file=nowhere.csv", "nowhere.csv: No such file"),
        ("env.hide=[speed]", "position, velocity, angle"),
        ("env.scale=[1,2]", "env.scale has 2 values"),
        ("env.id=Pendulum-v1", "Continuous actions"),
        ("env.id=Nope-v0", "env.id=Nope-v0"),
        ("env.id=nomodule:Env-v0", "PYTHONPATH"),
        ("agent.learner=actor_critic", "learns only the maze"),
        ("agent.learner=least_squares agent.fit_interval=75", "multiple of 50"),
        ("-m seed=0,1 num_seeds=2", "seed 1 twice"),
        ("-m reservoir.kappa=0.5,0.50", "seed 0 twice"),
        ("-m seed=range(0,100000000000)", "the limit is 1,000,000"),
        ("-m num_seeds=1000000 reservoir.mu=1,2", "the limit is 1,000,000"),
        ("-m agent.ridge=1,2", "agent.ridge has no effect"),
        ("-m reservoir.kappa=0,1000", "reservoir.kappa=1000 is out of range"),
        ("-m reservoir.kappa=interval(0,1)", "needs a search"),
        ("-m seed=range(3,3)", "no jobs"),
        ("--config-dir nowhere", "nowhere does not exist"),
        ("-m hydra/launcher=slurm hydra.sweep.dir=run-%j", "has a % in its name"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(refusal, arguments, message, tmp_path):
    assert message in refusal("train", *arguments.split(), "hydra.run.dir=run")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "again", [["hydra.run.dir=run"], ["-m", "seed=1,2", "hydra.sweep.dir=run"]]
)
def test_another_run_is_not_overwritten(command, refusal, again):
    def contents():
        return {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}

    command("train", *SMALL_ARGS, "hydra.run.dir=run")
    before = contents()
    assert "already holds a run" in refusal("train", *SMALL_ARGS, *again)
    assert contents() == before


def test_default_folders_differ_within_a_second():
    from rc_rl.sweep.compose import Composer

    assert len({Composer().compose([], {}).hydra.run.dir for _ in range(4)}) == 4


def test_solved_at_is_the_first_episode_of_the_first_streak():
    returns = np.full((4, 9), 5.0)
    returns[0, [0, 3]] = returns[1, [2, 5, 8]] = returns[2, 8] = 4
    lengths = returns.astype(int)
    returns[3, 2:], lengths[3, 2:] = np.nan, 0  # unfinished
    assert solved_at(returns, lengths, Criterion(5, window=3)).tolist() == [5, 0, 1, 0]
    assert solved_at(returns, lengths, Criterion(4.7, on_length=True, window=3)).tolist() == [
        0,
        1,
        7,
        0,
    ]


@pytest.mark.parametrize("size", [1, 2, 5, 16, 99])
def test_iqm_is_scipys_trimmed_mean(size):
    values = np.random.default_rng(size).normal(size=(size, 3))
    np.testing.assert_allclose(iqm(values), stats.trim_mean(values, 0.25))


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path)
    script = "from rc_rl.sweep.compose import CONF; print(CONF); from rc_rl.cli import main; main()"
    arguments = ["train", "-m", "experiment=maze", "seed=0,1", "episodes=2", "hydra.sweep.dir=run"]
    printed = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
    )
    assert printed.stdout.startswith(str(tmp_path / "rc_rl/conf"))
    assert rc_rl.load("run").seed.tolist() == [0, 1]
