"""How the loop behaves: where it starts to oscillate, what it does beyond, and x(t)."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.optimize import brentq

from rc_rl.config.settings import Part
from rc_rl.reservoirs import ElectroOpticReservoir
from rc_rl.reservoirs.delay import scheme
from rc_rl.reservoirs.delay.settings import MAX_SUBSTEPS
from rc_rl.reservoirs.electro_optic import LoopSettings

TRIPS = 200  # round the loop
MAX_GAIN = 50


def has_a_theory(config: Any) -> bool:
    """Whether it is the band-pass cos² loop, whose onset this module can find."""
    return isinstance(config, LoopSettings) and config.tau_high is not None


def free_running(config: LoopSettings) -> LoopSettings:
    """The loop alone, with β = 1 and a κ of ±1: no drive, noise or converters."""
    kept = {
        name: getattr(config, name)
        for name in ("nodes", "delay_nodes", "theta", "tau_low", "tau_high", "phi")
    }
    return LoopSettings(**kept, kappa=math.copysign(1, config.kappa), bias=0)


def predicted_onset(config: LoopSettings) -> float:
    """The least |κβ| at which the characteristic equation has a root s = iω:

    (1 + τ_L s)(1 + τ_H s) = −κβ sin 2φ · τ_H s · exp(−sτ).
    """
    slope = -math.copysign(1, config.kappa) * math.sin(2 * config.phi)
    if abs(slope) < 1e-12:
        return math.inf
    low, high = (
        tau / (config.delay * config.theta) for tau in (config.tau_low, config.tau_high or math.inf)
    )

    def lag(omega: float) -> float:  # in turns; ω is in units of 1/τ
        angle = omega + math.atan(omega * low) + math.atan(omega * high) - math.pi / 2
        return angle / math.tau - (slope < 0) / 2

    # Roots need a whole number of turns. The two around the filters' peak have the most gain.
    below = math.floor(lag((low * high) ** -0.5))
    roots = [
        brentq(lambda w, n=n: lag(w) - n, 0, math.tau * (n + 2))
        for n in (below, below + 1)
        if n >= 0
    ]
    return min(math.hypot(1, w * low) * math.hypot(1, w * high) / (w * high) for w in roots) / abs(
        slope
    )


def ring_down(
    config: LoopSettings, gains: Sequence[float] | np.ndarray, nudge: float
) -> tuple[np.ndarray, np.ndarray]:
    """Node states [gains, samples] in the middle and at the end of a free run after a nudge."""
    loop = free_running(config)
    loop = replace(loop, points=scheme.converged_points(loop) // 2 if loop.is_on_the_grid else None)
    kappas = [loop.kappa * gain for gain in gains]
    reservoir = ElectroOpticReservoir(
        [0] * len(kappas), 1, configs=[loop] * len(kappas), kappa=kappas
    )
    trip = loop.delay + 4 * loop.tau_low / loop.theta  # in nodes
    window = math.ceil(4 * trip / loop.nodes)
    silence = torch.zeros(len(kappas), 1)
    reservoir(silence + nudge)
    halves = []
    for _ in range(2):
        for _ in range(math.ceil(TRIPS / 2 * trip / loop.nodes)):
            reservoir(silence)
        halves.append(torch.cat([reservoir(silence) for _ in range(window)], 1).double().numpy())
    return halves[0], halves[1]


def simulated_onset(config: LoopSettings) -> float:
    """The least |κβ| at which a tiny nudge grows, narrowed down to 0.2%."""
    low, high = 0.5, float(MAX_GAIN)
    while high > 1.002 * low:
        gains = np.geomspace(low, high, 5)[1:]
        middle, end = (half.std(1) for half in ring_down(config, gains, 1e-9))
        growing = ((end > middle) & (end > 1e-25)) | (end > 1e-4)  # or it has already saturated
        if not growing.any():
            return math.inf
        first = int(growing.argmax())
        low, high = gains[first - 1] if first else low, gains[first]
    return math.sqrt(low * high)


def waveform(part: Part[Any], seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """t in seconds, u(t) and x(t) over the last delay or period, whichever is shorter."""
    config = part.settings
    width = config.theta / config.tau_low
    fine = min(max(math.ceil(2 * width), 8), MAX_SUBSTEPS)
    # A figure shows all of each interval, and not only its end.
    points = scheme.converged_points(config) if width <= scheme.MAX_WIDTH else 1
    reservoir = part.component([seed], 1, configs=[config], points=points, substeps=None)
    inputs = torch.tensor(np.random.default_rng(seed).uniform(-1, 1, (1, 20, 1))).float()
    reservoir.run(inputs)
    samples = min(config.nodes, int(config.delay)) * fine
    u = reservoir.drive(inputs[:, -1])[0].repeat_interleave(fine)[-samples:].numpy()
    times = np.arange(1, samples + 1) * config.theta / fine
    return times, u, reservoir.waveform(0, fine)[-samples:]
