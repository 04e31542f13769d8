"""Finding out what a bench does not say: that it has overloaded, has frozen, or forgets."""

from collections.abc import Callable

import numpy as np

from rc_rl.errors import HardwareError
from rc_rl.reservoirs.base import OVERLOAD

FROZEN_CALLS = 5
CLEAR_CHANGE = 0.2  # of the levels' r.m.s.: any converter would show it
PROBE_ROUNDS, SURE = 12, 3  # the most; and a clear result, in standard errors
PROBE_PERIODS = 3  # more than the longest delay that `calibrate` looks for


class SampleCheck:
    """Call it with the levels and the samples of each call of `play`."""

    def __init__(self) -> None:
        self._levels = self._samples = np.empty(0)  # as they were when the samples last changed
        self._repeats = 0

    def __call__(self, levels: np.ndarray, samples: np.ndarray) -> None:
        if len(faults := np.argwhere(~(np.abs(samples) < OVERLOAD))):
            value, node = samples[tuple(faults[0])], faults[0, 1]
            cause = "an instrument's code for an overload" if np.isfinite(value) else "not finite"
            raise HardwareError(f"The bench's play() gave {value:g} for node {node}: {cause}.")
        if not np.array_equal(samples[-1], self._samples):
            self._levels, self._samples, self._repeats = levels[-1], samples[-1], 0
        elif _size(levels[-1] - self._levels) > CLEAR_CHANGE * _size(self._levels):
            self._repeats += 1
        # A few nodes behind a coarse converter could repeat themselves by chance.
        if self._repeats >= FROZEN_CALLS * max(16 // samples.shape[1], 1) ** 2:
            raise HardwareError(
                f"The bench has given the same samples {self._repeats} times, while the levels "
                "changed. Check that its output is on, and that the scope still triggers."
            )


def is_forgetful(play: Callable[[np.ndarray], np.ndarray], levels: np.ndarray) -> bool | None:
    """Say whether earlier levels echo in the same call but not in the next; None if noise hides it.

    `levels` is [3, `PROBE_PERIODS`, nodes]: two different pasts, and what follows each. The echo is
    what the past changes of the samples that follow, and is measured again until it stands out.
    """
    *pasts, present = levels
    apart, together = [], []
    for rounds in range(1, PROBE_ROUNDS + 1):
        first, second = ((play(past), play(present))[1].astype(float) for past in pasts)
        apart.append((first - second).ravel())
        first, second = (play(np.concatenate([past, present]))[len(past) :] for past in pasts)
        together.append((first.astype(float) - second).ravel())
        if _size(apart[0]) < _size(together[0]) / 4:
            return True
        if rounds == 1:
            continue
        # Echoes of different rounds have independent noise, so their products show only the echo.
        within, error = _common_power(np.array(together))
        across, other_error = _common_power(np.array(apart))
        if abs(across - within / 2) >= SURE * np.hypot(error / 2, other_error) and (
            max(within, across) >= SURE * error
        ):
            return bool(across < within / 2)
    return None


def _common_power(echoes: np.ndarray) -> tuple[float, float]:
    """Return the mean product of different rows of `echoes`, and its standard error."""
    rounds, noise = len(echoes), echoes.var(0, ddof=1).mean()
    power = np.mean(echoes.mean(0) ** 2) - noise / rounds
    variance = 2 * noise**2 / (rounds * (rounds - 1)) + 4 * max(power, 0) * noise / rounds
    return float(power), float(np.sqrt(variance / echoes.shape[1]))


def _size(values: np.ndarray) -> float:
    return float(np.linalg.norm(values.astype(float)))
