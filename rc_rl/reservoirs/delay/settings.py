"""The settings of a filtered delay loop. Times are in seconds."""

import math
from operator import attrgetter
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from rc_rl.config import Need, Quantity, Settings
from rc_rl.errors import UserError
from rc_rl.reservoirs.delay.nodes import Node
from rc_rl.reservoirs.drive import hardware
from rc_rl.reservoirs.simulated_settings import (
    ANY_UNITS,
    DRIFTS,
    SECONDS,
    SimulatedSettings,
    half_width,
)

MAX_POINTS, MAX_SUBSTEPS = 256, 4096
NO_LIMIT = 1e6  # of a drift, in units of the node


class VariationSettings(Settings):
    phi: float = half_width("φ", "rad")
    beta: float = half_width("β")
    kappa: float = half_width("κ")
    drive_gain: float = half_width("g")


class DelaySettings(SimulatedSettings):
    """A subclass gives the node, and says what β, κ, φ, g and τ_H are.

    Attributes:
        node_keys: Those that choose the node, for `rc-rl export`.
        fitted: What `rc-rl calibrate` fits besides the filters, and where it begins to look.
    """

    node_keys: ClassVar[tuple[str, ...]] = ()
    fitted: ClassVar[dict[str, tuple[float, float]]]

    delay_nodes: float | None = hardware(
        None,
        "Delay τ, in node intervals, whole or not; null is nodes − 1.",
        within=(1, 400_000),
        shape=lambda delay: delay and (math.floor(delay), math.ceil(delay)),
        quantity=Quantity("Delay", "τ/θ"),
    )
    sample_phase: float = hardware(
        1.0,
        "When a node is sampled, as a share of its interval; 1 is at the end.",
        within=(0, 1),
        shape=lambda phase: phase == 1,
        quantity=Quantity("Sampling phase"),
    )
    tau_low: float = hardware(
        1 / (2e8 * math.pi),
        "Low-pass time constant.",
        within=SECONDS,
        quantity=Quantity("Low-pass time", "τ_L", "s"),
    )
    noise: float = hardware(
        0.0,
        "Deviation that ξ gives x with the loop open.",
        within=(0, ANY_UNITS),
        quantity=Quantity("Loop noise", "σ_ξ"),
    )
    points: int | None = hardware(
        None,
        "Gauss points per node; null chooses for 0.5% error.",
        within=(1, MAX_POINTS),
        needs=Need("reservoir.substeps=null", lambda loop: loop.substeps is None),
    )
    substeps: int | None = hardware(
        None, "Equal steps per node, in the place of Gauss points.", within=(1, MAX_SUBSTEPS)
    )
    adc_range: float | None = hardware(
        None,
        "The ADC clips at ± this; null is β.",
        within=(1 / ANY_UNITS, ANY_UNITS),
        needs=Need("reservoir.adc_bits", lambda loop: loop.adc_bits is not None),
        quantity=Quantity("ADC range"),
    )
    drift_of: str = hardware("phi", "What drifts.", choices=("phi", "kappa", "beta"), needs=DRIFTS)
    vary: VariationSettings = VariationSettings()

    if TYPE_CHECKING:  # settings of a subclass, or constants

        @property
        def beta(self) -> float: ...
        @property
        def kappa(self) -> float: ...
        @property
        def phi(self) -> float: ...
        @property
        def drive_gain(self) -> float: ...
        @property
        def tau_high(self) -> float | None: ...

    def node(self, phi: float) -> Node:
        """F about `phi`."""
        raise NotImplementedError

    def check_sizes(self) -> None:
        """Refuse a value that is absurd whatever the units of x and z."""
        node = self.node(self.phi)
        swing = self.beta * node.swing(node.unit)  # of x
        feedback = abs(self.kappa) * swing / node.unit
        if feedback > 100 and max(abs(self.kappa), self.beta) > 100:
            raise UserError(
                f"reservoir.kappa={self.kappa:g} is out of range for reservoir.beta={self.beta:g}: "
                f"the loop's gain would be about {feedback:.3g}. Bring it near 1."
            )
        step = {"phi": node.unit, "kappa": abs(self.kappa), "beta": self.beta}[self.drift_of]
        noise = 10 * max(swing, 1)
        for name, most in (
            ("noise", noise),
            ("detection_noise", noise),
            ("drift_rate", max(step, 1)),
            ("vary.phi", math.pi * node.unit),
            ("vary.beta", self.beta),
            ("vary.kappa", max(abs(self.kappa), 1)),
            ("vary.drive_gain", self.drive_gain),
        ):
            if abs(value := attrgetter(name)(self)) > most:
                raise UserError(
                    f"reservoir.{name}={value:g} is out of range; use {most:g} at most."
                )

    def resting_levels(self, shifts: np.ndarray) -> np.ndarray:
        """Each makes up for what its node is fed back by the one a delay earlier."""
        node = self.node(self.phi)
        rises = node.rise(shifts)
        states = self.beta * (rises - rises.mean() if self.tau_high else rises + node.value)
        return (shifts - self.kappa * np.roll(states, self.echo_nodes)) / self.drive_gain

    def beyond_the_node(self) -> str:
        """What it means when the drive leaves the node's domain."""
        low, high = self.node(self.phi).domain
        return (
            f"the drive reached a pole of the node or an end of its range, z = {low:.3g} to "
            f"{high:.3g} (lower reservoir.mu, or the feedback)"
        )

    @property
    def delay(self) -> float:
        """τ/θ, as an int if it is whole."""
        delay = self.delay_nodes or max(self.nodes - 1, 1)
        return delay if delay % 1 else int(delay)

    @property
    def echo_nodes(self) -> int:
        """How many nodes back lies the one whose echo a sample mostly holds."""
        return int(self.delay + 1.2 - self.sample_phase)  # x needs a part of θ to follow a level

    @property
    def is_on_the_grid(self) -> bool:
        """Whether the delay and the samples both keep to the ends of the node intervals."""
        return not self.delay % 1 and self.sample_phase == 1

    @property
    def farthest_drift(self) -> float:
        return self.drift_limit or NO_LIMIT * self.node(self.phi).unit

    @property
    def adc_limit(self) -> float:
        return self.adc_range or self.beta


