"""A delay loop whose node is a measured transfer curve, from a file."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from rc_rl.config import per_agent
from rc_rl.errors import UserError
from rc_rl.output import note
from rc_rl.reservoirs.delay.loop import DelayLoop
from rc_rl.reservoirs.delay.nodes import Node, Tabulated
from rc_rl.reservoirs.delay.settings import ModulatorSettings
from rc_rl.reservoirs.number_files import counts_up, read_table, reading

KEY = "reservoir.curve_file"
MIN_POINTS, MAX_FILE_BYTES = 8, 2**24
SMOOTH_POINTS = 8001
ROUGH = 0.3  # the share of its points at which a curve's bend changes sign; noise gives about 0.7


class MeasuredSettings(ModulatorSettings):
    node_keys = ("curve_file",)

    curve_file: str | None = per_agent(
        None, "F as a CSV or .npy file of two columns, z and F(z).", is_file=True
    )
    curve_smoothing: float = per_agent(
        0.0, "Width in z of a cubic fit that takes out the curve's noise.", within=(0, 1e6)
    )

    def curve(self) -> Any:
        if not self.curve_file:
            raise UserError(f"reservoir.kind=measured needs {KEY}, with the columns z and F(z).")
        with reading(KEY, self.curve_file, MAX_FILE_BYTES) as path:
            status = path.stat()
            version = status.st_mtime_ns, status.st_size
            return _curve(path.absolute(), version, self.curve_smoothing)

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
def _curve(path: Path, version: object, smoothing: float) -> Callable[[np.ndarray], np.ndarray]:
    """Monotone cubics through the points, which never overshoot them."""
    from scipy.interpolate import PchipInterpolator  # SciPy would slow every start
    from scipy.signal import savgol_filter

    points = _points(path)
    curve = PchipInterpolator(points.index, points, extrapolate=False)
    if smoothing:
        z, spacing = np.linspace(curve.x[0], curve.x[-1], SMOOTH_POINTS, retstep=True)
        window = int(np.clip(smoothing / spacing // 2 * 2 + 1, 5, SMOOTH_POINTS))
        return PchipInterpolator(z, savgol_filter(curve(z), window, 3), extrapolate=False)
    slopes = np.diff(points) / np.diff(points.index)
    bends = np.diff(slopes) / (np.abs(slopes).max() or 1)
    if np.mean(bends[1:] * bends[:-1] < -1e-4) > ROUGH:
        note(
            f"{path.name} is noisy, and the loop would amplify each wiggle, and run slowly. "
            "Try reservoir.curve_smoothing, at a third of a fringe."
        )
    return curve


def _points(path: Path) -> pd.Series:
    """F by z, in order. Readings at the same z are averaged."""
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
    z, values = pd.Series(points[:, 0]), pd.Series(points[:, 1])
    if values.is_unique and values.is_monotonic_increasing and z.diff().min() < 0 < z.diff().max():
        raise ValueError("only its second column is in order, so it seems to be z; put z first")
    means = values.astype(float).groupby(z).mean()
    if len(means) < MIN_POINTS:
        raise ValueError(
            f"it is too short: it has {len(means)} values of z, and needs {MIN_POINTS}"
        )
    return means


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
