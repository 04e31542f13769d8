"""What was typed is what is trained, by a plain run, by `-m` and by `rc_rl.train`."""

import json
import random
from pathlib import Path

import hydra
import numpy as np
import pytest
import yaml
from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf
from support import SMALL, SMALL_ARGS, stop_after, write_preset

import rc_rl
from rc_rl import cli
from rc_rl.config.keys import freeze, leaves, nest
from rc_rl.errors import UserError
from rc_rl.sweep import execute
from rc_rl.sweep.compose import CONF, PRESETS, VERSION_BASE

VALUES = {
    "seed": [0, 7],
    "num_seeds": [1, 3],
    "episodes": [2, 10],
    "reservoir.kind": ["esn", "electro_optic"],
    "reservoir.kappa": [0, 0.25, -1e-3],
    "reservoir.mu": [1, "${agent.gamma}"],
    "reservoir.nodes": [5, 40],
    "reservoir.adc_bits": [None, 8],
    "reservoir.enabled": [True, False],
    "agent.learner": ["q_learning", "least_squares"],
    "agent.gamma": [0.5, 1],
    "agent.alpha": [1e-5, 0.3],
    "env.max_steps": [None, 20],
    "env.scale": [None, 2, [3]],
}


class PlannedError(Exception):
    pass


@pytest.fixture
def planned(monkeypatch):
    """Call a route, and get the jobs that it would train."""

    def stop(experiment, jobs, callback=None):
        raise PlannedError([(job.point, job.seeds) for job in jobs])

    def jobs_of(route, *arguments, **keywords):
        with pytest.raises(PlannedError) as caught:
            route(*arguments, **keywords)
        return caught.value.args[0]

    monkeypatch.setattr(execute.Experiment, "train", stop)
    return jobs_of


def some_settings(chance):
    keys = chance.sample(sorted(VALUES), chance.randint(0, 6))
    return {key: chance.choice(VALUES[key]) for key in keys}


@pytest.mark.parametrize("seed", range(20))
def test_the_three_routes_give_the_same_config(seed, planned):
    chance = random.Random(seed)
    name, own, typed = (
        chance.choice([*PRESETS, "own"]),
        some_settings(chance),
        some_settings(chance),
    )
    is_own = name == "own" or chance.random() < 0.5  # which may have a shipped preset's name
    write_preset(
        name if is_own else "other", yaml.safe_dump(chance.choice([own, nest(own)])) if own else ""
    )
    words = [f"{key}={v if isinstance(v, str) else json.dumps(v)}" for key, v in typed.items()]
    words = [chance.choice(["", "++"]) + word for word in words]
    words.insert(chance.randint(0, len(words)), f"experiment={name}")

    plain = planned(cli.run, ["train", "--config-dir", "mine", *words])
    assert planned(cli.run, ["train", *words, "-m", "--config-dir", "mine"]) == plain
    assert planned(rc_rl.train, name, config_dir="mine", **nest(typed)) == plain

    shipped = {} if is_own else yaml.safe_load((CONF / f"experiment/{name}.yaml").read_text())
    ((config, seeds),), wanted = plain, dict(leaves(own if is_own else shipped)) | typed
    wanted |= {each: typed[key] for key in typed for each in config.reached_by(key)}
    wanted |= {"steps": None} if "episodes" in typed else {}
    assert config.run.experiment == name
    assert (seeds.start, len(seeds)) == (wanted.pop("seed", 0), wanted.pop("num_seeds", 1))
    for key in wanted.keys() & config.values.keys():
        value = config.values["agent.gamma"] if wanted[key] == "${agent.gamma}" else wanted[key]
        assert config.values[key] in (freeze(value), (value,))


def test_cfg_job_prints_what_would_be_trained(command):
    shown = yaml.safe_load(command("train", "experiment=cartpole_no_velocity", "--cfg", "job"))
    assert (shown["experiment"], shown["reservoir"]["kappa"]) == ("cartpole_no_velocity", 0.9)
    assert "alpha" not in shown["agent"]


def test_a_presets_folder_and_launcher_apply(command, refusal):
    write_preset("own", "hydra: {run: {dir: 'wanted-${seed}'}}")
    command("train", "--config-dir", "mine", "experiment=own", *SMALL_ARGS)
    assert rc_rl.load("wanted-0").finished
    assert rc_rl.train("own", config_dir="mine", seed=1, **SMALL).folder.name == "wanted-1"

    write_preset("stock", "defaults: [override /hydra/launcher: basic]")
    command("train", "--config-dir", "mine", "experiment=stock", *SMALL_ARGS, "hydra.run.dir=run")
    assert rc_rl.load("run/0").finished
    with pytest.raises(UserError, match="another launcher"):
        rc_rl.train("stock", config_dir="mine")
    assert "sets hydra.launcher" in refusal(
        "train", "-m", "--config-dir", "mine", "experiment=cartpole,stock"
    )


