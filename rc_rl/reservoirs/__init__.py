"""Reservoirs, by the name that `reservoir.kind` gives them."""

from rc_rl.reservoirs.base import Reservoir
from rc_rl.reservoirs.bench.alignment import Alignment
from rc_rl.reservoirs.bench.reservoir import BenchReservoir
from rc_rl.reservoirs.discrete import DiscreteReservoir
from rc_rl.reservoirs.electro_optic import ElectroOpticReservoir
from rc_rl.reservoirs.equation.reservoir import EquationReservoir
from rc_rl.reservoirs.equation.settings import Equation
from rc_rl.reservoirs.esn import EchoStateNetwork
from rc_rl.reservoirs.frame_stack import FrameStack
from rc_rl.reservoirs.function import FunctionReservoir
from rc_rl.reservoirs.laser import LaserReservoir
from rc_rl.reservoirs.mackey_glass import MackeyGlassReservoir
from rc_rl.reservoirs.measured import MeasuredReservoir

__all__ = [
    "Alignment",
    "BenchReservoir",
    "DiscreteReservoir",
    "EchoStateNetwork",
    "ElectroOpticReservoir",
    "Equation",
    "EquationReservoir",
    "FrameStack",
    "FunctionReservoir",
    "LaserReservoir",
    "MackeyGlassReservoir",
    "MeasuredReservoir",
    "Reservoir",
]
