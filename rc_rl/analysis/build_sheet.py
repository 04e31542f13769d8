"""What a lab must build for a trained agent, and what one decision then costs."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch

from rc_rl.agents.inputs import USUAL_VARIANCE
from rc_rl.controllers import Controllers
from rc_rl.errors import UserError
from rc_rl.pipeline import Config
from rc_rl.reservoirs.base import BenchSheet
from rc_rl.results import Results
from rc_rl.results.trained import on_the_cpu

SPEED_IN_FIBRE = 299_792_458 / 1.468  # m/s, in standard single-mode fibre at 1,550 nm
SETTLING, MEASURED = 100, 200  # periods, for the signal-to-noise ratio
PREFIXES = {-5: "f", -4: "p", -3: "n", -2: "µ", -1: "m", 0: "", 1: "k", 2: "M", 3: "G", 4: "T"}
PERFECT = {"noise": 0, "detection_noise": 0, "dac_bits": None, "adc_bits": None}


class Entry(NamedTuple):
    name: str
    value: float
    unit: str = ""  # SI, with no prefix

    @property
    def text(self) -> str:
        """Such as "3.2 µs"."""
        if self.unit not in ("m", "s", "Hz", "samples/s", "W", "J") or not self.value:
            number = f"{self.value:,}" if isinstance(self.value, int) else f"{self.value:.3g}"
            return f"{number} {self.unit}".strip()
        value = float(f"{self.value:.3g}")
        power = int(np.clip(math.log10(value) // 3, min(PREFIXES), max(PREFIXES)))
        return f"{value / 1000.0**power:.3g} {PREFIXES[power]}{self.unit}"


def build_sheet(results: Results, row: int, powers: Mapping[str, float]) -> list[Entry]:
    """Return an agent's sheet, which is empty if it has no simulated delay loop.

    `powers` are those of the user's own parts, in watts. No energy is stated without them.
    """
    config = results.run.config(results.point[row])
    if config.on_hardware:
        return []
    seed, policy = int(results.seed[row]), results.policy(np.array([row]))
    with on_the_cpu():
        agent = _built(config, seed, policy)
        reservoir = agent.reservoir
        loops = reservoir.bench_sheets(
            torch.zeros(1, reservoir.inputs), torch.zeros(1, reservoir.nodes)
        )
        if not loops:
            return []
        noise_free = config.changed({f"reservoir.{key}": value for key, value in PERFECT.items()})
        ratio = _signal_to_noise(agent, _built(noise_free, seed, policy))

    entries = [
        entry._replace(name=f"{loop.rstrip('.')}: {entry.name}" if loop else entry.name)
        for loop, sheet in loops.items()
        for entry in _of_a_loop(sheet)
    ]
    seconds = reservoir.seconds_per_step()
    products = sum(sheet.mask[:, :-1].size for sheet in loops.values())
    entries += [
        Entry("Signal-to-noise ratio of the samples", ratio, "dB"),
        Entry("Time per decision, in the loops", seconds, "s"),
        Entry("Multiply-adds per decision, for the masks", products),
        Entry(
            "Multiply-adds per decision, for the readout",
            reservoir.nodes * config.spec.action_space.width,
        ),
    ]
    entries += [Entry(f"Power given for {name}", watts, "W") for name, watts in powers.items()]
    if powers:
        entries.append(Entry("Energy per decision, of those", sum(powers.values()) * seconds, "J"))
    return entries


def _built(config: Config, seed: int, policy: Mapping[str, np.ndarray]) -> Controllers:
    agent = Controllers([config.for_playing({})], [seed])
    agent.load_policy(policy)
    return agent


def _of_a_loop(sheet: BenchSheet) -> list[Entry]:
    loop = {name: value for name, value, _ in sheet.parameters}
    entries = [
        Entry("Nodes", loop["nodes"]),
        Entry("Delay", loop["tau"], "s"),
        Entry("Fibre length", loop["tau"] * SPEED_IN_FIBRE, "m"),
        Entry("Low-pass corner", 1 / (math.tau * loop["tau_low"]), "Hz"),
        Entry("High-pass corner", 1 / (math.tau * loop["tau_high"]), "Hz"),
        Entry("Loop gain κβ", loop["kappa"] * loop["beta"]),
        Entry("Loop noise, r.m.s. in x", loop["noise"]),
        Entry("Detection noise, r.m.s. in x", loop["detection_noise"]),
        Entry("Rate of both converters", 1 / loop["theta"], "samples/s"),
    ]
    if loop["dac_bits"]:
        entries.append(Entry("DAC resolution", loop["dac_bits"], "bits"))
        entries.append(Entry("DAC range, ± in u", loop["dac_range"]))
        entries.append(Entry("DAC range, ± in g u", loop["dac_range"] * loop["drive_gain"]))
    if loop["adc_bits"]:
        entries.append(Entry("ADC resolution", loop["adc_bits"], "bits"))
        entries.append(Entry("ADC range, ± in x", loop["adc_range"]))
    pause = (loop["rest_periods"] + loop["washout"]) * loop["mask_period"]
    return [*entries, Entry("Rest and wash-out before an episode", pause, "s")]


def _signal_to_noise(noisy: Controllers, clean: Controllers) -> float:
    """Return it in dB, for random inputs of the size that the scaling gives.

    The signal is what varies from period to period. The noise is all that the loop's noise and the
    converters add to it, echoes included.
    """
    count = noisy.reservoir.inputs
    draws = np.random.default_rng(0).uniform(-1, 1, (1, SETTLING + MEASURED, count))
    inputs = draws * math.sqrt(3 * USUAL_VARIANCE / max(count, 2))
    try:
        found, signal = (own.reservoir.run(inputs)[0, SETTLING:].numpy() for own in (noisy, clean))
    except UserError:  # these inputs have driven a measured curve beyond its ends
        return math.nan
    noise = np.mean((found - signal).var(0))
    return 10 * math.log10(signal.var(0).mean() / noise) if noise else math.inf
