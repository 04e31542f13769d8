"""What drives a delay loop, simulated or real: the mask, the input's gain and the DAC."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rc_rl.config import Need, Quantity, per_agent
from rc_rl.errors import UserError
from rc_rl.reservoirs.base import NodeSettings
from rc_rl.reservoirs.mask_files import read_mask
from rc_rl.reservoirs.masks import random_weights
from rc_rl.reservoirs.sections import IN_SECTIONS, SectionSettings


def hardware(default: Any, help: str, **details: Any) -> Any:
    """Declare a setting that may change under the trained weights."""
    return per_agent(default, help, in_evaluation=True, **details)


class DriveSettings(NodeSettings):
    mu: float = hardware(
        0.8, "Input gain μ.", within=(0, 100), quantity=Quantity("Input gain", "μ")
    )
    bias: float = hardware(
        1.0, "Input bias b.", within=(-100, 100), quantity=Quantity("Input bias", "b")
    )
    rest_periods: int = hardware(
        0,
        "Periods with no input before each episode, in which the loop comes to rest by itself.",
        within=(0, 1000),
        quantity=Quantity("Rest", unit="periods"),
    )
    mask: str = per_agent(
        "uniform",
        "Distribution of the mask's values on [−1, 1]; sections scales a uniform one in parts.",
        choices=("uniform", "binary", "multilevel", "sections"),
        needs=Need("no reservoir.mask_file", lambda loop: not loop.mask_file),
    )
    mask_levels: int = per_agent(
        4,
        "Evenly spaced values of a multilevel mask.",
        within=(2, 65_536),
        needs=Need("reservoir.mask=multilevel", lambda loop: loop.mask == "multilevel"),
    )
    mask_file: str | None = per_agent(
        None, "A .npy or CSV mask for all seeds: nodes rows, inputs + 1 columns.", is_file=True
    )
    mask_headings: bool = per_agent(
        True,
        "Order a CSV mask's columns by their headings; false takes them as they stand.",
        needs=Need("reservoir.mask_file", lambda loop: bool(loop.mask_file)),
    )
    dac_bits: int | None = hardware(
        None,
        "Bit depth of u(t); null is exact.",
        within=(1, 24),
        quantity=Quantity("DAC resolution", unit="bits"),
    )
    dac_range: float | None = hardware(
        None,
        "The DAC clips at ± this; null is μ (inputs + |b|).",
        within=(1e-6, 1e6),
        needs=Need("reservoir.dac_bits", lambda loop: loop.dac_bits is not None),
        quantity=Quantity("DAC range"),
    )
    sections: SectionSettings = SectionSettings()

    def resting_levels(self, shifts: np.ndarray) -> np.ndarray:
        """Return the levels with which the nodes rest at these distances from φ."""
        raise NotImplementedError

    def dac_limit(self, inputs: int) -> float:
        return self.dac_range or self.mu * (inputs + abs(self.bias))

    def check_mask(self, input_names: Sequence[str]) -> None:
        if self.mask_file:
            read_mask(self.mask_file, self.nodes, input_names, self.mask_headings)
        if not IN_SECTIONS.holds(self):
            return
        self.sections.check(self.nodes)
        if not self.mu * self.bias:
            raise UserError(
                "reservoir.mask=sections sets its operating points through the bias. Give "
                "reservoir.bias and reservoir.mu values other than 0."
            )
        for end in -1, 1:
            farthest = self.sections.operating_points(np.full(self.nodes, end))
            if not np.isfinite(self.resting_levels(farthest)).all():
                raise UserError(
                    "The node has no value at some of the operating points. Narrow "
                    "reservoir.sections.centres and reservoir.sections.spreads."
                )


def converter_step(bits: int | None, limit: float) -> float:
    """The spacing of 2^bits levels from −limit to limit, or 0 for no converter."""
    return 2 * limit / (2**bits - 1) if bits else 0.0


def make_masks(
    settings: Sequence[DriveSettings], seeds: Sequence[int], input_names: Sequence[str]
) -> Tensor:
    """[B, inputs + 1, nodes]."""
    nodes = settings[0].nodes
    levels = [{"binary": 2, "multilevel": s.mask_levels}.get(s.mask, 0) for s in settings]
    masks = random_weights(seeds, len(input_names) + 1, nodes, levels=levels)
    for mask, own in zip(masks, settings, strict=True):
        if IN_SECTIONS.holds(own):
            mask.copy_(torch.from_numpy(_in_sections(mask.cpu().numpy(), own, input_names)))
    sources = [(each.mask_file, each.mask_headings) for each in settings]
    for file, by_headings in set(sources):
        if file:
            agents = [b for b, source in enumerate(sources) if source == (file, by_headings)]
            masks[agents] = torch.tensor(read_mask(file, nodes, input_names, by_headings).T)
    return masks


def _in_sections(uniform: np.ndarray, own: DriveSettings, input_names: Sequence[str]) -> np.ndarray:
    levels = own.resting_levels(own.sections.operating_points(uniform[-1]))
    sizes = own.sections.sizes(own.nodes, input_names)
    return np.vstack([uniform[:-1] * sizes, levels / (own.mu * own.bias)])
