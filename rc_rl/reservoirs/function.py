"""A delay loop whose node is a Python function of the user's."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, ClassVar

import numpy as np

from rc_rl.config import per_agent
from rc_rl.config.settings import named_code
from rc_rl.errors import UserError, one_line
from rc_rl.reservoirs.delay.loop import DelayLoop
from rc_rl.reservoirs.delay.nodes import Node, Tabulated
from rc_rl.reservoirs.delay.settings import ModulatorSettings

KEY = "reservoir.function"


class FunctionSettings(ModulatorSettings):
    node_keys = ("function",)

    function: str | None = per_agent(
        None,
        "F, as module:name. It takes a number, and gives one.",
        is_code=True,
        in_evaluation=True,
    )

    def node(self, phi: float) -> Node:
        node = _node(named_code(KEY, self.function, "math:tanh"), phi)
        if phi == self.phi and node.domain[0] == node.domain[1]:
            raise UserError(
                f"{KEY}={self.function} has a pole, a jump or no value at reservoir.phi={phi:g}, "
                "where the loop rests. Move that, or mend the function."
            )
        return node


@lru_cache(maxsize=256)
def _node(function: Callable[[float], Any], phi: float) -> Node:
    def of_an_array(z: np.ndarray) -> np.ndarray:
        return np.fromiter(map(partial(_value, function), z.flat), float).reshape(z.shape)

    return Tabulated(of_an_array, phi)


def _value(function: Callable[[float], Any], z: float) -> float:
    try:
        return float(function(z))
    except (ArithmeticError, ValueError):  # as from math.sqrt(-1)
        return math.nan
    except Exception as error:
        raise UserError(
            f"{KEY} must take a number and give one. For {z:g} it raised {one_line(error)}."
        ) from error


class FunctionReservoir(DelayLoop):
    """The electro-optic loop, with `function` in the place of cos². It is read into a table once.

    >>> reservoir = FunctionReservoir(seeds=[0], inputs=1, function=math.tanh, phi=0)
    """

    Settings: ClassVar[type[Any]] = FunctionSettings
