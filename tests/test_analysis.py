"""`evaluate`, `export` and `report`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence
from support import SMALL, SMALL_ARGS, page_text, read_csv, stop_after

import rc_rl
from rc_rl.analysis.evaluate import evaluate


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return rc_rl.train(folder=tmp_path_factory.mktemp("run"), seed=500, num_seeds=3, episodes=60)


@pytest.fixture
def run(original):
    """A trained CartPole run in the folder `run`."""
    return rc_rl.load(shutil.copytree(original.folder, "run"))


@pytest.mark.draws
def test_evaluate_plays_gymnasium_and_leaves_the_run_alone(run, command):
    before = {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}
    assert "Gymnasium's CartPole-v0" in command("evaluate", "run", "episodes=5")
    command("evaluate", "run", "episodes=5", "reservoir.phi=0.8")
    trained, drifted = (
        [float(row["mean_return"]) for row in read_csv(f"run/{name}/evaluation.csv")]
        for name in ("evaluation", "evaluation-2")
    )
    assert np.median(trained) > 190
    assert max(drifted) < 50
    frames = ImageSequence.Iterator(Image.open("run/evaluation/episode.gif"))
    assert sum(frame.info["duration"] for frame in frames) > 3000  # equal frames are merged
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize(
    ("experiment", "settings"),
    [
        ("maze", {"env.layout": "easy", "episodes": 900, "env.id": "rc_rl.envs:rc_rl/Maze-v0"}),
        ("cartpole", SMALL | {"env.id": "probes:Chain-v0", "episodes": 60}),
    ],
)
def test_evaluate_other_tasks(experiment, settings):
    results = rc_rl.train(experiment, folder="run", num_seeds=2, **settings)
    assert (evaluate(results, {"episodes": 3}).returns == 1).all()


def test_the_export_gives_the_agents_q_values(run, command):
    command("export", "run", "--seed", 501, "--sample-rate", 5e7)
    agent = dict(np.load("run/export/agent.npz"))
    q_values = agent["node_states"] @ agent["weights"].T
    np.testing.assert_allclose(q_values, agent["q_values"], rtol=1e-5, atol=1e-3)
    np.testing.assert_array_equal(agent["weights"], run.policy(1)["weights"])
    assert (agent["tau"], agent["mask_period"]) == pytest.approx((29.95e-6, 30e-6))

    def table(name):
        return np.loadtxt(f"run/export/{name}.csv", delimiter=",", skiprows=1)

    np.testing.assert_array_equal(table("mask"), agent["mask"])
    np.testing.assert_array_equal(table("weights").T, agent["weights"])
    first = 0.8 * agent["mask"] @ np.append(agent["observations"][0] / agent["scale"], 1)
    expected = np.column_stack([np.arange(1500) / 5e7, first[np.arange(1500) * 2 // 5]])
    np.testing.assert_allclose(table("waveform")[:1500], expected, rtol=1e-5, atol=1e-7)
    again = rc_rl.ElectroOpticReservoir([0], 4, mask_file="run/export/mask.csv")
    np.testing.assert_array_equal(again.mask[0], agent["mask"])


def test_a_least_squares_export_has_its_constant(command):
    command("train", "experiment=cartpole_no_velocity", "episodes=15", "hydra.run.dir=run")
    command("export", "run")
    agent = np.load("run/export/agent.npz")
    assert agent["input_names"].tolist() == ["position", "angle"]
    assert len(agent["u"]) == 128 * (10 + len(agent["actions"]))  # the wash-out comes first
    values = agent["node_states"] @ agent["weights"].T + agent["q_offset"]
    np.testing.assert_allclose(values, agent["q_values"], atol=1e-3)


@pytest.mark.parametrize(
    ("sweep", "figures"),
    [
        (["reservoir.kappa=0,0.9", "reservoir.mu=0.4,0.8"], {"heatmap", "heatmap-mean"}),
        (["reservoir.mask=uniform,binary"], {"sweep", "sweep-mean"}),
        (
            ["reservoir.mu=1,2,3", "reservoir.reset=true,false", "agent.batch_size=1"],
            {"heatmap", "heatmap-mean", "sweep", "sweep-mean"},
        ),
        (["experiment=maze", "agent.clocks=2"], {"path", "clocks"}),
        (["experiment=maze,cartpole"], {"path", "clocks", "suite"}),
    ],
)
def test_a_report_is_one_page_with_its_figures(command, sweep, figures):
    command("train", "-m", *SMALL_ARGS, "num_seeds=3", *sweep, "hydra.sweep.dir=run")
    command("report", "run")
    expected, tables = figures | {"curves"}, {"suite-scores", "suite-aggregates"}
    for kind in "png", "pdf", "csv":
        assert {path.stem for path in Path("run/report").glob(f"*.{kind}")} - tables == expected
    page = Path("run/report/report.html").read_text()
    assert page.count("src=") == page.count('src="data:image/png') == len(expected)
    assert "href=" not in page


def test_runs_are_compared_and_new_seeds_pooled(command):
    for name, settings in {
        "a": ["seed=0"],
        "b": ["seed=3"],
        "<b>$_$": ["agent.alpha=1000"],
    }.items():
        command("train", *SMALL_ARGS, "num_seeds=3", *settings, f"hydra.run.dir='{name}'")
    command("report", "a", "b", "<b>$_$", "--out", "both")
    text = page_text("both/report.html")
    assert all(
        part in text
        for part in ("9 agents at 2 points", "3 diverged", "Comparison with a and 1 more", "<b>$_$")
    )
    assert "<b>" not in Path("both/report.html").read_text()


def test_an_unfinished_run_is_labelled(command, refusal):
    stop_after(3, "train", *SMALL_ARGS, "episodes=50", "num_seeds=2", "hydra.run.dir=run")
    assert "unfinished" in command("report", "run")
    assert "Unfinished: 2 of the 2 agents" in page_text("run/report/report.html")
    assert "2 agents have not finished training, and play" in command(
        "evaluate", "run", "episodes=1"
    )
    for file in Path("run/batches/0000").glob("checkpoint*"):
        file.unlink()
    assert "rc-rl resume" in refusal("evaluate", "run")
    assert "rc-rl resume" in refusal("export", "run")


def test_a_formula_in_a_setting_stays_text(command):
    for name in "=1+1", "b":
        Path(name).write_text("S.G")
    command(
        "train",
        "-m",
        "experiment=maze",
        "episodes=1",
        "env.layout_file='=1+1',b",
        "hydra.sweep.dir=run",
    )
    assert [row["env.layout_file"] for row in read_csv("run/summary.csv")] == ["'=1+1", "b"]


def rewrite_plan(**changes):
    Path("run/run.json").write_text(
        json.dumps(json.loads(Path("run/run.json").read_text()) | changes)
    )


@pytest.mark.parametrize("name", ["report", "evaluate", "export", "resume"])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: shutil.rmtree("run"), "not a folder"),
        (lambda: Path("run/run.json").unlink(), "no run.json"),
        (lambda: Path("run/run.json").write_text("{"), "run.json is damaged"),
        (lambda: Path("run/run.json").write_text('{"name": 1}'), "not written by rc_rl"),
        (lambda: rewrite_plan(format=5), "Upgrade rc_rl"),
        (lambda: rewrite_plan(batches=[[[7, 0, 3]]]), "run.json is damaged"),
        (lambda: rewrite_plan(id="other"), "another run"),
        (lambda: Path("run/batches/0000/outcome.npz").write_bytes(b"PK"), "outcome.npz is damaged"),
    ],
)
def test_a_bad_folder_names_the_cause(run, refusal, name, spoil, message):
    spoil()
    assert message in refusal(name, "run")


def test_foreign_weights_and_damaged_provenance_are_noticed(run, refusal):
    np.savez("run/batches/0000/policy.npz", **run.policy(np.arange(3)), owner="another/0")
    assert "policy.npz belongs to another run" in refusal("export", "run")
    Path("run/batches/0000/provenance.json").write_text("[{")
    assert "provenance.json is damaged" in refusal("report", "run")


def test_bad_requests(run, refusal, command):
    command("train", "experiment=maze", "episodes=1", "hydra.run.dir=maze")
    for arguments, message in {
        "report run run": "given twice",
        "report run --out maze": "not an empty folder",
        "evaluate run reservoir.nodes=5": "cannot differ from training",
        "evaluate run reservoir.noize=1": "Did you mean reservoir.noise",
        "evaluate run reservoir.noise=-1": "out of range",
        "evaluate maze reservoir.noise=1": "no effect",
        "export run --seed 1": "500 to 502",
        "export run --row 3": "rows are 0 to 2",
        "export run --sample-rate 1000": "one sample per node",
        "export run --sample-rate 1e15": "the limit is",
        "export maze": "no reservoir",
        "fly": "not a command",
    }.items():
        assert message in refusal(*arguments.split())
