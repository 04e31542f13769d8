"""A delay loop whose node is a measured transfer curve, from a file."""

import math
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from rc_rl.config import Quantity
from rc_rl.errors import UserError
from rc_rl.output import note
from rc_rl.reservoirs.curve_files import read_curve
from rc_rl.reservoirs.delay.loop import DelayLoop
from rc_rl.reservoirs.delay.nodes import Node, Tabulated
from rc_rl.reservoirs.delay.settings import ANY_UNITS, ModulatorSettings
from rc_rl.reservoirs.drive import hardware
from rc_rl.reservoirs.number_files import reading

KEY = "reservoir.curve_file"
MAX_FILE_BYTES = 2**24
USUAL_WIDTH = 12  # of a curve in radians, for which the kernel's knots are spaced
SMOOTH_POINTS = 8001
ROUGH = 0.3  # the share of its points at which a curve's bend changes sign; noise gives about 0.7


class MeasuredSettings(ModulatorSettings):
    node_keys = ("curve_file",)

    curve_file: str | None = hardware(
        None, "F as a CSV or .npy file, with columns for z and F(z).", is_file=True
    )
    curve_columns: tuple[Any, ...] | None = hardware(
        None, "Those two columns, by heading or by number from 1; null if there is no doubt."
    )
    curve_smoothing: float = hardware(
        0.0, "Width in z of a cubic fit that takes out the curve's noise.", within=(0, ANY_UNITS)
    )
    phi: float = hardware(
        -math.pi / 4,
        "The bias point, in the units of z.",
        within=(-ANY_UNITS, ANY_UNITS),
        quantity=Quantity("Offset phase", "φ", "rad"),
    )

    def curve(self) -> Any:
        if not self.curve_file:
            raise UserError(f"reservoir.kind=measured needs {KEY}, with the columns z and F(z).")
        if self.curve_columns is not None and len(set(self.curve_columns)) != 2:
            raise UserError(
                "reservoir.curve_columns must be two columns, as in [CH1,CH2] or [2,3]."
            )
        with reading(KEY, self.curve_file, MAX_FILE_BYTES) as path:
            status = path.stat()
            content = _content(path.absolute(), (status.st_mtime_ns, status.st_size))
            return _curve(content, path.name, self.curve_columns, self.curve_smoothing)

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
def _content(path: Path, version: object) -> bytes:
    return path.read_bytes()


@lru_cache(maxsize=16)
def _curve(content: bytes, name: str, columns: tuple[Any, ...] | None, smoothing: float) -> Any:
    """Return monotone cubics through the points, which never overshoot them.

    The run's copy of a file has the same content and name, so it gives no note a second time.
    """
    from scipy.interpolate import PchipInterpolator  # SciPy would slow every start
    from scipy.signal import savgol_filter

    points = read_curve(content, name, columns)
    curve = PchipInterpolator(points.index, points, extrapolate=False)
    if smoothing:
        z, spacing = np.linspace(curve.x[0], curve.x[-1], SMOOTH_POINTS, retstep=True)
        window = int(np.clip(smoothing / spacing // 2 * 2 + 1, 5, SMOOTH_POINTS))
        return PchipInterpolator(z, savgol_filter(curve(z), window, 3), extrapolate=False)
    slopes = np.diff(points) / np.diff(points.index)
    bends = np.diff(slopes) / (np.abs(slopes).max() or 1)
    if np.mean(bends[1:] * bends[:-1] < -1e-4) > ROUGH:
        note(
            f"{name} is noisy, and the loop would amplify each wiggle, and run slowly. "
            "Try reservoir.curve_smoothing, at a third of a fringe."
        )
    return curve


@lru_cache(maxsize=256)
def _node(curve: Any, phi: float) -> Node:
    unit = 2.0 ** round(math.log2(np.ptp(curve.x) / USUAL_WIDTH))
    return Tabulated(curve, phi, known_to_be_smooth=True, unit=unit)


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
