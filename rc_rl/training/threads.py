"""Choose how many threads the Numba kernels get, by timing. It changes no agent's bits.

Threads meet several times per step. If another program holds one of their cores, each meeting
waits for the scheduler, and two threads can be ten times slower than one.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numba

PATIENCE = 50  # after a failed trial, work this many times its cost before the next


class ThreadTuner:
    """Times each chunk, and now and then tries half or twice as many threads."""

    def __init__(self) -> None:
        self.most = self.chosen = self.current = numba.get_num_threads()
        self.usual = math.inf  # seconds per chunk, with `chosen` threads
        self.wait, self.downwards = 0.0, True

    @contextmanager
    def timing(self) -> Iterator[None]:
        numba.set_num_threads(self.current)
        began = time.perf_counter()
        yield
        self.record(time.perf_counter() - began)
        numba.set_num_threads(self.most)

    def record(self, seconds: float) -> None:
        if self.current != self.chosen:
            if seconds < 0.9 * self.usual:
                self.chosen, self.wait = self.current, 0.0
            else:
                self.wait, self.downwards = PATIENCE * seconds, not self.downwards
            self.current = self.chosen
        else:
            self.usual, self.wait = seconds, self.wait - seconds
            if self.wait <= 0:
                self.downwards = self.chosen == self.most or (self.downwards and self.chosen > 1)
                self.current = (
                    max(self.chosen // 2, 1) if self.downwards else min(2 * self.chosen, self.most)
                )
