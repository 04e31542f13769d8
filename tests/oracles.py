"""The delay equation as SciPy solves it."""

import numpy as np
from scipy.integrate import solve_ivp


def scipy_states(levels, loop, node, drifted=lambda n: {}):
    """x at the end of each node, by the method of steps. Time is in units of τ_L.

    `drifted` gives any other β, κ or φ during the n-th level.
    """
    width, ratio = loop.theta / loop.tau_low, loop.tau_low / (loop.tau_high or np.inf)
    state, pieces, samples = [0.0, loop.beta * node(loop.phi) if ratio else 0], [], []
    for n, u in enumerate(levels):
        past = pieces[n - loop.delay] if n >= loop.delay else lambda t: (0.0,)
        now = {"beta": loop.beta, "kappa": loop.kappa, "phi": loop.phi} | drifted(n)

        def slope(t, state, past=past, u=u, now=now):
            x, y = state
            z = now["kappa"] * past(t)[0] + loop.drive_gain * u + now["phi"]
            return -(1 + ratio) * x - y + now["beta"] * node(z), ratio * x

        solution = solve_ivp(
            slope, (0, width), state, "DOP853", dense_output=True, rtol=1e-8, atol=1e-10
        )
        pieces.append(solution.sol)
        state = solution.y[:, -1]
        samples.append(state[0])
    return np.array(samples)
