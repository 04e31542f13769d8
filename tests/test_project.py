"""The project's structure, and the docs' list of settings."""

import ast
import re

import yaml
from support import ROOT

from rc_rl import reproduce
from rc_rl.agents import LEARNERS
from rc_rl.catalogue import shipped_keys
from rc_rl.cli.reproduce import PARTS
from rc_rl.reservoirs.kinds import KINDS

LAYERS = [
    "cli",
    "stored_runs",
    "doctor",
    "reproduce",
    "sweep",
    "calibrate",
    "characterize",
    "plot",
    "figures",
    "analysis",
    "training",
    "results",
    "controllers",
    "pipeline",
    "catalogue",
    "agents",
    "envs",
    "reservoirs",
    "state",
    "kernels",
    "config",
    "processes",
    "global_generators",
    "output",
    "folders",
    "units",
    "files",
    "errors",
]


def test_imports_point_one_way_and_hydra_stays_at_the_top():
    for layer, name in enumerate(LAYERS):
        for file in [*ROOT.glob(f"rc_rl/{name}/**/*.py"), *ROOT.glob(f"rc_rl/{name}.py")]:
            nodes = list(ast.walk(ast.parse(file.read_text())))
            froms = [node for node in nodes if isinstance(node, ast.ImportFrom)]
            modules = [f"{node.module}.{node.names[0].name}" for node in froms]
            modules += [
                alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names
            ]
            for package, *inner in (module.split(".") for module in modules):
                assert package not in ("hydra", "omegaconf") or name in ("cli", "sweep"), file
                assert package != "rc_rl" or LAYERS.index(inner[0]) >= layer, file


def test_only_public_hydra_is_used_and_no_mock():
    for file in [*ROOT.glob("rc_rl/**/*.py"), *ROOT.glob("hydra_plugins/**/*.py")]:
        assert not re.search(r"hydra\._internal|unittest", file.read_text()), file


def test_the_step_loop_and_the_config_name_no_component():
    plain_words = ("function", "measured", "bench")
    names = "|".join({*LEARNERS, *KINDS, "maze"} - set(plain_words))
    for file in [*ROOT.glob("rc_rl/training/*.py"), *ROOT.glob("rc_rl/config/*.py")]:
        assert not re.search(rf"\b({names})\b", file.read_text(), re.IGNORECASE), file
        assert not re.search(rf"[\"=]({'|'.join(plain_words)})\"", file.read_text()), file


def test_the_manual_names_every_setting():
    text = (ROOT / "docs/configuration.md").read_text()
    assert [key for key in shipped_keys() if f"`{key.rpartition('.')[2]}`" not in text] == []


def test_the_command_offers_every_part_of_the_reproduction():
    """It has a list of its own, so that `--help` need not import torch."""
    assert list(reproduce.PARTS) == PARTS


def test_tensorboard_is_published_on_loopback_only():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    assert [port for service in services.values() for port in service.get("ports", [])] == [
        "127.0.0.1:6006:6006"
    ]
