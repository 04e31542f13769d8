"""The gradient for a mask against finite differences, and what a learned mask is part of."""

import numpy as np
import pytest
import torch
from support import preset, stop_after

import rc_rl
from rc_rl.controllers import Controllers

PERIODS, COPIES = 14, 3
BRIEF = {"steps": 2400, "agent.copies": 3, "agent.rollout": 100, "reservoir.nodes": 12}
BRIEF |= {"agent.learn_mask": True}
EXACT = {"kind": "electro_optic", "points": 1, "kappa": 0.8, "mu": 0.6, "tau_high": 1e-6}


def played(reservoir, inputs, begins):
    yes = torch.ones(COPIES, dtype=torch.bool)
    return torch.stack([reservoir.step(u, yes, ~b) for u, b in zip(inputs, begins, strict=True)])


@pytest.mark.parametrize(
    ("loop", "tolerance"),
    [
        (EXACT, 0.005),
        (EXACT | {"delay_nodes": 5, "theta": 1e-9, "phi": -0.5, "beta": 1.2}, 0.005),
        (EXACT | {"delay_nodes": 29, "tau_high": None, "drive_gain": 1.3}, 0.005),
        ({"kind": "mackey_glass", "points": 1, "theta": 3e-10, "mu": 0.3}, 0.02),
        # Here late echoes spill into the next node, which the gradient leaves out.
        ({"kind": "electro_optic", "mask": "sections", "kappa": 0.9, "theta": 1.6e-8}, 0.05),
        (EXACT | {"kind": "series", "loops": ["a", "b"], "without_last_action": []}, 0.005),
        (EXACT | {"kind": "parallel"}, 0.005),
    ],
)
def test_the_gradient_agrees_with_finite_differences(loop, tolerance):
    """The loss is a random sum of the node states, over episodes that begin at random."""
    changes = {f"reservoir.{key}": value for key, value in loop.items()}
    config = preset("general", BRIEF | {"reservoir.tau_low": 1.59e-9} | changes)
    reservoir, random = Controllers([config], [0]).reservoir, torch.Generator().manual_seed(0)
    inputs = torch.randn(PERIODS, COPIES, reservoir.inputs, generator=random) / 3
    begins = torch.rand(PERIODS, COPIES, generator=random) < 0.15
    begins[0] = True
    states = played(reservoir, inputs, begins)
    factors = torch.randn(states.shape, generator=random)
    masks = reservoir.learnable_masks()
    assert masks

    for mask in masks:
        response = mask.response(slice(None), inputs[None], states[None], begins[None])
        for_levels = response.gradient_for_levels(factors[..., mask.nodes].flatten(0, 1)[None])
        found = response.sources[0].T @ for_levels[0]
        expected, first = torch.zeros_like(found), mask.rows.clone()
        for place in [*np.ndindex(found.shape)][:: max(found.numel() // 24, 1) | 1]:
            for sign in 1, -1:
                mask.rows[0][place] += sign * 0.01
                expected[place] += sign * (factors * played(reservoir, inputs, begins)).sum() / 0.02
                mask.rows.copy_(first)
        assert (found * (expected != 0) - expected).norm() < tolerance * expected.norm()

        step = torch.randn(first.shape, generator=random)
        change = response.change_of_states(response.sources @ step)
        through_the_loop = (
            change.view(factors[..., mask.nodes].shape) * factors[..., mask.nodes]
        ).sum()
        assert float(through_the_loop) == pytest.approx(float((found * step).sum()), rel=1e-3)


def test_a_few_nodes_learn_far_better_with_it():
    changes = {"env.id": "Pendulum-v1", "steps": 80_000, "reservoir.nodes": 12, "final_steps": 3000}
    changes |= {"agent.gamma": 0.99}
    results = rc_rl.train("lab", num_seeds=4, sweep={"agent.learn_mask": [False, True]}, **changes)
    fixed, learned = np.median(results.final_return.reshape(2, 4), axis=1)
    assert learned > fixed + 200


def test_the_learned_mask_is_part_of_the_trained_agent(command):
    words = ["train", "experiment=lab", *(f"{key}={value}" for key, value in BRIEF.items())]
    command(*words, "hydra.run.dir=run")
    mask = rc_rl.load("run").policy(0)["mask"]
    drawn = Controllers([preset("lab", BRIEF)], [0]).policy()["mask"][0].numpy()
    assert 0.01 < np.abs(mask - drawn).max() < 5

    command("export", "run")
    np.testing.assert_array_equal(np.load("run/export/agent.npz")["mask"], mask)
    command("evaluate", "run", "episodes=1", "reservoir.kind=bench", "reservoir.bench=probes:Bench")
    kept = rc_rl.train(init="run", agent={"learn_mask": False}).policy(0)["mask"]
    np.testing.assert_array_equal(kept, mask)
    from_its_file = {"reservoir.mask_file": "run/export/mask.csv", "agent.learn_mask": False}
    again = rc_rl.train("lab", **BRIEF | from_its_file).policy(0)["mask"]
    np.testing.assert_allclose(again, mask, atol=1e-6)

    assert stop_after(15, *words, "hydra.run.dir=stopped") > 128
    np.testing.assert_array_equal(rc_rl.load("stopped").policy(0)["mask"], mask)


def test_a_bench_learns_its_mask_from_its_own_samples():
    bench = {"reservoir.kind": "bench", "reservoir.bench": "probes:Bench", "agent.copies": 1}
    changes = BRIEF | bench | {"steps": 400}
    drawn = Controllers([preset("lab", changes)], [0]).policy()["mask"][0].numpy()
    assert 0.01 < np.abs(rc_rl.train("lab", **changes).policy(0)["mask"] - drawn).max() < 5
