"""Multiruns: batching, pieces, workers, failures and other sweepers."""

from pathlib import Path

import numpy as np
import probes
import pytest
from support import SMALL, SMALL_ARGS, assert_same_run, read_board, read_csv

import rc_rl
from rc_rl.sweep.compose import Composer
from rc_rl.sweep.launcher import JobRunner
from rc_rl.training import machine

SWEEP = [
    "train",
    "-m",
    *SMALL_ARGS,
    "seed=range(0,3)",
    "reservoir.kappa=0,0.9",
    "reservoir.noise=0.01",
]


@pytest.fixture
def whole(command):
    command(*SWEEP, "hydra.sweep.dir=whole")
    return rc_rl.load("whole")


def test_a_sweep_is_one_batch_with_the_bits_of_single_runs(whole):
    assert len(whole.run.plan.batches) == 1
    rows = read_csv("whole/summary.csv")
    assert [(row["reservoir.kappa"], row["seed"]) for row in rows] == [
        (k, s) for k in ("0.0", "0.9") for s in "012"
    ]
    assert sorted(path.name for path in Path("whole/tensorboard").iterdir()) == [
        "kappa=0",
        "kappa=0.9",
    ]
    single = rc_rl.train(folder="single", num_seeds=3, **SMALL, reservoir={"noise": 0.01})
    np.testing.assert_array_equal(whole.returns[3:], single.returns)
    np.testing.assert_equal(whole.policy(5), single.policy(2))


def test_structural_differences_make_separate_batches():
    sweep = {"reservoir.nodes": [5, 6], "episodes": [2, 3], "reservoir.mu": np.array([0.4, 0.8])}
    results = rc_rl.train(folder="run", sweep=sweep)
    assert len(results.run.plan.batches) == 4
    assert results["episodes"].tolist() == results.played.tolist() == [2, 2, 3, 3] * 2
    assert set(results.status) == {"finished"}


def test_a_sweep_over_a_section_gets_the_columns_that_differ(command):
    command(
        "train",
        "-m",
        *SMALL_ARGS,
        "seed=4",
        "reservoir={kappa:0.1},{kappa:0.8}",
        "env.hide=[],[angle,position]",
        "hydra.sweep.dir=run",
    )
    results = rc_rl.load("run")
    assert [row["reservoir.kappa"] for row in read_csv("run/summary.csv")] == [
        "0.1",
        "0.1",
        "0.8",
        "0.8",
    ]
    assert results.points[1].name == "hide=angle+position,kappa=0.1"
    assert results["seed"].tolist() == [4] * 4


@pytest.mark.parametrize("values", [0.5, "easy", []])
def test_a_swept_key_needs_a_list(values):
    with pytest.raises(ValueError, match="must be a list"):
        rc_rl.train(sweep={"reservoir.kappa": values})


def test_a_setting_can_follow_a_swept_one(command):
    tied = ["reservoir.kappa=0.2,0.4", "reservoir.mu=${reservoir.kappa}"]
    command("train", "-m", *SMALL_ARGS, *tied, "hydra.sweep.dir=run")
    assert rc_rl.load("run")["reservoir.mu"].tolist() == [0.2, 0.4]


def test_pieces_equal_the_whole(command, whole):
    command(*SWEEP, "memory_gb=0.00006", "hydra.sweep.dir=pieces")
    pieces = rc_rl.load("pieces")
    assert pieces.run.plan.split_points() == {0, 1}
    assert_same_run(pieces, whole)
    for tag in "return/iqm", "summary/final_return":
        assert (
            read_board("pieces/tensorboard/kappa=0.9")[tag]
            == read_board("whole/tensorboard/kappa=0.9")[tag]
        )


def test_two_workers_equal_one(command, whole):
    pytest.importorskip("submitit")
    command(*SWEEP, "hydra.launcher.workers=2", "hydra.sweep.dir=shards")
    assert len(list(Path("shards/workers").glob("*_result.pkl"))) == 2
    assert_same_run(rc_rl.load("shards"), whole)
    assert Path("shards/summary.csv").read_text() == Path("whole/summary.csv").read_text()


def test_hydras_own_launcher_and_sweeper_still_work(command, whole):
    command(
        *SWEEP, "seed=2", "hydra/launcher=basic", "hydra/sweeper=basic", "hydra.sweep.dir=stock"
    )
    np.testing.assert_array_equal(rc_rl.load("stock/1").returns[0], whole.returns[5])


def test_a_repeated_proposal_is_answered_and_not_trained_again():
    runner = JobRunner(Composer().compose(["hydra.sweep.dir=run"], {}).hydra)
    jobs = [[*SMALL_ARGS, f"seed={seed}"] for seed in (3, 1, 3)]
    first, second = runner.launch(jobs), runner.launch(jobs[:1])
    results = rc_rl.load("run")
    assert results.seed.tolist() == [1, 3]
    assert [job.return_value for job in first + second] == results.mean_return[
        [1, 0, 1, 1]
    ].tolist()


def test_a_failed_batch_loses_no_other_and_can_be_resumed(refusal, command, monkeypatch):
    sweep = ["train", "-m", *SMALL_ARGS, "env.id='probes:Fragile-v0',CartPole-v0"]
    command(*sweep, "hydra.sweep.dir=good")
    monkeypatch.setattr(probes.Fragile, "broken", True)
    assert (
        "Batch 1: Every agent failed. Seed 0: its task raised RuntimeError: the laser is off"
        in refusal(*sweep, "hydra.sweep.dir=run")
    )
    assert [row["status"] for row in read_csv("run/summary.csv")] == ["failed", "finished"]
    monkeypatch.setattr(probes.Fragile, "broken", False)
    assert "batch 2/2" not in command("resume", "run")
    assert_same_run(rc_rl.load("run"), rc_rl.load("good"))


@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            "0::/job/step",
            {
                "job/memory.max": "5000",
                "job/memory.stat": "anon 1000\nfile 3000",
                "job/step/memory.max": "max",
                "job/cpu.max": "50000 100000",
            },
        ),
        (
            "4:memory:/job\n2:cpu,cpuacct:/",
            {
                "memory/job/memory.limit_in_bytes": "5000",
                "memory/job/memory.stat": "total_rss 1000",
                "cpu,cpuacct/cpu.cfs_quota_us": "100000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
        ),
    ],
)
def test_a_containers_limits_count(own, files, tmp_path, monkeypatch):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    assert machine.free_memory(machine.resolve_device("cpu")) == 4000
    assert machine.cores() == 1
