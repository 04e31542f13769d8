"""What earlier releases stored opens whole, and resumes. Never regenerate these files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, read_csv

import rc_rl

STOPPED = [
    *(("format-1", name) for name in ("cartpole", "least_squares", "maze", "maze_paper")),
    *(("format-1-own-tasks", name) for name in ("gymnasium", "own_task")),
    *(("format-2", name) for name in ("loops", "least_squares", "maze", "maze_paper", "gymnasium")),
    *(("format-3", name) for name in ("natural", "natural_gymnasium")),
    ("format-1-popgym", "popgym_before_its_twin"),
]


def unpack(archive):
    shutil.unpack_archive(ROOT / f"tests/data/{archive}.zip")


@pytest.mark.parametrize(("archive", "name"), STOPPED)
def test_a_stopped_sweep_opens_and_resumes(command, archive, name):
    """Each has a finished batch and a checkpoint."""
    unpack(archive)
    stored, before = np.load(f"{name}/results.npz")["returns"], rc_rl.load(name)
    np.testing.assert_array_equal(before.returns, stored)
    assert before.status.tolist() == ["finished", "unfinished"]
    plan = json.loads(Path(name, "run.json").read_text())
    for key, value in plan["settings"].items():
        assert key == "num_seeds" or np.array_equal(before[key][0], value)
    assert np.isfinite(next(iter(before.policy(0).values()))).all()

    assert "begin again" not in command("resume", name)
    after, played = rc_rl.load(name), ~np.isnan(stored)
    assert after.finished
    np.testing.assert_array_equal(after.returns[played.nonzero()], stored[played])
    command("evaluate", name, "episodes=1")
    command("report", name)
    assert len(read_csv(f"{name}/evaluation/evaluation.csv")) == 2


def test_a_task_that_was_cut_at_1000_steps_still_is(command):
    unpack("format-1-own-tasks")
    command("resume", "gymnasium")
    results = rc_rl.load("gymnasium")
    assert set(results.lengths.ravel()) == {0, 1000}
    np.testing.assert_array_equal(results.policy(1)["scale"], results.policy(0)["scale"])


def test_an_edited_format_1_plan_is_refused(refusal):
    unpack("format-1")
    plan = Path("cartpole/run.json")
    plan.write_text(plan.read_text().replace('"agent.alpha": 0.02', '"agent.alpha": 0'))
    assert "another `alpha`" in refusal("resume", "cartpole")


def test_a_reservoirs_state_dict_from_format_1_loads():
    unpack("format-1-own-tasks")
    saved = torch.load("reservoir.pt", weights_only=True)
    reservoir = rc_rl.ElectroOpticReservoir([0], 2, nodes=12)
    reservoir.load_state_dict(saved["state"])
    torch.testing.assert_close(reservoir(torch.ones(1, 2)), saved["next"])


def test_files_that_format_1_took_are_read_as_they_were_then(command):
    """A mask's columns went by position, and a maze's first schedule counted."""
    unpack("format-1-own-tasks")
    command("resume", "headed_mask")
    expected = np.linspace(-1, 1, 30, dtype=np.float32).reshape(6, 5)
    np.testing.assert_allclose(rc_rl.load("headed_mask").policy(1)["mask"], expected, atol=1e-4)
    command("resume", "two_schedules")
    assert rc_rl.load("two_schedules").run.config(1).task.settings.load().schedule == "xxo"


# Runs that learned. Beside each is what its own release made of it, once resumed and evaluated.
TRAINED = [*(f"format_{n}_narrow_band" for n in (1, 2, 3)), "format_3_general", "format_3_pendulum"]


def mean_returns(file):
    return np.array([float(row["mean_return"]) for row in read_csv(file)])


@pytest.mark.parametrize("name", [*TRAINED, "format_3_one_substep"])
def test_finished_agents_play_as_well_as_they_did(name, command):
    """One run has several sub-steps by default. Another was given one, which distorts its loop."""
    unpack("trained")
    command("evaluate", name, "episodes=40")
    found = mean_returns(f"{name}/evaluation/evaluation.csv")
    expected = mean_returns(f"{name}.evaluation.csv")[: len(found)]
    np.testing.assert_allclose(found[:2], expected[:2], rtol=0.02)
    # The others were stopped, and play from their checkpoints.
    assert (
        found[2:] > rc_rl.load(name).recent_return[2 : len(found)] - 0.3 * abs(expected[2:])
    ).all()


@pytest.mark.parametrize("name", TRAINED)
def test_stopped_agents_go_on_scoring(name, command):
    """Their next episodes are those that they would have had, and they end about as well."""
    unpack("trained")
    played, expected = rc_rl.load(name).played, np.load(f"{name}.resumed.npz")["returns"]
    command("resume", name)
    results = rc_rl.load(name)
    for row in 2, 3:
        copies = results.points[-1].settings.get("agent.copies", 1)  # whose order has changed
        following = results.returns[row, played[row] : played[row] + copies]
        assert np.isclose(following, expected[row, played[row]], rtol=0.02).any()
    found, earlier = (
        np.nanmean(returns[2:, played.min() :]) for returns in (results.returns, expected)
    )
    assert found == pytest.approx(earlier, rel=0.1)


@pytest.mark.parametrize("settings", [{}, {"substeps": 3}])
def test_a_reservoirs_state_dict_from_format_3_goes_on_as_it_would_have(settings):
    unpack("trained")
    saved = torch.load(f"reservoir_{len(settings)}.pt", weights_only=True)
    widths = {"theta": [5e-8, 1.6e-8, 2e-9], "tau_high": 1e-6}
    reservoir = rc_rl.ElectroOpticReservoir([0, 1, 2], 2, nodes=21, **widths, **settings)
    reservoir.load_state_dict(saved["state"])
    errors = (reservoir.run(torch.ones(3, 2, 2)) - saved["next"]).flatten(1).norm(dim=1)
    assert (errors < 0.005 * saved["next"].flatten(1).norm(dim=1)).all()
