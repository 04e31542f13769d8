"""The default scheme's error on random parameters, against one with many more points.

The tests tie the scheme itself to SciPy; this checks the rule that chooses `points`.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from rc_rl.reservoirs.electro_optic import LoopSettings
from rc_rl.reservoirs.kinds import reservoir_part

TRIALS = 2000
TAU_LOW = LoopSettings().tau_low


FUNCTIONS = [math.sin, math.tanh, math.atan]  # each has the greatest slope 1
KINDS = ["electro_optic", "function", "mackey_glass", "off the grid"]


def accuracy(_: object) -> Iterator[list[str]]:
    """Relative L2 error of the node states over random stable loops, with gains up to 0.995."""
    yield ["kind", "trials", "median", "99th percentile", "worst", "its settings"]
    for kind in KINDS:
        rng = np.random.default_rng(2024)
        errors, settings = zip(*(_trial(kind, rng) for _ in range(TRIALS)), strict=True)
        worst = " ".join(f"{key}={value}" for key, value in settings[np.argmax(errors)].items())
        yield [
            kind,
            f"{TRIALS:,}",
            *(f"{e:.3%}" for e in np.percentile(errors, [50, 99, 100])),
            worst,
        ]


def _trial(kind: str, rng: np.random.Generator) -> tuple[float, dict[str, Any]]:
    nodes, beta = int(rng.choice([5, 20, 50, 101, 200])), rng.choice([1, 1, 0.3, 3])
    width = rng.choice([31.4, math.exp(rng.uniform(math.log(0.05), math.log(150)))])
    settings: dict[str, Any] = {
        "nodes": nodes,
        "delay_nodes": rng.choice(
            [1, 3, nodes // 2, nodes - 1, nodes - 1, nodes, nodes + 1, 2 * nodes + 3]
        ),
        "theta": width * TAU_LOW,
        "tau_high": max(rng.choice([2e4, 2e4, 2e3, 200, 20, 2.5]), 1.01 * width) * TAU_LOW,
        "beta": beta,
        "kappa": rng.choice([0.05, 0.3, 0.6, 0.8, 0.9, 0.9, 0.97, 0.995])
        * rng.choice([1, 1, -1])
        / beta,
        "phi": rng.choice([-math.pi / 4, rng.uniform(-1.6, 1.6)]),
        "mu": rng.choice([0.02, 0.3, 0.8, 0.8, 3]),
        "bias": rng.choice([0, 1, 1]),
    }
    if kind == "function":
        settings |= {"function": rng.choice(FUNCTIONS), "phi": rng.choice([0, settings["phi"]])}
        settings["tau_high"] = rng.choice([None, settings["tau_high"]])
    if kind == "mackey_glass":
        power = rng.choice([2, 4, 6, 10])
        steepest = max((power - 1) ** 2 / (4 * power), 1)
        settings |= {
            "exponent": power,
            "eta": abs(settings.pop("kappa")) * settings.pop("beta") / steepest,
        }
        del settings["phi"], settings["tau_high"]
    if kind == "off the grid":  # the electro-optic loop, with any delay and sampling phase
        kind, settings["theta"] = "electro_optic", min(width, 60) * TAU_LOW
        settings["delay_nodes"] += rng.choice([0, 0.02, 0.98, *rng.uniform(size=3)])
        settings["sample_phase"] = rng.choice([1, rng.uniform()])
    loop, seed = reservoir_part({"reservoir.kind": kind}).component, int(rng.integers(2**31))
    chosen = int(loop([seed], 2, **settings).points)
    pair = loop(
        [seed] * 2, 2, points=[chosen, max(2 * chosen, 12 + int(3 * math.sqrt(width)))], **settings
    )
    inputs = rng.uniform(-1, 1, (rng.choice([1, 150]), 1, 2)) * rng.choice(
        [0.05, 1]
    )  # steady or random
    default, fine = pair.run(torch.tensor(inputs).expand(150, 2, 2).transpose(0, 1))
    return float((default - fine).norm() / fine.norm()), settings
