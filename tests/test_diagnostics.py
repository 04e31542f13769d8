"""The figures that show why agents learn or stall, and the input scales that follow them."""

import numpy as np
import pytest
import torch
from support import BRIEF, SMALL, preset, read_board, stop_after, trained

import rc_rl
from rc_rl.envs import Task, TaskSpec


def test_the_figures_are_those_of_the_schedules_and_reach_tensorboard():
    steps = {"agent.kl_start": 0.02, "agent.kl_final": 0.02, "agent.deviation_final": 0.2}
    settings = (
        BRIEF | steps | {"steps": 6000, "env.id": "Pendulum-v1", "agent.deviation_start": 0.2}
    )
    table = rc_rl.train("general", folder="run", num_seeds=2, **settings).diagnostics()
    assert set(table["seed"]) == {0, 1}
    np.testing.assert_allclose(table[["kl", "deviation"]], [[0.02, 0.2]] * len(table), rtol=1e-4)
    assert table["entropy"].isna().all()
    assert 0.8 < table["explained_variance"].iloc[-1] <= 1
    assert table["input_rms"].mean() == pytest.approx(0.35, abs=0.1)  # of three, after asinh
    assert (table["input_max"] >= table["input_rms"]).all()
    places, values = zip(*read_board("run/tensorboard/Pendulum-v1")["diagnostics/kl"], strict=True)
    assert list(places) == table["step"][table["seed"] == 0].tolist()
    np.testing.assert_allclose(values, 0.02, rtol=1e-4)


def test_a_choices_entropy_falls_from_that_of_a_uniform_one():
    table = rc_rl.train("general", **BRIEF | {"steps": 6000, "agent.kl_start": 0.01}).diagnostics()
    assert 0.95 < table["entropy"].iloc[0] <= 1
    assert table["entropy"].iloc[-1] < 0.9
    assert table["kl"].iloc[0] == pytest.approx(0.01, rel=0.1)


@pytest.mark.parametrize("kind", ["electro_optic", "function"])
def test_the_share_of_saturated_nodes_is_that_of_the_curves_flat_parts(kind):
    """Over a uniform phase, |sin 2z| is under a tenth for (2/π) asin(0.1) of the nodes."""
    loop = {"kind": kind, "function": "probes:cosine_squared", "nodes": 3000, "kappa": 0}
    loop = {f"reservoir.{key}": value for key, value in loop.items()} | {"reservoir.bias": 0}
    changes = SMALL | loop | {"steps": 200, "agent.batch_size": 1}
    wide, narrow = (preset(changes=changes | {"reservoir.mu": mu}) for mu in (8, 0.01))
    shares = np.nanmean(trained([wide, narrow], [0, 0]).diagnostics.table(2)[..., -1], axis=1)
    np.testing.assert_allclose(shares, [2 / np.pi * np.arcsin(0.1), 0], atol=0.012)


def test_a_long_run_has_few_marks_and_a_resumed_one_has_them_all(command):
    words = ["train", "reservoir.nodes=4", "steps=12800", "agent.batch_size=1"]
    command(*words, "hydra.run.dir=whole")
    assert stop_after(5, *words, "hydra.run.dir=run") > 128
    command("resume", "run")
    found, expected = (rc_rl.load(name).diagnostics() for name in ("run", "whole"))
    assert found.equals(expected)
    assert 128 <= len(found) <= 132


class Walk(Task, ids=["Walk-v0"]):
    """It pays to walk right, where random play never gets far. `flag` is 0 or 1."""

    spec = TaskSpec(names=("place", "flag"), offset=(0, 0), scale=(1, 1), actions=2, max_steps=100)
    state_size = 2

    def start(self, draws):
        return draws.round() * draws.new_tensor([0, 1])

    def move(self, state, action):
        step = 2.0 * action - 1
        return state + torch.stack([step, 0 * step], 1), step, state[:, 0] < -999


def test_a_scale_widens_to_the_states_that_the_policy_reaches():
    changes = BRIEF | {"env.id": "Walk-v0", "steps": 20_000, "agent.novelty": 0}
    choices = {}, {"env.scaling": "random_play"}, {"env.scale": 3}
    follows, fixed, typed = (rc_rl.train("general", **changes | c).policy(0) for c in choices)
    assert follows["offset"][0] + follows["scale"][0] > 70 > 3 * fixed["scale"][0]
    lower_ends = [each["offset"][0] - each["scale"][0] for each in (follows, fixed)]
    assert lower_ends[0] == pytest.approx(lower_ends[1], abs=2)
    assert (follows["offset"][1], follows["scale"][1]) == (fixed["offset"][1], fixed["scale"][1])
    assert typed["scale"].tolist() == [3, 3]
