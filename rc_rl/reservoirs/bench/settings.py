"""The settings of a bench: the user's class, how to call it, and what is known of its loop."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rc_rl.config.keys import FrozenDict
from rc_rl.config.settings import declared_by, named_code
from rc_rl.errors import UserError
from rc_rl.reservoirs.drive import DriveSettings, hardware
from rc_rl.reservoirs.electro_optic import LoopSettings
from rc_rl.reservoirs.sections import IN_SECTIONS


def _nominal(name: str) -> Any:
    """Declare a setting of the simulated loop, as what is known of the real one."""
    declared = declared_by(LoopSettings)[name]
    return hardware(
        getattr(LoopSettings, name),
        f"Your loop's {name}, for the mask's sections and its learning.",
        within=declared.within,
        needs=IN_SECTIONS,
        quantity=declared.quantity,
    )


class BenchSettings(DriveSettings):
    dac_range: float | None = hardware(
        None, "No level goes beyond ± this; null is μ (inputs + |b|).", within=(1e-6, 1e6)
    )
    bench: str | None = hardware(None, "Your class, as module:Class.", is_code=True)
    bench_kwargs: FrozenDict = hardware(FrozenDict(), "Keywords for it, such as an address.")
    forgets: bool | None = hardware(
        None, "The loop is back at rest by the next call of play; null finds out by a short probe."
    )
    fade_periods: int = hardware(
        50, "Periods after which the loop has forgotten an input.", within=(1, 10_000)
    )
    timeout: float = hardware(60.0, "Seconds that one call may take.", within=(1e-3, 1e6))
    beta: float = _nominal("beta")
    kappa: float = _nominal("kappa")
    phi: float = _nominal("phi")
    drive_gain: float = _nominal("drive_gain")
    delay_nodes: float | None = _nominal("delay_nodes")
    sample_phase: float = _nominal("sample_phase")
    theta: float = _nominal("theta")
    tau_low: float = _nominal("tau_low")
    tau_high: float | None = _nominal("tau_high")

    def model(self) -> LoopSettings:
        """Return the electro-optic loop that the bench is taken to be."""
        return LoopSettings.read(self.values())

    def resting_levels(self, shifts: np.ndarray) -> np.ndarray:
        return self.model().resting_levels(shifts)

    def opener(self) -> Callable[[], Any]:
        """What makes an instance of the user's class."""
        found = named_code("reservoir.bench", self.bench, "my_lab:MyBench")
        if not hasattr(found, "play"):
            raise UserError(f"reservoir.bench={self.bench} must be a class with play(levels).")
        try:
            inspect.signature(found).bind(**self.bench_kwargs)
        except TypeError as error:
            raise UserError(
                f"reservoir.bench={self.bench}: {error}. Give its keywords as "
                "reservoir.bench_kwargs.NAME=VALUE."
            ) from None
        return partial(found, **self.bench_kwargs)
