"""The physical model: an electro-optic delay loop with its mask and converters."""

from rc_rl.reservoir.module import ElectroOpticReservoir

__all__ = ["ElectroOpticReservoir"]
