"""What a lab must build for a trained agent, and what one decision then costs."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch

from rc_rl.agents.inputs import USUAL_VARIANCE
from rc_rl.config.keys import own_name
from rc_rl.config.settings import Part
from rc_rl.errors import UserError
from rc_rl.reservoirs.base import LAST_ACTION, BenchSheet, Reservoir
from rc_rl.reservoirs.kinds import reservoir_part
from rc_rl.results import Results
from rc_rl.results.trained import on_the_cpu
from rc_rl.units import with_prefix

SPEED_IN_FIBRE = 299_792_458 / 1.468  # m/s, in standard single-mode fibre at 1,550 nm
SETTLING, MEASURED = 100, 200  # periods, for the signal-to-noise ratio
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
        return with_prefix(self.value, self.unit)


def build_sheet(results: Results, row: int, powers: Mapping[str, float]) -> list[Entry]:
    """Return an agent's sheet, which is empty if it has no simulated delay loop.

    `powers` are those of the user's own parts, in watts. No energy is stated without them. It needs
    no code but the reservoir's.
    """
    point, policy = results.points[results.point[row]], results.policy(np.array([row]))
    settings = results.run.settings(results.point[row])
    if "scale" not in policy or "weights" not in policy:
        return []
    stated = {
        key: 0 if own_name(key).startswith("vary.") else value for key, value in settings.items()
    }
    perfect = {key: PERFECT[own_name(key)] for key in stated if own_name(key) in PERFECT}
    if (part := reservoir_part(stated)).component.is_hardware:
        return []
    outputs, seed = policy["weights"].shape[1], int(results.seed[row])
    observed = policy["scale"].shape[1]
    actions = range(outputs if settings.get("env.last_action") else 0)
    names = point.input_names(observed) + [f"{LAST_ACTION}{index}" for index in actions]
    with on_the_cpu():
        reservoir = _built(part, seed, names, policy)
        loops = reservoir.bench_sheets(torch.zeros(1, len(names)), torch.zeros(1, reservoir.nodes))
        if not loops or not all(sheet.is_a_filtered_loop for sheet in loops.values()):
            return []
        clean = _built(reservoir_part(stated | perfect), seed, names, policy)
        ratio = _signal_to_noise(reservoir, clean)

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
            reservoir.nodes * outputs,
        ),
    ]
    entries += [Entry(f"Power given for {name}", watts, "W") for name, watts in powers.items()]
    if powers:
        entries.append(Entry("Energy per decision, of those", sum(powers.values()) * seconds, "J"))
    return entries


def _built(
    part: Part[Reservoir], seed: int, names: list[str], policy: Mapping[str, np.ndarray]
) -> Reservoir:
    reservoir = part.component([seed], names, configs=[part.settings])
    load_masks(reservoir, policy)
    return reservoir


def load_masks(reservoir: Reservoir, policy: Mapping[str, np.ndarray]) -> None:
    for name, buffer in reservoir.policy().items():
        buffer.copy_(torch.from_numpy(policy.get(f"reservoir.{name}", policy.get(name))))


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


def _signal_to_noise(noisy: Reservoir, clean: Reservoir) -> float:
    """Return it in dB, for random inputs of the size that the scaling gives.

    The signal is what varies from period to period. The noise is all that the loop's noise and the
    converters add to it, echoes included.
    """
    count = noisy.inputs
    draws = np.random.default_rng(0).uniform(-1, 1, (1, SETTLING + MEASURED, count))
    inputs = draws * math.sqrt(3 * USUAL_VARIANCE / max(count, 2))
    try:
        found, signal = (own.run(inputs)[0, SETTLING:].numpy() for own in (noisy, clean))
    except UserError:  # these inputs have driven a measured curve beyond its ends
        return math.nan
    noise = np.mean((found - signal).var(0))
    return 10 * math.log10(signal.var(0).mean() / noise) if noise else math.inf
