"""XᵀX of each action's remembered steps, kept up to date as steps enter and leave the memory."""

import torch
from torch import Tensor

from rc_rl.state import Stateful

ROWS_AT_ONCE = 4096  # taken into float64


class Grams(Stateful):
    """A fit every `interval` steps then costs O(interval · N²), and not O(memory · N²).

    They are kept only if they take less room than the memory does. After a skipped fit they are
    made anew.
    """

    def __init__(self, agents: int, actions: int, size: int, memory: int, interval: int) -> None:
        super().__init__()
        self.ring, self.interval = memory + 1, interval
        self.are_kept = self.bytes_per_agent(actions, size, memory, interval) > 0
        kept = size if self.are_kept else 0
        self.grams = torch.zeros(agents, actions, kept, kept, dtype=torch.float64)
        self.grams_for = torch.zeros(agents, dtype=torch.int64)  # the step of the next fit

    @staticmethod
    def bytes_per_agent(actions: int, size: int, memory: int, interval: int) -> int:
        is_worth_it = 4 * actions * size <= memory and 2 * interval < memory
        return 8 * actions * size**2 if is_worth_it else 0

    def at(self, steps: int, are_ready: bool, agents: Tensor, x: Tensor, taken: Tensor) -> Tensor:
        """[T, A, P, P] for the rows `x` [T, rows, P], of which `taken` [T, A, rows] count.

        The `agents` `are_ready` if theirs were kept for this step.
        """
        size = self.grams.shape[2]
        grams = x.new_zeros(len(x), taken.shape[1], x.shape[2], x.shape[2], dtype=torch.float64)
        if are_ready:  # a row has its transition only a step later, so the newest has to wait
            grams[..., :size, :size] = self.grams[agents]
            self._add(grams, 1, x, taken, steps - self.interval - 1, steps - 1)
        else:
            self._add(grams, 1, x, taken, 0, min(steps, self.ring))
        if self.are_kept:
            kept, overwritten = grams.clone(), steps + self.interval - self.ring
            self._add(kept, -1, x, taken, max(steps - self.ring, 0), overwritten)
            self.grams[agents] = kept[..., :size, :size]
            self.grams_for[agents] = steps + self.interval
        return grams

    def _add(
        self, grams: Tensor, sign: int, x: Tensor, taken: Tensor, first: int, end: int
    ) -> None:
        """The rows of the steps from `first` to before `end`."""
        for start in range(first, end, ROWS_AT_ONCE):
            rows = torch.arange(start, min(start + ROWS_AT_ONCE, end), device=x.device) % self.ring
            for action, counted in enumerate(taken.index_select(2, rows).unbind(1)):
                if len(x) == 1:  # as on a CPU, where the other actions' rows can be left out
                    block = weighted = x.index_select(1, rows[counted[0]]).double()
                else:
                    block = x.index_select(1, rows).double()
                    weighted = block * counted[..., None]
                grams[:, action].baddbmm_(block.mT, weighted, alpha=sign)
