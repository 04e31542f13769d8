"""Equations that the tests use, and some that must be refused."""

import cmath
import math
from functools import cached_property
from math import cos

import numpy as np
from scipy import special

from rc_rl.reservoirs import Equation


class Decay(Equation):
    """With no drive it is x′ = −x(t − delay), whose solution is a known series."""

    nodes, theta, mu = 10, 0.3, 0.0
    delay: float = 1.0
    rate: float = 1.0

    def start(self):
        return {"other": 5.0, "x": 1.0}

    def rates(self, now, past, u):
        return {"other": -now.other, "x": u - self.rate * past(self.delay).x}

    def detected(self, now):
        return now.x


class Modulator(Equation):
    """The electro-optic loop, with its defaults."""

    kappa, phi, tau_low, tau_high = 0.9, -math.pi / 4, 1 / (2e8 * math.pi), 1 / (1e4 * math.pi)
    delay_nodes = 9.0

    def start(self):
        return {"x": 0, "y": cos(self.phi) ** 2}

    def rates(self, now, past, u):
        x = past(self.delay_nodes * self.theta).x
        light = cos(self.kappa * x + math.pi / 4 * u + self.phi) ** 2
        loss = (1 + self.tau_low / self.tau_high) * now.x
        return {"x": (light - loss - now.y) / self.tau_low, "y": now.x / self.tau_high}

    def detected(self, now):
        return now.x


class Diffusion(Decay):
    def rates(self, now, past, u):
        return {"other": 0, "x": -self.rate * now.x + 0.5 * now.noise()}


class Coloured(Decay):
    """x filters a noise that has a short memory, and that nothing else moves."""

    theta = 1.0
    size: float = 1.0

    def start(self):
        return {"x": 0.0, "n": 0.0}

    def rates(self, now, past, u):
        return {"x": now.n - now.x, "n": -10 * now.n + self.size * math.sqrt(20) * now.noise()}


LEVEL = 1.0


class Remembering(Decay):
    @cached_property
    def twice(self):
        return 2 * self.rate

    def start(self):
        return {"x": 0 * self.twice}

    def rates(self, now, past, u):
        return {"x": LEVEL * self.twice - now.x}


class Growing(Decay):
    def rates(self, now, past, u):
        return {"other": 0, "x": self.rate * now.x}


class Runaway(Decay):
    """It blows up soon if `rate` is positive."""

    rate, mu = -1.0, 0.1

    def rates(self, now, past, u):
        return {"other": 0, "x": self.rate * now.x**3 / 100 + u}


def assorted(x, scale):
    z = (1 + 2j) * cmath.exp(1j * x - x * x) / (x + 1j) ** 2
    return (
        z.real + abs(z) * z.conjugate().imag + np.tanh(40 * x) + math.sin(90 * x) + np.cosh(x)
        + math.log(2 + x) * (2 + x) ** 1.3 + 2**x / (3 + x) + np.float64(2) * abs(x) ** 0.5
        + max(x, 0.1) - min(x, -0.2, 0) + np.where((x > 0) & (x <= 0.5), x, -scale) + (x < 0) * 3
        + np.clip(x, -0.3, 0.4) + math.tan(x) + special.j0(scale)
        + cmath.sqrt(-scale).imag + ((-scale) ** 0.5).imag + np.where(x, 1, 2) + max([x, 0.2])
        + 1e15 * np.tanh(1e-15 * x) + np.clip(x, a_min=0, a_max=None) + round(scale / 0.3)
        + scale % 0.3 + math.log(scale, 2) + cmath.phase(1 + 1j * scale)
        + (1 if scale > 1 else 7) * x**-2 / 1e4
    )  # fmt: skip


class Assorted(Decay):
    """Over each node, x grows by `assorted` of its level."""

    nodes, theta, mu, bias = 50, 1.0, 1.0, 0.0

    def rates(self, now, past, u):
        return {"other": 0, "x": assorted(u + 0 * now.x, self.rate)}


class Branching(Decay):
    def rates(self, now, past, u):
        return {"other": 0, "x": 1 if now.x > 0 else -1}


class Bessel(Decay):
    def rates(self, now, past, u):
        return {"other": 0, "x": special.j0(now.x)}


class Misspelt(Decay):
    def rates(self, now, past, u):
        return {"other": 0, "x": past(1).y}


class Forgetful(Decay):
    def rates(self, now, past, u):
        return {"x": 0}


class Wandering(Decay):
    def rates(self, now, past, u):
        return {"other": 0, "x": past(1 + now.x).x}
