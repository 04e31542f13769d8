"""No reservoir: the control that `reservoir.enabled=false` chooses."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from rc_rl import config
from rc_rl.reservoirs.base import Reservoir


class Direct(Reservoir):
    """The learner gets the inputs themselves."""

    class Settings(config.Settings):
        enabled: bool = config.structural(False, "true puts the reservoir back.")

    needs_constant = True

    @classmethod
    def size(cls, settings: Any, input_names: Sequence[str]) -> int:
        return len(input_names)

    @classmethod
    def bytes_per_agent(cls, settings: Any, inputs: int) -> int:
        return 0

    def build(self, settings: Sequence[Any], seeds: Sequence[int]) -> None:
        pass

    def for_the_player(self) -> dict[str, Any]:
        return {"kind": "direct"}

    def step(self, inputs: Tensor, active: Tensor, continuing: Tensor) -> Tensor:
        return inputs
