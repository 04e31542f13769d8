"""Helpers shared by the tests."""

import csv
import html
import itertools
import re
import signal
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from rc_rl import cli
from rc_rl.envs.random_play import random_play
from rc_rl.sweep.compose import Composer
from rc_rl.sweep.overrides import Word, read_word
from rc_rl.training.population import Population
from rc_rl.training.progress import Progress
from rc_rl.training.stepper import chunks, computing_on

ROOT = Path(__file__).parents[1]
SMALL = {"reservoir.nodes": 24, "agent.memory_size": 150, "episodes": 8}
SMALL_ARGS = [f"{key}={value}" for key, value in SMALL.items()]

BRIEF = {"steps": 700, "agent.copies": 3, "agent.rollout": 50, "reservoir.nodes": 8}  # of `general`

_composer = Composer()


def preset(experiment="cartpole", changes=None):
    words = [read_word(f"experiment={experiment}"), Word(repr(changes), changes or {})]
    return _composer.job(words).point


def trained(configs, seeds, device="cpu"):
    """A population run to its end, with no folder. One config may stand for all."""
    configs = configs if isinstance(configs, list) else [configs] * len(seeds)
    device = torch.device("cuda", 0) if device == "cuda" else torch.device(device)
    with computing_on(device):
        with device:
            population = Population(configs, seeds)
        if configs[0].values.get("env.scaling") in ("random_play", "running"):
            population.adapt(random_play([config.task for config in configs], "auto"))
        for _ in chunks(population):
            pass
    return population


def step_once(population):
    return population.step(*(stack[0] for stack in population.next_draws()))


def fingerprint(population, agent):
    """Every bit of one agent's record and policy."""
    episodes = population.record.episodes()
    parts = [
        episodes[name][agent, episodes["lengths"][agent] > 0] for name in ("returns", "lengths")
    ]
    parts += [part[agent].cpu().numpy() for part in population.policy().values()]
    return b"".join(part.tobytes() for part in parts)


def assert_same_run(one, other):
    np.testing.assert_array_equal(one.seed, other.seed)
    np.testing.assert_array_equal(one.returns, other.returns)
    np.testing.assert_array_equal(one.lengths, other.lengths)
    np.testing.assert_array_equal(one.final_return, other.final_return)
    np.testing.assert_array_equal(one.outcome.td_error, other.outcome.td_error)
    for row in {0, len(one) // 2, len(one) - 1}:
        np.testing.assert_equal(one.policy(row), other.policy(row))


def read_csv(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def page_text(path):
    return html.unescape(re.sub(r"<[^>]*>", " ", Path(path).read_text()))


def write_preset(name, text, folder="mine"):
    """With the header that Hydra needs."""
    file = Path(folder, "experiment", f"{name}.yaml")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"# @package _global_\n{text}\n")
    return file


def read_board(folder):
    """{tag: [(step, value)]} of every event on disk, with nothing purged."""
    curves = {}
    for file in sorted(Path(folder).glob("events.*")):
        for event in LegacyEventFileLoader(str(file)).Load():
            for value in event.summary.value:
                curves.setdefault(value.tag, []).append((event.step, value.simple_value))
    return curves


@contextmanager
def after_chunks(count, *signals):
    """A context in which this process gets real signals after `count` chunks of training."""
    calls, original = itertools.count(1), Progress.update

    def update(*arguments):
        original(*arguments)
        if next(calls) == count:
            for number in signals:
                signal.raise_signal(number)

    with patch.object(Progress, "update", update), patch("rc_rl.training.batch.ROUND_SECONDS", 0):
        yield


def stop_after(count, *arguments, number=signal.SIGTERM):
    """Run `rc-rl` here, and stop it after `count` chunks. Returns its exit status."""
    with after_chunks(count, number):
        return cli.run([str(argument) for argument in arguments])
