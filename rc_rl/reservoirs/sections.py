"""A mask in sections, by which one loop does the work of several.

The mask sets how hard each node is driven. Its bias column sets the node's operating point, and so
the slope with which it passes on the state of the node before it. Weakly driven nodes at the
steepest point make a line of memory. Strongly driven nodes at scattered points give curved
features. One node at a flat point passes nothing on, and so keeps the latter out of the former.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rc_rl.config import Need, Settings, per_agent
from rc_rl.errors import UserError
from rc_rl.reservoirs.base import LAST_ACTION

IN_SECTIONS = Need(
    "reservoir.mask=sections", lambda loop: loop.mask == "sections" and not loop.mask_file
)


def _for_each(default: tuple[float, ...], help: str, within: tuple[float, float]) -> Any:
    return per_agent(default, help, within=within, needs=IN_SECTIONS)


class SectionSettings(Settings):
    """Each is a list with an entry for each section, or one for all. The defaults are `lab`'s."""

    shares: tuple[float, ...] = _for_each(
        (1.0, 0.0, 2.0), "Each section's part of the nodes; 0 is a single node.", (0, 1e6)
    )
    drives: tuple[float, ...] = _for_each(
        (0.2, 0.0, 1.0), "The size of its mask for the observations.", (0, 100)
    )
    action_drives: tuple[float, ...] = _for_each(
        (0.22, 0.0, 0.0), "The same for the last action.", (0, 100)
    )
    centres: tuple[float, ...] = _for_each(
        (0.0, math.pi / 4, 0.0), "Its nodes' operating point, as a distance from φ.", (-1e15, 1e15)
    )
    spreads: tuple[float, ...] = _for_each(
        (0.0, 0.0, math.pi / 2), "They are scattered about that by up to ± this.", (0, 1e15)
    )

    def check(self, nodes: int) -> None:
        count = len(self.shares)
        for name, values in self.values().items():
            if len(values) not in (1, count) or not values:
                raise UserError(
                    f"reservoir.sections.{name} has {len(values)} values; give one, or one for "
                    f"each of the {count} sections in reservoir.sections.shares."
                )
        if nodes < count or not any(self.shares):
            raise UserError(
                f"reservoir.sections.shares must share out the {nodes} of reservoir.nodes. Give "
                "each section a node at least, and one of them a share above 0."
            )

    def for_each_node(self, name: str, nodes: int) -> np.ndarray:
        """Return [nodes]: the value of a setting in each node's section."""
        ends = np.cumsum(self.shares) / sum(self.shares) * (nodes - len(self.shares))
        sizes = 1 + np.diff(np.round(ends).astype(int), prepend=0)
        return np.broadcast_to(getattr(self, name), len(sizes)).repeat(sizes)

    def sizes(self, nodes: int, input_names: Sequence[str]) -> np.ndarray:
        """Return [inputs, nodes]: the factors for a mask that is uniform on [−1, 1]."""
        drives = [self.for_each_node(name, nodes) for name in ("drives", "action_drives")]
        return np.array([drives[name.startswith(LAST_ACTION)] for name in input_names])

    def operating_points(self, draws: np.ndarray) -> np.ndarray:
        """Return each node's distance from φ, for `draws` [nodes] that are uniform on [−1, 1]."""
        centres, spreads = (self.for_each_node(name, len(draws)) for name in ("centres", "spreads"))
        return centres + spreads * draws
