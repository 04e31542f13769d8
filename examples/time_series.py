"""A reservoir on its own, with no agent: predict a chaotic series two steps ahead."""

import numpy as np

from rc_rl import MackeyGlassReservoir

AHEAD, WASHOUT = 2, 50


def henon(length: int, x: float) -> np.ndarray:
    series = [0.0, x]
    while len(series) < length:
        series.append(1 - 1.4 * series[-1] ** 2 + 0.3 * series[-2])
    return np.array(series)


reservoir = MackeyGlassReservoir(seeds=[0], inputs=1, nodes=300, eta=0.5, mu=2)


def states_and_targets(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    reservoir.reset()
    states = reservoir.run(series[None, :-AHEAD, None])[0].double().numpy()  # [T, nodes]
    return states[WASHOUT:], series[WASHOUT + AHEAD :]


states, targets = states_and_targets(henon(3000, 0.1))
weights = np.linalg.lstsq(states, targets, rcond=1e-6)[0]
states, targets = states_and_targets(henon(1000, 0.2))
print(f"Test NMSE: {np.mean((states @ weights - targets) ** 2) / targets.var():.2g}")
