"""The electro-optic delay loop of Kanno & Uchida, whose node is a modulator's cos²."""

from typing import Any, ClassVar

from rc_rl.reservoirs.delay.loop import DelayLoop
from rc_rl.reservoirs.delay.nodes import CosineSquared, Node
from rc_rl.reservoirs.delay.settings import ModulatorSettings


class LoopSettings(ModulatorSettings):
    def node(self, phi: float) -> Node:
        return CosineSquared(phi)


class ElectroOpticReservoir(DelayLoop):
    """B independent delay loops: Eqs. 1–2 and 7–8. `Reservoir` describes the arguments.

    >>> reservoir = ElectroOpticReservoir(seeds=[0, 1], inputs=4, kappa=[0.5, 0.9])
    >>> reservoir(torch.zeros(2, 4)).shape
    torch.Size([2, 600])
    """

    Settings: ClassVar[type[Any]] = LoopSettings
