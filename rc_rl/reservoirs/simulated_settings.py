"""The settings that every simulated delay loop has, whatever its equation. Times are in seconds."""

from typing import Any

from rc_rl.config import Need, Quantity
from rc_rl.errors import UserError
from rc_rl.reservoirs.drive import DriveSettings, hardware

SECONDS = (1e-15, 1e3)
ANY_UNITS = 1e15  # a setting may be in a lab's own units, so only its loop can judge its size
DRIFTS = Need("reservoir.drift_rate", lambda loop: loop.drift_rate != 0)


def half_width(symbol: str, unit: str = "") -> Any:
    return hardware(
        0.0,
        f"In training, {symbol} is drawn for each episode, within ± this of its setting.",
        within=(0, 1e30),
        only_in_training=True,
        quantity=Quantity(f"Variation of {symbol}", f"Δ{symbol}", unit),
    )


class SimulatedSettings(DriveSettings):
    """A subclass adds `adc_range`, `drift_of` and the group `vary`."""

    theta: float = hardware(
        5e-8, "Node interval θ.", within=SECONDS, quantity=Quantity("Node interval", "θ", "s")
    )
    detection_noise: float = hardware(
        0.0,
        "Deviation added to each sample.",
        within=(0, ANY_UNITS),
        quantity=Quantity("Detection noise", "σ_d"),
    )
    adc_bits: int | None = hardware(
        None,
        "Bit depth of the samples; null is exact.",
        within=(1, 24),
        quantity=Quantity("ADC resolution", unit="bits"),
    )
    drift_rate: float = hardware(
        0.0,
        "Change per step: a ramp's, a sine's greatest, a walk's r.m.s.",
        within=(-1e30, 1e30),
        quantity=Quantity("Drift rate", unit="per step"),
    )
    drift: str = hardware(
        "ramp", "The drift's shape.", choices=("ramp", "sine", "walk"), needs=DRIFTS
    )
    drift_limit: float | None = hardware(
        None,
        "The farthest that it goes, which is a sine's amplitude; null is no limit.",
        within=(1e-30, 1e30),
        needs=DRIFTS,
    )

    @property
    def farthest_drift(self) -> float:
        """With no limit, it is one that no run reaches."""
        return self.drift_limit or 1e9 * (abs(self.drift_rate) or 1)

    def check_drift(self) -> None:
        if self.drift_rate and self.drift == "sine" and not self.drift_limit:
            raise UserError("reservoir.drift=sine needs its amplitude. Give reservoir.drift_limit.")
