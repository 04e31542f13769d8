"""Reports over several tasks, and curves from another tool."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import BRIEF, SMALL, page_text

import rc_rl
from rc_rl.analysis.comparison import comparable_groups
from rc_rl.analysis.groups import groups
from rc_rl.analysis.outside import outside_groups
from rc_rl.analysis.suite import AGGREGATES, bootstrap, profile, suite_of

CURVES = "seed,step,return\n1,0,10\n1,700,30.5\n2,0,12\n2,700,40.5\n"


@pytest.mark.parametrize(("seeds", "tasks"), [(1, 2), (3, 5), (8, 4), (7, 3)])
def test_the_aggregates_are_those_of_agarwal_and_others(seeds, tasks):
    table = np.random.default_rng(seeds).normal(0.7, 0.5, (seeds, tasks))
    found = [aggregate(list(table.T)) for aggregate in AGGREGATES.values()]
    expected = stats.trim_mean(table, 0.25, None), np.median(table.mean(0)), table.mean()
    np.testing.assert_allclose(found, [*expected, 1 - table.clip(max=1).mean()])
    assert profile(list(table.T), np.array([0.5])).value == pytest.approx((table > 0.5).mean())


def test_the_interval_is_that_of_a_stratified_bootstrap_and_each_task_counts_alike():
    scores = list(np.random.default_rng(0).normal([[0], [1], [5]], 1, (3, 12)))
    found = bootstrap(AGGREGATES["Mean"], scores)
    oracle = stats.bootstrap(
        scores, lambda *own, axis: np.mean(own, (0, axis)), method="percentile", rng=1
    )
    np.testing.assert_allclose(found[1:], oracle.confidence_interval, atol=0.03)
    assert AGGREGATES["IQM"]([np.zeros(2), np.ones(30)]) == pytest.approx(0.5)


def test_folders_of_several_tasks_and_another_tools_curves_make_one_suite(command):
    for task in "CartPole-v1", "Pendulum-v1":
        settings = BRIEF | {"env.id": task, "env.max_steps": 30, "evaluate_every": 350}
        kinds = {"reservoir.kind": ["parallel", "esn"]}
        rc_rl.train("general", folder=task, num_seeds=2, sweep=kinds, **settings)
    rows = [
        (t, s, n, v)
        for t, v in [("CartPole-v1", 30), ("Pendulum-v1", -20)]
        for s in "ab"
        for n in (0, 700)
    ]
    pd.DataFrame(rows, columns=["env_id", "seed", "step", "return"]).to_csv("<b>PPO$.csv")
    Path("scales.csv").write_text("task,low,high\nCartPole-v1,0,60\n")
    options = "--curves", "<b>PPO$.csv", "--references", "scales.csv", "--formats", "svg"
    command("report", "CartPole-v1", "Pendulum-v1", *options, "--out", "suite")

    scores = pd.read_csv("suite/suite-scores.csv")
    assert scores["score"][scores["method"] == "<b>PPO$"].tolist() == [0.5, 0.5, 1, 1]
    pendulum, own = rc_rl.load("Pendulum-v1"), scores[scores["task"] == "Pendulum-v1"]
    expected = (pendulum.final_return - pendulum.random_return) / (-20 - pendulum.random_return)
    np.testing.assert_allclose(np.sort(own["score"])[:4], np.sort(expected))
    found = pd.read_csv("suite/suite-aggregates.csv").query("aggregate == 'IQM'")
    for method, value in zip(found["method"], found["value"], strict=True):
        assert value == pytest.approx(
            stats.trim_mean(scores["score"][scores["method"] == method], 0.25)
        )
    for figure in "curves", "evaluations", "suite":
        assert "<b>PPO$" in set(pd.read_csv(f"suite/{figure}.csv")["point"])
    assert "<b>" not in Path("suite/report.html").read_text()
    assert page_text("suite/report.html").count("Comparison with") == 2
    assert "median solved_at" not in page_text("suite/report.html")


def test_extended_runs_are_one_method_and_a_file_cannot_take_the_place_of_our_own():
    firsts = [rc_rl.train(env=task, **SMALL) for task in ("CartPole-v1", "CartPole-v0")]
    seconds = [rc_rl.train(init=run.folder) for run in firsts]
    methods = suite_of(comparable_groups(firsts + seconds), {}).methods
    assert [len(own) for own in methods.values()] == [2, 2]
    played = comparable_groups(firsts)
    Path("rc_rl.csv").write_text("task,seed,step,return\nCartPole-v1,0,9,5\nCartPole-v0,0,9,6\n")
    methods = suite_of(played + outside_groups(Path("rc_rl.csv"), played), {}).methods
    assert list(methods) == ["rc_rl", "rc_rl (from a file)"]


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return groups(rc_rl.train(folder=tmp_path_factory.mktemp("run"), **SMALL))


@pytest.mark.parametrize(
    "text",
    [
        CURVES,
        "\ufeffPPO on CartPole\r\n\r\n" + CURVES.upper().replace("\n", "\r\n\r\n"),
        CURVES.replace(",", ";").replace(".", ","),
        CURVES.replace(",", "\t").replace("return", "Mean reward"),
    ],
)
def test_curves_read_alike_however_they_were_saved(ours, text):
    Path("ppo.csv").write_text(text, newline="")
    (group,) = outside_groups(Path("ppo.csv"), ours)
    assert (group.label, group.agents["final_return"].tolist()) == ("ppo", [30.5, 40.5])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CURVES.replace("step", "x"), "needs a line of headings"),
        (CURVES.replace("30.5", "n/a"), "line 3: 'n/a'"),
        (CURVES.replace("700", '"1,700"'), "line 3: '1,700'"),
        (CURVES.replace(",", ";").replace("700", "1.700"), "line 3: '1.700'"),
        (CURVES.replace("0,10", "0,10,5"), "more cells than there are headings"),
        (CURVES.replace("seed", "task"), "no run has the task '1'"),
        (CURVES.replace("seed", "worker"), "add a column seed"),
    ],
)
def test_bad_curves_are_refused_with_their_cause(ours, text, message):
    Path("ppo.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        outside_groups(Path("ppo.csv"), ours)


def test_a_report_imports_nothing_that_a_run_names(monkeypatch):
    rc_rl.train("lab", folder="run", **BRIEF | {"env.id": "probes:Chain-v0"})
    monkeypatch.setitem(sys.modules, "probes", None)
    assert "Fibre length" in page_text(rc_rl.report("run"))
