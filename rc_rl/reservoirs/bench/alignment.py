"""From a scope's raw trace to one sample for each node."""

import json
import math
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from rc_rl.errors import UserError
from rc_rl.files import write_text


@dataclass(frozen=True)
class Alignment:
    """`rc-rl calibrate` finds one. It holds for as long as the scope's trigger and scales do.

    Attributes:
        latency: Node intervals from the trace's first sample to the start of the first node.
        sample_phase: When a node is read, as a share of its interval.
        offset, gain: x = gain · (trace − offset). An inverted trace has a negative gain.
    """

    samples_per_node: float
    latency: float
    sample_phase: float = 1.0
    offset: float = 0.0
    gain: float = 1.0

    @classmethod
    def load(cls, file: str | os.PathLike[str]) -> Self:
        try:
            return cls(**json.loads(Path(file).read_bytes()))
        except (ValueError, TypeError):
            raise UserError(f"{file} is no alignment.json from `rc-rl calibrate`.") from None

    def save(self, file: Path) -> None:
        write_text(file, json.dumps(asdict(self), indent=1))

    def places(self, nodes: int) -> np.ndarray:
        """Return where in a trace each of so many nodes is read, in samples from 0."""
        return (
            (self.latency + self.sample_phase + np.arange(nodes)) * self.samples_per_node
        ).round(6)

    def samples_needed(self, shape: tuple[int, ...]) -> int:
        """Return how long the trace must be, for levels of this `shape`."""
        return math.ceil(self.places(math.prod(shape))[-1]) + 1

    def __call__(self, trace: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Return x in the `shape` of the levels that were played."""
        places = self.places(math.prod(shape))
        if places[0] < 0 or places[-1] > len(trace) - 1:
            raise ValueError(
                f"the trace has samples 0 to {len(trace) - 1:,}, and the nodes lie at "
                f"{places[0]:,.0f} to {places[-1]:,.0f}. Trigger earlier, or record for longer"
            )
        values = np.interp(places, np.arange(len(trace)), trace)
        return self.gain * (values.reshape(shape) - self.offset)
