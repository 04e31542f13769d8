"""Which reservoir a run's settings choose."""

from collections.abc import Mapping
from typing import Any

from rc_rl.config.settings import Part, choose
from rc_rl.reservoirs.base import Reservoir
from rc_rl.reservoirs.direct import Direct

KINDS = {
    "electro_optic": "rc_rl.reservoirs.electro_optic:ElectroOpticReservoir",
    "mackey_glass": "rc_rl.reservoirs.mackey_glass:MackeyGlassReservoir",
    "function": "rc_rl.reservoirs.function:FunctionReservoir",
    "measured": "rc_rl.reservoirs.measured:MeasuredReservoir",
    "laser": "rc_rl.reservoirs.laser:LaserReservoir",
    "equation": "rc_rl.reservoirs.equation.reservoir:EquationReservoir",
    "bench": "rc_rl.reservoirs.bench.reservoir:BenchReservoir",
    "esn": "rc_rl.reservoirs.esn:EchoStateNetwork",
    "frame_stack": "rc_rl.reservoirs.frame_stack:FrameStack",
    "parallel": "rc_rl.reservoirs.loops:ParallelLoops",
    "series": "rc_rl.reservoirs.loops:SeriesLoops",
}


def reservoir_part(values: Mapping[str, Any], prefix: str = "reservoir.") -> Part[Reservoir]:
    choice = Reservoir.Settings.read(values, prefix)
    component = choose(f"{prefix}kind", choice.kind, KINDS, Reservoir) if choice.enabled else Direct
    return Part.read(component, values, prefix)