@pytest.mark.parametrize("route", ["plain", "-m", "python"])
def test_a_slurm_preset_never_trains_on_the_login_node(route, monkeypatch):
    pytest.importorskip("submitit")

    def submit(logs, shards, settings):
        raise PlannedError(settings["slurm_partition"])

    monkeypatch.setattr("rc_rl.sweep.placement.SlurmWorkers", submit)
    launcher = "hydra: {launcher: {slurm: {slurm_partition: gpu}}}"
    write_preset("own", f"defaults: [override /hydra/launcher: slurm]\n{launcher}")
    words = ["train", "--config-dir", "mine", "experiment=own", *([route] if route == "-m" else [])]
    with pytest.raises(PlannedError, match="gpu"):
        rc_rl.train("own", config_dir="mine") if route == "python" else cli.run(words)


def test_a_presets_own_grid_applies_on_every_route(planned):
    write_preset("own", "hydra: {sweeper: {params: {reservoir.kappa: '0.1,0.2'}}}")
    jobs = planned(cli.run, ["train", "--config-dir", "mine", "experiment=own"])
    assert [config.values["reservoir.kappa"] for config, _ in jobs] == [0.1, 0.2]
    assert planned(rc_rl.train, "own", config_dir="mine") == jobs


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: b"\xef\xbb\xbf" + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.partition("\n")[2].encode(),  # with no header
    ],
)
def test_a_preset_reads_as_people_save_it(saved, planned):
    file = write_preset("own", "episodes: 4\nreservoir:\n  kappa: 0.1")
    clean = planned(rc_rl.train, "own", config_dir="mine")
    file.write_bytes(saved(file.read_text()))
    assert planned(cli.run, ["train", "--config-dir", "mine", "experiment=own"]) == clean


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# @package _global_\n# µ\n".encode("latin-1"), "own.yaml is not UTF-8"),
        (b"\xef\xbb\xbf# @package _global_\nhydra: {run: {dir: a}}", "no BOM"),
        (b"# @package _global_\nagent.gamma: 1\nagent: {gamma: 0}", "both as a dotted key"),
        (b"# @package _global_\nagent: {gama: 0}", "Did you mean agent.gamma"),
        (b"# @package _global_\nagent: [", "own.yaml"),
    ],
)
def test_a_bad_preset_names_the_cause(content, message, refusal):
    write_preset("own", "").write_bytes(content)
    assert message in refusal("train", "--config-dir", "mine", "experiment=own")


def test_a_hydra_app_around_us_is_neither_heeded_nor_harmed():
    ConfigStore.instance().store("config", {"rate": 0.1})
    with hydra.initialize(config_path=None, **VERSION_BASE):
        results = rc_rl.train(env=OmegaConf.create({"hide": ["velocity"]}), **SMALL)
        assert hydra.compose("config") == {"rate": 0.1}
    assert results["env.hide"][0] == ("velocity",)


def test_planning_again_and_again_stores_no_more_in_hydra(planned):
    """Hydra copies its whole store to compose, so each call would be slower than the last."""
    stored = []
    for seed in range(2):
        planned(cli.run, ["train", f"seed={seed}"])
        stored.append(ConfigStore.instance().list(""))
    assert stored[0] == stored[1]


def test_files_are_found_from_where_the_command_was_typed(command, monkeypatch):
    np.savetxt("mask.csv", np.full((24, 5), 0.5), delimiter=",")
    words = ["reservoir.mask_file=mask.csv", "hydra.job.chdir=true", "hydra.run.dir=run"]
    command("train", *SMALL_ARGS, *words)
    results = rc_rl.load("run")
    monkeypatch.chdir("run")
    assert (results.policy(0)["mask"] == 0.5).all()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            '"agent.alpha": 0.02',
            '"agent.alpha": 0',
            "agent.alpha=0, but batch 1 was trained with 0.02",
        ),
        ("[[[0, 0, 1]]]", "[[[0, 5, 1]]]", "other seeds"),
    ],
)
def test_an_edited_plan_is_refused_by_name(old, new, message, refusal):
    stop_after(1, "train", *SMALL_ARGS, "hydra.run.dir=run")
    plan = Path("run/run.json")
    plan.write_text(plan.read_text().replace(old, new))
    assert message in refusal("resume", "run")
    assert message in refusal("report", "run")


def test_an_edited_copy_of_an_input_is_refused(refusal):
    Path("maze.txt").write_text("S...G")
    stop_after(1, "train", "experiment=maze", "env.layout_file=maze.txt", "hydra.run.dir=run")
    next(Path("run/inputs").glob("*/*")).write_text("S.G")
    assert "copy of maze.txt" in refusal("resume", "run")
