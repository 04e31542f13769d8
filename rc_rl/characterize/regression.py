"""The ridge regression by which every measure reads a reservoir's states."""

import numpy as np

WASHOUT, TRAIN, VALIDATE = 200, 4000, 1000  # periods; all later ones are for the test
RIDGES = 10.0 ** np.arange(-13, 0)  # relative to the Gram matrix's largest eigenvalue


def held_out(states: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The test periods of each column of `targets`, as predicted and as they are.

    The validation periods pick each column's ridge.
    """
    cuts = np.cumsum([WASHOUT, TRAIN, VALIDATE])
    level = targets[WASHOUT : cuts[1]].mean(0, dtype=float)
    _, x, x_check, x_test = np.split(states - states[WASHOUT : cuts[1]].mean(0, dtype=float), cuts)
    _, y, y_check = np.split(targets[: cuts[2]] - level, cuts[:2])
    spectrum, basis = np.linalg.eigh(x.T @ x)
    moments, penalties = basis.T @ (x.T @ y), RIDGES * spectrum[-1] + 1e-300
    # Only the part of a target that the states can reach depends on the ridge.
    reach, x_check = np.linalg.qr(x_check @ basis)
    y_check = reach.T @ y_check
    errors = [((x_check / (spectrum + p) @ moments - y_check) ** 2).sum(0) for p in penalties]
    weights = moments / (spectrum[:, None] + penalties[np.argmin(errors, axis=0)])
    return x_test @ basis @ weights + level, targets[cuts[2] :]


def held_out_error(states: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The test NMSE of each column of `targets`."""
    predicted, true = held_out(states, targets)
    return ((predicted - true) ** 2).mean(0) / true.var(0)


def taps(signal: np.ndarray, count: int) -> np.ndarray:
    """[T, count]: the signal 0, 1, … periods ago."""
    return np.column_stack([np.roll(signal, lag) for lag in range(count)])
