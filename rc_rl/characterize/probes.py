"""The signals with which a reservoir is tested, each fixed by a seed, and their targets."""

from functools import cache
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
import torch
from numpy.polynomial.legendre import legvander

from rc_rl.characterize.regression import TRAIN, VALIDATE, WASHOUT, taps
from rc_rl.kernels.random import Purpose
from rc_rl.kernels.random.reference import normal_pair, stream_keys, uniform

LENGTH = WASHOUT + TRAIN + VALIDATE + 2000
CHANNEL_LENGTH = WASHOUT + TRAIN + VALIDATE + 10_000  # errors are rare, so their test is longer
SYMBOLS = np.array([-3, -1, 1, 3])
ECHOES = [0.08, -0.12, 1, 0.18, -0.1, 0.091, -0.05, 0.04, 0.03, 0.01]  # of d(n + 2) … d(n − 7)
SNR_DB, DECISION_LAG = 20, 2
DIFFERING, COMPARED = 50, 300  # periods, with the wash-out between them
CONSISTENCY_LENGTH = DIFFERING + 2 * WASHOUT + COMPARED
WINDOWS = {1: 200, 2: 30, 3: 14, 4: 8}  # by degree: the latest inputs that its products take


def narma10(inputs: np.ndarray) -> np.ndarray:
    """y[t + 1] for each t, from inputs on [0, 0.5] (Atiya & Parlos, 2000). It may blow up."""
    u, y = [0.0] * 9 + inputs.tolist(), [0.0] * 10
    for t in range(9, len(u)):
        y.append(0.3 * y[t] + 0.05 * y[t] * sum(y[t - 9 :]) + 1.5 * u[t - 9] * u[t] + 0.1)
    return np.array(y[10:])


def narma_probe(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A seed's input on [0, 0.5] and its NARMA10 series: the first stretch that stays bounded."""
    key, counters = stream_keys([seed], Purpose.PROBE), torch.arange(LENGTH)
    while True:
        inputs = uniform(key, counters).double().numpy() / 2
        if (series := narma10(inputs)).max() < 2:
            return inputs, series
        counters += LENGTH


def channel_probe(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """What a radio channel makes of random symbols (Jaeger & Haas, 2004), and the symbols."""
    key, counters = stream_keys([seed], Purpose.CHANNEL), torch.arange(CHANNEL_LENGTH)
    symbols = SYMBOLS[(4 * uniform(key, counters)).long().numpy()]
    echoed = taps(np.roll(symbols, -2), len(ECHOES)) @ ECHOES
    bent = echoed + 0.036 * echoed**2 - 0.011 * echoed**3
    noise = normal_pair(key, counters + CHANNEL_LENGTH)[0].double().numpy()
    return bent + bent.std() * 10 ** (-SNR_DB / 20) * noise, symbols


@cache
def santa_fe() -> np.ndarray:
    """Return the Santa Fe competition's series A, with its continuation, on [0, 1].

    It is the intensity of a chaotic far-infrared laser, as measured by Hübner, Abraham and Weiss.
    """
    return np.load(Path(__file__).with_name("santa_fe.npy")) / 255


def consistency_probe(seed: int) -> np.ndarray:
    """Return [2, T]: inputs on [−1, 1] that differ at first, and are then the same."""
    counters = torch.arange(2 * CONSISTENCY_LENGTH).view(2, -1)
    inputs = 2 * uniform(stream_keys([seed], Purpose.PROBE), -1 - counters).double().numpy() - 1
    inputs[1, DIFFERING:] = inputs[0, DIFFERING:]
    return inputs


def legendre_products(inputs: np.ndarray, degree: int) -> np.ndarray:
    """[T, products]: each product of Legendre polynomials in past inputs that has that degree.

    For inputs that are uniform on [−1, 1] they are orthogonal (Dambre et al., 2012).
    """
    powers = legvander(taps(inputs, WINDOWS[degree]), degree).transpose(1, 2, 0).astype("f4", "C")
    choices = list(combinations_with_replacement(range(WINDOWS[degree]), degree))
    products = np.ones((len(choices), len(inputs)), np.float32)
    for product, lags in zip(products, choices, strict=True):
        for lag in set(lags):
            product *= powers[lag, lags.count(lag)]
    return products.T
