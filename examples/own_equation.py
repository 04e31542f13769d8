"""The electro-optic loop with two delays and a second-order low-pass, as an equation.

    PYTHONPATH=examples rc-rl train experiment=general reservoir.kind=equation \
        reservoir.model=own_equation:TwoDelays steps=100000
"""

import math
from collections.abc import Callable
from typing import Any

from rc_rl.reservoirs import Equation


class TwoDelays(Equation):
    theta: float = 1e-8  # a new default for a setting that every equation has

    # These become settings: reservoir.kappa, reservoir.vary.kappa, and so on.
    kappa: float = 0.6
    second_kappa: float = 0.3
    second_share: float = 0.37  # of the first delay
    phi: float = -math.pi / 4
    bandwidth: float = 1e8  # Hz
    quality: float = 0.707
    tau_high: float = 3.2e-5
    noise: float = 0.0  # at the photodiode, per √Hz

    def start(self) -> dict[str, float]:
        return {"x": 0.0, "slope": 0.0, "mean": math.cos(self.phi) ** 2}

    def rates(self, now: Any, past: Callable[[Any], Any], u: Any) -> dict[str, Any]:
        delay, omega = (self.nodes - 1) * self.theta, 2 * math.pi * self.bandwidth
        echoes = self.kappa * past(delay).x + self.second_kappa * past(self.second_share * delay).x
        light = math.cos(echoes + math.pi / 4 * u + self.phi) ** 2 + self.noise * now.noise()
        return {
            "x": omega * now.slope,
            "slope": omega * (light - now.mean - now.x - now.slope / self.quality),
            "mean": (light - now.mean) / self.tau_high,
        }

    def detected(self, now: Any) -> Any:
        return now.x
