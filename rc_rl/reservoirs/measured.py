"""A delay loop whose node is a measured transfer curve, from a file."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from rc_rl.config import per_agent
from rc_rl.errors import UserError
from rc_rl.reservoirs.delay.loop import DelayLoop
from rc_rl.reservoirs.delay.nodes import Node, Tabulated
from rc_rl.reservoirs.delay.settings import ModulatorSettings
from rc_rl.reservoirs.number_files import counts_up, read_table, reading

KEY = "reservoir.curve_file"
MIN_POINTS, MAX_FILE_BYTES = 8, 2**24


class MeasuredSettings(ModulatorSettings):
    node_keys = ("curve_file",)

    curve_file: str | None = per_agent(
        None, "F as a CSV or .npy file of two columns, z and F(z).", is_file=True
    )

    def curve(self) -> Any:
        if not self.curve_file:
            raise UserError(f"reservoir.kind=measured needs {KEY}, with the columns z and F(z).")
        with reading(KEY, self.curve_file, MAX_FILE_BYTES) as path:
            status = path.stat()
            return _curve(path.absolute(), (status.st_mtime_ns, status.st_size))

    def node(self, phi: float) -> Node:
        return _node(self.curve(), phi)

    def beyond_the_node(self) -> str:
        low, high = self.curve().x[[0, -1]]
        return (
            f"the drive went beyond {KEY}, which covers z = {low:.3g} to {high:.3g} (measure a "
            "wider curve, lower reservoir.mu, or clip by reservoir.dac_bits and dac_range)"
        )

    def check_width(self) -> None:
        """Refuse a curve that one input of ±1 and the bias would leave, even with no feedback."""
        level = self.mu * (1 + abs(self.bias))
        reach = self.drive_gain * min(level, (self.dac_bits and self.dac_range) or level)
        low, high = self.curve().x[[0, -1]]
        if self.phi - reach < low or self.phi + reach > high:
            raise UserError(
                f"{KEY}={self.curve_file} is too narrow: it covers z = {low:.3g} to {high:.3g}, "
                f"and the drive needs {self.phi - reach:.3g} to {self.phi + reach:.3g} or more. "
                "Move reservoir.phi, lower reservoir.mu, or measure a wider curve."
            )


@lru_cache(maxsize=16)
def _curve(path: Path, version: object) -> Callable[[np.ndarray], np.ndarray]:
    """Monotone cubics through the points, sorted by z. Readings at the same z are averaged."""
    from scipy.interpolate import PchipInterpolator  # SciPy would slow every start

    if path.suffix.lower() == ".npy":
        points: np.ndarray = np.lib.format.open_memmap(path, mode="r")
    else:
        _, points = read_table(path.read_text(encoding="utf-8-sig"))
        if points.shape[1] == 3 and counts_up(points[:, 0]):  # row numbers
            points = points[:, 1:]
    if points.ndim != 2 or points.shape[1] != 2 or points.dtype.kind not in "fiu":
        raise ValueError(
            f"it needs two columns of numbers, z and F(z); its shape is {points.shape}"
        )
    if not np.isfinite(points).all():
        raise ValueError("every value must be finite")
    means = pd.Series(points[:, 1], dtype=float).groupby(points[:, 0]).mean()
    if len(means) < MIN_POINTS:
        raise ValueError(
            f"it is too short: it has {len(means)} values of z, and needs {MIN_POINTS}"
        )
    return PchipInterpolator(means.index, means, extrapolate=False)


@lru_cache(maxsize=256)
def _node(curve: Callable[[np.ndarray], np.ndarray], phi: float) -> Node:
    return Tabulated(curve, phi, known_to_be_smooth=True)


class MeasuredReservoir(DelayLoop):
    """The electro-optic loop, with the curve in `curve_file` in the place of cos²."""

    Settings: ClassVar[type[Any]] = MeasuredSettings

    @classmethod
    def check(cls, settings: MeasuredSettings, input_names: Sequence[str]) -> None:
        settings.check_width()
        super().check(settings, input_names)

    def build(self, settings: Sequence[Any], seeds: Sequence[int]) -> None:
        for each in set(settings):
            each.check_width()
        super().build(settings, seeds)
