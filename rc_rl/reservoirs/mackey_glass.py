"""The Mackey–Glass delay loop of Appeltant et al. (2011)."""

from functools import lru_cache
from typing import Any, ClassVar

from rc_rl.config import Quantity
from rc_rl.reservoirs.delay.loop import DelayLoop
from rc_rl.reservoirs.delay.nodes import Node, Tabulated
from rc_rl.reservoirs.delay.settings import DelaySettings
from rc_rl.reservoirs.drive import hardware


class MackeyGlassSettings(DelaySettings):
    node_keys = ("eta", "exponent")
    fitted: ClassVar[dict[str, tuple[float, float]]] = {"eta": (0.1, 1.5)}

    eta: float = hardware(
        0.9, "Gain η.", within=(0, 100), search="interval(0.1, 1)", quantity=Quantity("Gain", "η")
    )
    exponent: float = hardware(
        2.0, "The power p in z / (1 + z^p).", within=(0.1, 100), quantity=Quantity("Exponent", "p")
    )

    kappa, phi, drive_gain, tau_high = 1.0, 0.0, 1.0, None

    @property
    def beta(self) -> float:
        return self.eta

    def node(self, phi: float) -> Node:
        return _node(self.exponent, phi)

    def beyond_the_node(self) -> str:
        if self.exponent.is_integer():
            return super().beyond_the_node()
        return (
            f"the drive made z negative, where reservoir.exponent={self.exponent:g} gives the node "
            "no value (use a whole exponent, or keep the drive positive by reservoir.mask_file)"
        )


@lru_cache(maxsize=256)
def _node(exponent: float, phi: float) -> Node:
    return Tabulated(lambda z: z / (1 + z**exponent), phi)


class MackeyGlassReservoir(DelayLoop):
    """τ_L dx/dt = −x + η z / (1 + z^p), with z = x(t − τ) + u and x = 0 at first.

    An odd p has a pole at z = −1. `Reservoir` describes the arguments.
    """

    Settings: ClassVar[type[Any]] = MackeyGlassSettings
