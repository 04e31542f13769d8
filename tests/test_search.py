"""A search, from its first trial to a preset."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import BRIEF, ROOT, SMALL_ARGS, page_text, read_csv, stop_after, write_preset

import rc_rl
from rc_rl import cli

pytest.importorskip("optuna")

SEARCH = ["train", "-m", "search=optuna", "hydra.sweeper.n_trials=4", "hydra.sweeper.n_jobs=2"]
ONE_ROUND = [*SEARCH, "hydra.sweeper.n_trials=2", "retrain_seeds=0"]


def test_the_best_point_is_retrained_marked_and_written_as_a_preset(command):
    words = [*SMALL_ARGS, "seed=5", "num_seeds=2", "retrain_seeds=3", "hydra.sweep.dir=run"]
    printed = command(*SEARCH, *words)
    results, fresh = rc_rl.load("run"), rc_rl.load("run/best")
    assert (len(results), len(results.run.plan.batches)) == (8, 2)
    assert results.swept == ["reservoir.kappa", "agent.alpha"]
    assert (results["reservoir.kappa"][0], results["agent.alpha"][0]) == (0.9, 0.02)  # the preset's
    scores = results.mean_return.reshape(4, 2).mean(1)
    best = yaml.safe_load(Path("run/optimization_results.yaml").read_text())
    assert best["best_value"] == pytest.approx(scores.max())
    assert fresh.seed.tolist() == [7, 8, 9]
    assert fresh.points[0].settings == results.points[scores.argmax()].settings
    honest = f"On fresh seeds: mean return {fresh.mean_return.mean():.1f}"
    assert honest in printed

    command("report", "run", "--formats", "svg")
    assert honest in page_text("run/report/report.html")
    assert page_text("run/report/report.html").count("★ best of the search") == 1
    command("train", "--config-dir", "run", "experiment=best", "seed=7", "hydra.run.dir=again")
    np.testing.assert_array_equal(rc_rl.load("again").returns[0], fresh.returns[0])


@pytest.mark.draws
@pytest.mark.filterwarnings("error:constrained_layout")
def test_a_stopped_search_ends_as_an_unbroken_one_wherever_it_is_resumed(command, monkeypatch):
    write_preset("mine", "defaults: [general]\n" + yaml.safe_dump({"steps": 900}))
    words = [*SEARCH, "--config-dir", "mine", "experiment=mine", "retrain_seeds=1", "final_steps=0"]
    words += ["env.max_steps=20"]  # so that no episode is played out for long
    words += [f"{key}={value}" for key, value in BRIEF.items() if key != "steps"]
    command(*words, "hydra.sweep.dir=whole")
    assert stop_after(9, *words, "hydra.sweep.dir=run") > 128
    assert len(read_csv("run/search/trials.csv")) == 2
    shutil.rmtree("mine")
    monkeypatch.chdir("whole")
    assert stop_after(7, "resume", "../run") > 128  # now in the retraining
    command("resume", "../run")
    for file in "search/trials.csv", "summary.csv", "best/summary.csv", "experiment/best.yaml":
        assert Path("../run", file).read_text() == Path(file).read_text()
    command("train", "--config-dir", "../run", "experiment=best", "seed=1", "hydra.run.dir=again")
    np.testing.assert_array_equal(rc_rl.load("again").returns, rc_rl.load("best").returns)


@pytest.mark.parametrize(
    ("words", "keys"),
    [
        ("experiment=maze", ["agent.eta", "agent.eta_critic"]),
        ("experiment=cartpole_no_velocity reservoir.kappa=0.5", ["agent.ridge"]),
        ("reservoir.kind=mackey_glass agent.alpha=0.1", ["reservoir.eta"]),
        ("reservoir.mu=interval(1,2)", ["reservoir.kappa", "agent.alpha", "reservoir.mu"]),
        ("search=own reservoir.nodes=range(8,12) reservoir.mask=binary,uniform", None),
    ],
)
def test_the_space_follows_the_components_and_the_words(command, words, keys):
    command(*ONE_ROUND, *words.split(), "episodes=2", "hydra.sweep.dir=run")
    assert rc_rl.load("run").swept == (keys or ["reservoir.nodes", "reservoir.mask"])


def test_a_search_goes_on_after_an_invalid_proposal_and_says_if_all_are(command, capsys):
    words = [*SEARCH, *SMALL_ARGS, "retrain_seeds=0"]
    command(*words, "agent.gamma=interval(0.4,2)", "hydra.sweep.dir=run")
    assert 0 < len(rc_rl.load("run")) < 4
    assert cli.run([*words, "agent.gamma=interval(2,3)"]) == 1
    assert "error: Every trial of the search failed" in capsys.readouterr().err


def test_a_continued_study_tries_new_points(command):
    study = ["hydra.sweeper.storage=sqlite:///study.db", "hydra.sweeper.study_name=one"]
    for folder in "first", "second":
        command(*ONE_ROUND, *SMALL_ARGS, *study, f"hydra.sweep.dir={folder}")
    assert not set(rc_rl.load("first")["agent.alpha"]) & set(rc_rl.load("second")["agent.alpha"])


def test_a_search_that_optuna_2_stopped_resumes(command):
    shutil.unpack_archive(ROOT / "tests/data/format-3-search.zip", "a ?%20")
    run = Path("a ?%20/search")
    before, study = read_csv(run / "search/trials.csv"), (run / "search/study.db").read_bytes()
    command("resume", run)
    after = read_csv(run / "search/trials.csv")
    assert (after[:2], len(after), len(rc_rl.load(run / "best"))) == (before, 6, 1)
    assert (run / "search/study.db.old").read_bytes() == study


@pytest.mark.parametrize("sampler", ["random", "cmaes", "nsgaii"])
def test_another_sampler_searches_with_hydras_own_launcher(command, sampler):
    words = ["hydra/launcher=basic", f"hydra/sweeper/sampler={sampler}", "hydra.sweep.dir=run"]
    command(*SEARCH, "hydra.sweeper.n_trials=3", *SMALL_ARGS, *words)
    best = yaml.safe_load(Path("run/optimization_results.yaml").read_text())
    scores = [rc_rl.load(f"run/{trial}").mean_return.mean() for trial in range(3)]
    assert best["best_value"] == pytest.approx(max(scores))


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("search=own", "nothing to search"),
        ("agent.alpha=tag(log,interval(0,1))", "from above 0"),
        ("hydra.sweeper.n_jobs=0", "1 or more"),
    ],
)
def test_a_bad_search_is_refused(word, message, refusal):
    assert message in refusal(*SEARCH, word)
