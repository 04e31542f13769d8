"""NARMA10 with the nodes, and the node counts, of Paquot et al. and Appeltant et al."""

from typing import Any, NamedTuple

import numpy as np

from rc_rl.analysis.statistics import iqm_estimate
from rc_rl.characterize.capacity import narma10_errors
from rc_rl.characterize.probes import narma_probe
from rc_rl.config.keys import prefixed
from rc_rl.reproduce.study import Study
from rc_rl.reservoirs.kinds import reservoir_part
from rc_rl.training.stepper import computing_on

HEADINGS = ["source", "loop", "NMSE [95%]", "NRMSE [95%]", "linear filter's NMSE", "published"]
SINE = {"kind": "function", "function": "math:sin", "nodes": 50, "delay_nodes": 51}
SINE |= {"tau_high": None, "tau_low": 5e-11, "phi": 0, "drive_gain": 1, "bias": 0}
MACKEY_GLASS = {"kind": "mackey_glass", "nodes": 400, "theta": 2e-10, "tau_low": 1e-9}
MACKEY_GLASS |= {"exponent": 1, "mask": "binary", "bias": 0, "eta": 0.9, "mu": 0.03}


class Loop(NamedTuple):
    source: str
    name: str
    settings: dict[str, Any]
    published: str
    most: float  # the NMSE that matches it


LOOPS = [
    Loop("Paquot et al.", "sine", SINE | {"kappa": 0.8, "mu": 0.3}, "NMSE 0.168 ± 0.015", 0.183),
    *(
        Loop(
            "Appeltant et al.",
            f"Mackey–Glass, τ/θ = {delay}",
            MACKEY_GLASS | {"delay_nodes": delay},
            "NRMSE 0.12 to 0.15",
            0.15**2,
        )
        for delay in (400, 440)
    ),
]


def run(study: Study) -> None:
    seeds, rows = range(study.seed, study.seed + study.size(16, 2)), []
    for loop in LOOPS:
        part = reservoir_part(prefixed("reservoir.", loop.settings))
        inputs, series = map(np.array, zip(*map(narma_probe, seeds), strict=True))
        with computing_on():
            reservoir = part.component(seeds, 1, configs=[part.settings] * len(seeds))
            states = reservoir.run(inputs[..., None]).numpy()
        own, linear = np.array(list(map(narma10_errors, states, inputs, series))).T
        texts = [iqm_estimate(each).text(3) for each in (own, np.sqrt(own), linear)]
        rows.append([loop.source, loop.name, *texts, loop.published])
        measured, holds = f"NMSE {texts[0]}", bool(iqm_estimate(own).value <= loop.most)
        study.claim(loop.source, f"NARMA10, {loop.name}: {loop.published}", measured, holds)
    study.page.heading("NARMA10")
    study.table("narma10", HEADINGS, rows)
