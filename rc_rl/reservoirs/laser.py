"""A semiconductor laser with optical feedback and injection, after Lang & Kobayashi (1980)."""

import cmath
import math
from collections.abc import Callable
from typing import Any, ClassVar

from rc_rl.config import Quantity
from rc_rl.reservoirs.drive import hardware
from rc_rl.reservoirs.equation.reservoir import EquationReservoir
from rc_rl.reservoirs.equation.settings import Equation
from rc_rl.reservoirs.simulated_settings import SECONDS


def _setting(default: Any, name: str, symbol: str, unit: str, within: Any, **details: Any) -> Any:
    help = " ".join(filter(None, [name, symbol])) + (f", in {unit}." if unit else ".")
    return hardware(default, help, within=within, quantity=Quantity(name, symbol, unit), **details)


class Laser(Equation):
    """The field E is in the frame of the injected light, whose phase carries the level u."""

    is_shipped: ClassVar[bool] = True

    nodes: int = 400
    theta: float = 1e-10
    mu: float = 0.2

    delay: float | None = hardware(
        None,
        "Delay τ of the feedback, in s; null is (nodes + 1) θ.",
        within=(0, SECONDS[1]),
        quantity=Quantity("Delay", "τ", "s"),
    )
    pump: float = _setting(1.05, "Pump", "J/J_th", "", (0, 100), search="interval(1, 1.3)")
    feedback: float = _setting(
        1e10, "Feedback rate", "κ", "1/s", (0, 1e13), search="interval(0, 1.5e10)"
    )
    injection: float = _setting(1.243e10, "Injection rate", "κ_inj", "1/s", (0, 1e13))
    detuning: float = _setting(-4e9, "Detuning", "Δf", "Hz", (-1e13, 1e13))
    phase: float = _setting(0.0, "Feedback phase", "", "rad", (-100, 100))
    alpha: float = _setting(3.0, "Linewidth enhancement", "α", "", (-100, 100))
    gain: float = _setting(8.4e-13, "Gain coefficient", "G", "m³/s", (1e-30, 1e30))
    transparency: float = _setting(1.4e24, "Transparency density", "N_0", "1/m³", (0, 1e40))
    photon_lifetime: float = _setting(1.927e-12, "Photon lifetime", "τ_p", "s", SECONDS)
    carrier_lifetime: float = _setting(2.04e-9, "Carrier lifetime", "τ_s", "s", SECONDS)
    saturation: float = _setting(2e-23, "Gain saturation", "ε", "m³", (0, 1))
    injected_intensity: float = _setting(
        6.56e20, "Injected intensity", "I_d", "1/m³", (1e-30, 1e40)
    )
    spontaneous_emission: float = _setting(0.0, "Spontaneous emission factor", "β_sp", "", (0, 1))

    @property
    def threshold_density(self) -> float:
        return self.transparency + 1 / (self.gain * self.photon_lifetime)

    def start(self) -> dict[str, complex]:
        """It starts as the solitary laser would rest with ε = 0, or nearly dark if that is dark."""
        threshold = self.threshold_density
        intensity = self.photon_lifetime * (self.pump - 1) * threshold / self.carrier_lifetime
        field = math.sqrt(max(intensity, 1e-6 * self.injected_intensity))
        return {"E": complex(field), "N": min(self.pump, 1) * threshold}

    def rates(self, now: Any, past: Callable[[Any], Any], u: Any) -> dict[str, Any]:
        delay = (self.nodes + 1) * self.theta if self.delay is None else self.delay
        intensity = abs(now.E) ** 2
        gain = self.gain * (now.N - self.transparency) / (1 + self.saturation * intensity)
        growth = (1 + 1j * self.alpha) / 2 * (gain - 1 / self.photon_lifetime)
        echo = self.feedback * cmath.exp(-1j * self.phase) * past(delay).E
        injected = self.injection * math.sqrt(self.injected_intensity) * cmath.exp(1j * math.pi * u)
        emission = math.sqrt(self.spontaneous_emission / (2 * self.carrier_lifetime) * now.N)
        noise = emission * (now.noise() + 1j * now.noise()) if self.spontaneous_emission else 0
        current = self.pump * self.threshold_density / self.carrier_lifetime
        return {
            "E": (growth - 2j * math.pi * self.detuning) * now.E + (echo + injected + noise),
            "N": current - now.N / self.carrier_lifetime - gain * intensity,
        }

    def detected(self, now: Any) -> Any:
        return abs(now.E) ** 2 / self.injected_intensity


class LaserReservoir(EquationReservoir):
    """B independent lasers, in SI units. `Reservoir` describes the arguments.

    >>> reservoir = LaserReservoir(seeds=[0, 1], inputs=1, feedback=[0, 1e10])
    """

    Settings: ClassVar[type[Any]] = Laser
