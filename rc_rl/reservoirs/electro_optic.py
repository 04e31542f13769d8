"""The electro-optic delay loop of Kanno & Uchida, whose node is a modulator's cos²."""

from typing import Any, ClassVar

import torch
from torch import Tensor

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

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        if f"{prefix}clock" in state:  # as 0.1.0 saved it
            state[f"{prefix}elapsed"] = state.pop(f"{prefix}clock")
            older = state[f"{prefix}coefficients"]
            newer = older.new_tensor([LoopSettings.drive_gain, 0, 0]).expand(len(older), 3)
            state[f"{prefix}coefficients"] = torch.cat([older, newer], 1)
            state |= {f"{prefix}tables": self.tables, f"{prefix}table_of": self.table_of}
        super()._load_from_state_dict(state, prefix, *rest)
