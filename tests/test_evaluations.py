"""Greedy evaluations in training, the best policy, the stop at a target, and the kept critic."""

import numpy as np
import pytest
from support import BRIEF, SMALL, after_chunks, assert_same_run, page_text, read_board, read_csv

import rc_rl

NATURAL = "general", BRIEF | {"steps": 2000, "reservoir.drift_rate": 1e-5, "env.max_steps": 60}
Q_LEARNING = "cartpole", SMALL | {"episodes": 60, "env.max_steps": 60}


@pytest.mark.parametrize(("experiment", "settings"), [NATURAL, Q_LEARNING])
def test_evaluations_leave_training_alone_and_do_not_depend_on_the_batch(experiment, settings):
    plain = rc_rl.train(experiment, num_seeds=3, **settings)
    settings = settings | {"evaluate_every": 400, "evaluation_episodes": 2, "env.processes": 1}
    whole = rc_rl.train(experiment, num_seeds=3, **settings)
    assert_same_run(plain, whole)
    table = whole.evaluations()
    assert list(table) == ["row", "seed", "step", "return"]
    last = settings.get("steps", whole.lengths[2].sum())
    assert table["step"][table["row"] == 2].tolist() == [*range(400, last, 400), last]

    alone = rc_rl.train(experiment, seed=2, **settings)
    assert alone.evaluations()["return"].tolist() == table["return"][table["row"] == 2].tolist()
    np.testing.assert_equal(alone.at_best().policy(0), whole.at_best().policy(2))
    calls = iter(range(10**6))
    with after_chunks(0):  # every stop is soon, so some fall within an evaluation
        options = {"callback": lambda progress: next(calls) % 7 != 6}
        run = rc_rl.train(experiment, num_seeds=3, **options, **settings)
        for _ in range(3):
            run = rc_rl.resume(run, **options)
    run = rc_rl.resume(run, env={"processes": 2})
    assert run.evaluations().equals(table)
    np.testing.assert_array_equal(run.best_return, whole.best_return)


def test_the_best_policy_is_kept_scored_again_and_shown(command):
    settings = NATURAL[1] | {"evaluate_every": 250, "agent.kl_start": 3, "agent.kl_final": 3}
    results = rc_rl.train("general", folder="run", num_seeds=4, **settings)
    table = results.evaluations()[::-1]
    assert (results.best_step == table["step"][table.groupby("row")["return"].idxmax()]).all()
    row = int(results.best_step.argmin())
    best = results.at_best()
    assert results.best_step[row] < 2000
    assert not np.array_equal(best.policy(row)["weights"], results.policy(row)["weights"])
    assert best.final_return[row] == results.best_return[row] != results.final_return[row]
    assert "best_return" in read_csv("run/summary.csv")[0]
    board = read_board("run/tensorboard/CartPole-v1")["evaluation/iqm"]
    assert [step for step, _ in board] == list(range(250, 2001, 250))
    assert board[0][1] == pytest.approx(np.sort(table["return"][table["step"] == 250])[1:3].mean())

    command("export", "run", "--best", "--row", row)
    weights = np.load("run/export/agent.npz")["weights"]
    np.testing.assert_array_equal(weights, best.policy(row)["weights"][:, :-1])
    again = rc_rl.train(init="run", init_best=True, learning=False, seed=row, steps=100)
    np.testing.assert_array_equal(again.policy(0)["weights"], best.policy(row)["weights"])
    command("report", "run", "--formats", "svg")
    assert "Greedy returns during training" in page_text("run/report/report.html")


@pytest.mark.parametrize(("experiment", "settings"), [NATURAL, Q_LEARNING])
def test_an_agent_ends_with_the_policy_that_reached_its_target(experiment, settings):
    settings = settings | {"evaluate_every": 200, "evaluation_episodes": 2, "num_seeds": 3}
    free = rc_rl.train(experiment, **settings).evaluations()
    target = free["return"][free["step"] <= 600].max()
    results = rc_rl.train(experiment, stop_at_return=target, **settings)
    firsts = free[free["return"] >= target].groupby("row")["step"].min()
    assert results.stopped_at_step.tolist() == firsts.reindex(range(3), fill_value=0).tolist()
    row = firsts.idxmin()
    assert results.lengths[row].sum() < firsts[row] + 400
    np.testing.assert_equal(results.policy(row), results.at_best().policy(row))
    alone = rc_rl.train(
        experiment, stop_at_return=target, **settings | {"num_seeds": 1, "seed": row}
    )
    assert alone.final_return[0] == results.final_return[row]
    np.testing.assert_array_equal(
        alone.lengths[0, : alone.played[0]], results.lengths[row, : results.played[row]]
    )
    assert np.isfinite(rc_rl.plot.curves(results).lines[0].get_ydata()).all()


def test_a_run_that_reached_its_target_is_extended_from_the_exploration_that_it_had():
    settings = NATURAL[1] | {"steps": 20_000, "evaluate_every": 200, "stop_at_return": 1}
    first = rc_rl.train("general", **settings)
    second = rc_rl.train(init=first.folder, steps=400)
    assert second["agent.entropy_start"] == pytest.approx(first["agent.entropy_start"], rel=0.1)


def test_a_run_is_extended_with_its_critic_unless_the_task_changes():
    settings = {"env.id": "Pendulum-v1", "reservoir.nodes": 24, "final_steps": 0}
    first = rc_rl.train("general", folder="first", steps=20_000, **settings)
    same = rc_rl.train(init="first", steps=10**6, callback=lambda progress: False)
    other = rc_rl.train(init="first", steps=800, final_steps=0, **{"env.max_steps": 150})
    start = same.run.batch(0).read_start(required=True)
    np.testing.assert_array_equal(start["critics"][0], first.policy(0)["critics"])
    assert np.abs(start["critics"]).max() > 1
    assert same["agent.gamma"] == 0.97
    assert "critics" not in other.run.batch(0).read_start(required=True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("experiment=general evaluate_every=10", "Give 800 or more"),
        ("stop_at_return=9 reservoir.kind=bench reservoir.bench=probes:Bench", "disturb a bench"),
    ],
)
def test_an_evaluation_that_cannot_be_made_is_refused(words, message, refusal):
    assert message in refusal("train", *words.split())
