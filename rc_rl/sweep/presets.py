"""Settings that a run has found, written as a preset."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rc_rl.agents import learner_part
from rc_rl.files import write_text
from rc_rl.pipeline import Config
from rc_rl.results import RunFolder
from rc_rl.results.text import as_yaml
from rc_rl.sweep.compose import PRESETS, Composer
from rc_rl.sweep.overrides import read_word

BUDGET = ("episodes", "steps")


def write_preset(folder: Path, name: str, settings: Mapping[str, Any], purpose: str) -> str:
    """Of `settings`, those that differ from the defaults. Returns the command that trains it."""
    config = Config.read(settings)
    choices = {k: v for k, v in settings.items() if k.endswith((".kind", ".learner", ".id"))}
    usual = Config.read(choices).values
    files = {key for key, declared in config.declarations.items() if declared.is_file}
    own = {
        key: str(Path(value).absolute()) if key in files and value else value
        for key, value in settings.items()
        if key in choices or key.count(".") > 1 or key not in usual or value != usual[key]
    }
    text = as_yaml(own).replace("${", r"\${")  # or Hydra would fill it in
    write_text(folder / "experiment" / f"{name}.yaml", f"# @package _global_\n# {purpose}\n{text}")
    return f"rc-rl train --config-dir {shlex.quote(str(folder))} experiment={name}"


def preset_settings(run: RunFolder, point: int) -> dict[str, Any]:
    """A point's budget and components, with the run's own copies of files."""
    copies = {file: str(run.path / copy) for file, copy in run.plan.inputs.items()}
    return {
        key: copies.get(value, value)
        for key, value in run.plan.points[point].used.items()
        if "." in key or key in BUDGET or key == "final_steps"
    }


def lasting_settings(run: RunFolder, point: int) -> dict[str, Any]:
    """Return a point's settings, less what served only a short trial on the bench.

    The budget is that of the run's preset, and exploration starts anew.
    """
    settings, stored = preset_settings(run, point), run.plan.points[point].settings
    preset = {}
    if stored["experiment"] in PRESETS:
        preset = settings_of_preset(stored["experiment"])
        settings |= {key: preset[key] for key in BUDGET}
    if stored.get("init"):
        learner = learner_part(stored)
        carried = [f"agent.{name}" for name in learner.component.left_off(learner.settings, 0)]
        settings = {key: value for key, value in settings.items() if key not in carried}
        settings |= {key: preset[key] for key in carried if key in preset}
    return settings


def settings_of_preset(name: str) -> dict[str, Any]:
    """Return a shipped preset's budget and components."""
    values = Composer().job([read_word(f"experiment={name}")]).point.values
    return {key: value for key, value in values.items() if "." in key or key in BUDGET}
