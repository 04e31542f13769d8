"""The examples, the stored format, the structure, and the docs' list of settings."""

import ast
import runpy
import shutil

import numpy as np
import pytest
import yaml
from support import ROOT

import rc_rl
from rc_rl.config import Config, declarations

LAYERS = [
    "cli",
    "doctor",
    "reproduce",
    "sweep",
    "analysis",
    "training",
    "results",
    "agents",
    "envs",
    "reservoir",
    "state",
    "kernels",
    "config",
    "errors",
]


def test_the_sweep_example():
    results = runpy.run_path(ROOT / "examples/sweep.py")["results"]
    assert results.returns.shape == (12, 30)
    assert results.returns[:, -10:].mean() > 2 * results.returns[:, :3].mean()


def test_the_own_task_example():
    results = runpy.run_path(ROOT / "examples/own_task.py", run_name="__main__")["results"]
    assert np.count_nonzero(results.solved_at) >= 6


@pytest.mark.parametrize("name", ["cartpole", "least_squares", "maze", "maze_paper"])
def test_a_stopped_format_1_sweep_still_opens_and_resumes(command, name):
    """Each stored sweep has a finished batch and a checkpoint. Never regenerate them."""
    shutil.unpack_archive(ROOT / "tests/data/format-1.zip")
    stored, before = np.load(f"{name}/results.npz")["returns"], rc_rl.load(name)
    np.testing.assert_array_equal(before.returns, stored)
    assert before.status.tolist() == ["unsolved", "unfinished"]
    assert np.isfinite(next(iter(before.policy(0).values()))).all()
    command("resume", name)
    after, played = rc_rl.load(name), ~np.isnan(stored)
    assert after.finished
    np.testing.assert_array_equal(after.returns[played], stored[played])


def test_imports_point_one_way_and_hydra_stays_at_the_top():
    for layer, name in enumerate(LAYERS):
        for file in [*ROOT.glob(f"rc_rl/{name}/**/*.py"), *ROOT.glob(f"rc_rl/{name}.py")]:
            nodes = list(ast.walk(ast.parse(file.read_text())))
            modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
            modules += [
                alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names
            ]
            for package, *inner in (module.split(".") for module in modules):
                assert package not in ("hydra", "omegaconf") or name in ("cli", "sweep"), file
                assert package != "rc_rl" or LAYERS.index(inner[0]) >= layer, file


def test_the_manual_names_every_setting():
    text = (ROOT / "docs/configuration.md").read_text()
    assert [key for key in declarations(Config) if f"`{key.rpartition('.')[2]}`" not in text] == []


def test_tensorboard_is_published_on_loopback_only():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    assert [port for service in services.values() for port in service.get("ports", [])] == [
        "127.0.0.1:6006:6006"
    ]
