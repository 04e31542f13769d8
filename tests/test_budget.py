"""`steps=` as the budget, and random play as the score to beat."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from support import BRIEF, SMALL_ARGS, page_text, preset, read_board, read_csv, trained

import rc_rl
from rc_rl.envs.random_play import random_play
from rc_rl.results.measures import by_steps, step_of

BRIEF_ARGS = ["experiment=general", *(f"{key}={value}" for key, value in BRIEF.items())]


@pytest.mark.parametrize("experiment", ["general", "cartpole"])
@pytest.mark.parametrize("steps", [2, 333])
def test_an_agent_takes_exactly_its_steps(experiment, steps, device):
    """Every episode has two steps, so many end in each chunk."""
    changes = BRIEF | {"env.id": "probes:Chain-v0", "steps": steps, "agent.memory_size": 9}
    record = trained(preset(experiment, changes), [0, 1], device).record
    assert record.used().tolist() == [steps, steps]
    assert (record.episodes()["lengths"] == 2).all()
    assert record.episodes()["lengths"].shape == (2, steps // 2)
    assert np.isin(record.episodes()["returns"], [-1, 1]).all()


def test_typed_settings_outrank_what_the_preset_has_in_their_place():
    assert trained(preset("general", {"episodes": 21}), [0]).record.played.tolist() == [21]
    values = preset("general", {"reservoir.kappa": 0, "reservoir.slow.kappa": 0.5}).values
    kappas = [values[f"reservoir.{loop}.kappa"] for loop in ("memory", "slow", "nonlinear")]
    assert kappas == [0, 0.5, 0]


def test_curves_by_steps():
    values, lengths = np.array([[1, 3, 8, np.nan]]), np.array([[10, 10, 20, 0]])
    means = by_steps(values, lengths, np.array([0, 5, 20, 30, 40, 50]))
    np.testing.assert_allclose(means, [[1, (0.5 + 3) / 1.5, 8, 8, 8]])
    assert [step_of(np.array([n]), lengths)[0] for n in range(4)] == [0, 1, 11, 21]


def test_every_output_is_against_steps(command):
    run = ["env.id=probes:Matching-v0", "env.max_steps=4", "env.solved_return=0.5", "num_seeds=2"]
    closing = command("train", "-m", *BRIEF_ARGS, "steps=600,900", *run, "hydra.sweep.dir=run")
    results = rc_rl.load("run")
    assert results.played.tolist() == [150, 150, 225, 225]
    assert results.returns.shape == results.lengths.shape == (4, 225)
    assert np.isnan(results.returns[0, 150:]).all()
    assert not results.lengths[0, 150:].any()
    assert "step 1" in closing
    assert read_csv("run/summary.csv")[0]["solved_at_step"] == "1"

    board = read_board("run/tensorboard/steps=900")
    steps, lengths = zip(*board["train/length"], strict=True)
    assert (steps[-1], len(set(steps))) == (900, len(steps))
    np.testing.assert_allclose(lengths, 4)
    panel = rc_rl.plot.curves(results, Figure().subplots())
    assert panel.get_xlabel() == "Steps"
    assert 890 < max(line.get_xdata()[-1] for line in panel.lines) <= 900
    command("report", "run")
    assert "after 600 steps" in page_text("run/report/report.html")


def test_random_play_has_the_statistics_of_uniform_actions():
    (play,) = random_play([preset("general", {"env.id": "probes:Switches-v0"}).task], "auto")
    assert play.returns.mean() == pytest.approx(5 / 12, abs=0.04)
    assert (play.mean, play.deviation) == pytest.approx((0.5, 12**-0.5), abs=0.03)
    config = preset("general", {"env.id": "probes:Matching-v0", "env.max_steps": 30, "steps": 1})
    (play,) = random_play([config.task], "auto")
    assert play.returns.mean() == pytest.approx(10, abs=1)
    inputs = trained(config, [0]).inputs  # a one-hot code, and two numbers of 500 ± 100
    np.testing.assert_allclose(inputs.offset[0], [0, 0, 0, 500, 500], atol=8)
    crowding = np.sqrt((3 * 2 / 9 + 2 / 4) / (2 / 4))
    np.testing.assert_allclose(inputs.scale[0] / crowding, [1, 1, 1, 200, 200], rtol=0.05)


def test_a_run_near_random_play_says_so_and_names_a_preset(command):
    chance = "agent.alpha=0", "episodes=60", "env.id=probes:Chain-v0"
    closing = command("train", *SMALL_ARGS, *chance, "hydra.run.dir=run")
    command("report", "run")
    for text in closing, page_text("run/report/report.html"):
        assert "not clearly above random play. Try experiment=general" in text
        assert f"{rc_rl.load('run').random_return[0]:.2f}" in text
    learned = command("train", *SMALL_ARGS, *chance[1:], "hydra.run.dir=learned")
    assert "random play" in learned
    assert "not clearly" not in learned


def test_no_verdict_if_the_steps_leave_too_few_episodes_for_one():
    short = {"env.max_steps": 5, "reservoir.nodes": 8}  # every episode has full marks
    results = rc_rl.train(**short, sweep={"final_steps": [0, None], "steps": [400, 600]})
    assert results.status.tolist() == ["finished", "solved", "solved", "solved"]
    assert results.solved_at.tolist() == [0, 1, 81, 1]  # the third only by its final play
