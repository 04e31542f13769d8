"""The echoes in Triton: one warp for each copy, a lane per node, and a scan for the filters."""

import triton
import triton.language as tl
from torch import Tensor

from rc_rl.kernels.programs import launch
from rc_rl.kernels.reservoir.cuda import COLUMN, low_pass

BLOCK = 128


def run(
    signal: Tensor, slopes: Tensor, begins: Tensor, coefficients: Tensor, delay: int, backward: int
) -> None:
    agents, *sizes = signal.shape
    arguments = signal, slopes, begins, coefficients, *sizes, delay, backward
    launch(echo_kernel, agents * signal.shape[2], *arguments, coefficients.shape[1], BLOCK)


@triton.jit(do_not_specialize=["periods", "copies", "nodes", "delay", "backward"])
def echo_kernel(
    signal: tl.tensor,
    slopes: tl.tensor,
    begins: tl.tensor,
    coefficients: tl.tensor,
    periods: tl.tensor,
    copies: tl.tensor,
    nodes: tl.tensor,
    delay: tl.tensor,
    backward: tl.tensor,
    COLUMNS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row, lane = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    c, first = (
        coefficients + row // copies * COLUMNS,
        row // copies * periods * copies + row % copies,
    )
    kappa = tl.load(c + COLUMN.value.kappa)
    low_rate, high_rate = tl.load(c + COLUMN.value.low_rate), tl.load(c + COLUMN.value.high_rate)
    low, high = tl.zeros((), tl.float64), tl.zeros((), tl.float64)
    step, total = 1 - 2 * backward, periods.to(tl.int64) * nodes
    done, start = tl.zeros((), tl.int64), tl.zeros((), tl.int64)  # `start` is of this episode
    while done < total:
        # A pass stays within one period and one delay, so it needs only what is already known.
        count = tl.minimum(tl.minimum(nodes - done % nodes, delay), BLOCK)
        leading = tl.where(backward != 0, total - 1 - done, done)
        border = begins + first + (leading // nodes + backward) * copies
        is_fresh = tl.load(border, (done > 0) & (done % nodes == 0), 0) != 0
        low, high = tl.where(is_fresh, 0.0, low), tl.where(is_fresh, 0.0, high)
        start = tl.where(is_fresh, done, start)

        valid, last, n = lane < count, lane == count - 1, leading + step * lane
        now = (first + leading // nodes * copies) * nodes + leading % nodes + step * lane
        earlier, is_heard = n - step * delay, valid & (done + lane - delay >= start)
        then = (first + earlier // nodes * copies) * nodes + earlier % nodes
        slope = tl.load(slopes + now, valid, 0.0)
        f = tl.load(signal + now, valid, 0.0) + kappa * tl.load(signal + then, is_heard, 0.0)
        f *= tl.where(backward != 0, 1.0, slope)
        _, low_ends, low = low_pass(low, low_rate, low_rate * f, valid, last)
        _, high_ends, high = low_pass(high, high_rate, high_rate * f, valid, last)
        tl.store(signal + now, (low_ends - high_ends) * tl.where(backward != 0, slope, 1.0), valid)
        tl.debug_barrier()  # the next pass may read these
        done += count
