"""One progress bar for all batches on a terminal, and plain lines anywhere else."""

import sys
import time
from collections.abc import Sequence

from tqdm import tqdm

from rc_rl.results import Plan

LINE_SECONDS = 10
BAR = "{desc} {percentage:3.0f}%|{bar}| {remaining} left{postfix}"
LINE = (
    "{desc} {percentage:3.0f}%, {n:,}/{total:,} {unit}{postfix}, {elapsed} gone, {remaining} left"
)


class Progress:
    """Its clock starts at the first update, so that compiling does not count as slow training.

    Attributes:
        rate: Agent-steps per second, over about the last second; 0 until it is known.
    """

    def __init__(self, plan: Plan, batches: Sequence[int]) -> None:
        blocks = [(plan.points[b.point], b.size) for index in batches for b in plan.batches[index]]
        self.total = sum(point.budget * size for point, size in blocks)
        self.unit = " and ".join(sorted({"steps" if p.steps else "episodes" for p, _ in blocks}))
        numbers = dict.fromkeys(str(index + 1) for index in (*batches[:1], *batches[-1:]))
        self.label = f"batch {'–'.join(numbers)}/{len(plan.batches)}"
        self.counts: dict[int, tuple[int, int]] = {}  # each batch's budget used, and steps taken
        self.resumed = self.new_steps = 0
        self.rate = self.began = self.printed = self.measured = 0.0
        self.is_full = False
        self.bar: tqdm | None = None

    @property
    def share(self) -> float:
        return sum(used for used, _ in self.counts.values()) / self.total

    def print(self, line: str) -> None:
        tqdm.write(line, sys.stderr)
        sys.stderr.flush()

    def note(self, batch: int, used: int, steps: int) -> None:
        """Take a batch's counts. Its first are those of its checkpoint."""
        self.resumed += 0 if batch in self.counts else used
        self.new_steps += steps - self.counts.get(batch, (used, steps))[1]
        self.counts[batch] = used, steps

    def update(self) -> None:
        if not self.counts:
            return
        now, done = time.monotonic(), sum(used for used, _ in self.counts.values())
        if self.bar is None:  # the first round records the step, so it does not count
            self.began = self.printed = self.measured = now
            self.new_steps = 0
            self.bar = tqdm(
                desc=self.label,
                initial=done,
                total=self.total,
                bar_format=BAR,
                dynamic_ncols=True,
                disable=None,  # unless on a terminal
            )
        elif now - self.measured > 1 or not self.rate:
            self.rate = self.new_steps / (now - self.measured)
            self.new_steps, self.measured = 0, now
        rate = f"{self.rate:,.0f} steps/s" if self.rate else ""
        if not self.bar.disable:
            self.bar.set_postfix_str(rate, refresh=False)
            self.bar.update(done - self.bar.n)
        elif not self.is_full and (done == self.total or now - self.printed > LINE_SECONDS):
            self.printed, self.is_full = now, done == self.total  # the final play is still to come
            style = {"bar_format": LINE, "prefix": self.label, "postfix": rate, "unit": self.unit}
            counts = done, self.total, now - self.began
            self.print(tqdm.format_meter(*counts, initial=self.resumed, **style))

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
