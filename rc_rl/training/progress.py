"""A progress bar on a terminal, and plain lines anywhere else."""

import sys
import time

from tqdm import tqdm

LINE_SECONDS = 10
BAR = "{desc} {percentage:3.0f}%|{bar}| {remaining} left{postfix}"
LINE = (
    "{desc} {percentage:3.0f}%, {n:,}/{total:,} {unit}{postfix}, {elapsed} gone, {remaining} left"
)


class Progress:
    """Its clock starts at the first update, so that compiling does not count as slow training."""

    def __init__(self, label: str, done: int, total: int, unit: str) -> None:
        self.label, self.first, self.total, self.unit = label, done, total, unit
        self.began = self.printed = 0.0
        self.bar = tqdm(
            desc=label,
            initial=done,
            total=total,
            bar_format=BAR,
            dynamic_ncols=True,
            disable=None,  # unless on a terminal
        )

    def update(self, done: int, steps_per_second: float) -> None:
        rate = f"{steps_per_second:,.0f} steps/s" if steps_per_second else ""  # not yet measured
        now = time.monotonic()
        if not self.began:
            self.began = self.printed = now
            self.bar.unpause()
        if not self.bar.disable:
            self.bar.set_postfix_str(rate, refresh=False)
            self.bar.update(done - self.bar.n)
        elif done == self.total or now - self.printed > LINE_SECONDS:
            self.printed = now
            line = tqdm.format_meter(
                done,
                self.total,
                now - self.began,
                prefix=self.label,
                bar_format=LINE,
                postfix=rate,
                unit=self.unit,
                initial=self.first,
            )
            print(line, file=sys.stderr, flush=True)

    def close(self) -> None:
        self.bar.close()
