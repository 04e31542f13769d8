"""Reservoirs, by the name that `reservoir.kind` gives them."""

from rc_rl.reservoirs.base import Reservoir
from rc_rl.reservoirs.discrete import DiscreteReservoir
from rc_rl.reservoirs.electro_optic import ElectroOpticReservoir
from rc_rl.reservoirs.esn import EchoStateNetwork
from rc_rl.reservoirs.frame_stack import FrameStack

__all__ = [
    "DiscreteReservoir",
    "EchoStateNetwork",
    "ElectroOpticReservoir",
    "FrameStack",
    "Reservoir",
]