class ModulatorSettings(DelaySettings):
    """Of a loop with Eq. 7's β F(κ x + g u + φ). The defaults are the paper's."""

    fitted: ClassVar[dict[str, tuple[float, float]]] = {
        "kappa": (-1, 1),
        "phi": (-math.pi / 2, math.pi / 2),
        "beta": (0.5, 2),
        "drive_gain": (0.15, 2),
    }

    tau_high: float | None = hardware(
        1 / (1e4 * math.pi),
        "High-pass time constant; null is no high-pass.",
        within=SECONDS,
        quantity=Quantity("High-pass time", "τ_H", "s"),
    )
    beta: float = hardware(
        1.0, "Modulator gain β.", within=(0, ANY_UNITS), quantity=Quantity("Gain", "β")
    )
    kappa: float = hardware(
        0.9,
        "Feedback strength κ; 0 opens the loop.",
        within=(-ANY_UNITS, ANY_UNITS),
        search="interval(0, 0.9)",
        quantity=Quantity("Feedback strength", "κ"),
    )
    phi: float = hardware(
        -math.pi / 4,
        "Modulator offset φ, in radians.",
        within=(-100, 100),
        quantity=Quantity("Offset phase", "φ", "rad"),
    )
    drive_gain: float = hardware(
        math.pi / 4,
        "g: the radians that one unit of the level u gives.",
        within=(1 / ANY_UNITS, ANY_UNITS),
        quantity=Quantity("Drive gain", "g"),
    )
