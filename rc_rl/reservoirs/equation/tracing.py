"""From an equation's methods to the program of one Runge–Kutta step."""

import copy
import math
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from rc_rl.errors import UserError
from rc_rl.kernels.equation import Program
from rc_rl.reservoirs.equation.functions import traced_math
from rc_rl.reservoirs.equation.programs import write_program
from rc_rl.reservoirs.equation.symbols import (
    Complex,
    Graph,
    NotTraceable,
    Real,
    Stage,
    is_complex,
    parts,
)

STEP = "the step"  # the parameter that holds its length, in seconds
Column = tuple[str, int]  # of the state: a variable, and 1 for an imaginary part


class Traced(NamedTuple):
    """One agent's equation.

    Attributes:
        parameters: The program's, in order: settings by name, constants, and the `STEP`.
        frozen: Settings whose values went into a delay or an `if`, and so cannot vary.
        start: Of each column of the state. The first `delayed` of those have a history.
    """

    program: Program
    parameters: dict[str | float, float]
    frozen: frozenset[str]
    columns: tuple[Column, ...]
    start: tuple[float, ...]
    delayed: int
    delays: tuple[float, ...]
    is_noisy: bool


@lru_cache(maxsize=4096)
def traced(equation: Any) -> Traced:
    kind = type(equation)
    if missing := [
        n
        for n in ("start", "rates", "detected")
        if getattr(kind, n).__qualname__ == f"Equation.{n}"
    ]:
        if not equation.model:
            raise UserError(
                "reservoir.kind=equation needs reservoir.model, such as my_module:MyRing."
            )
        raise UserError(f"reservoir.model: {kind.__name__} must define {', '.join(missing)}.")
    own_modules = {each.__module__ for each in kind.__mro__ if hasattr(each, "rates")}
    try:
        with traced_math(own_modules):
            return _Tracer(equation).result()
    except UserError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [each for each in frames if Path(each.filename).parent != Path(__file__).parent]
        cause = (
            str(error) if isinstance(error, NotTraceable) else f"{type(error).__name__}: {error}"
        )
        where = "".join(
            f" at {Path(each.filename).name}:{each.lineno}, `{(each.line or '')[:120]}`"
            for each in [f for f in theirs if "site-packages" not in f.filename][-1:] or theirs[:1]
        )
        raise UserError(f"{kind.__name__} cannot be compiled{where}: {cause[:250]}.") from error


def runge_kutta(
    rates: Callable[[Sequence[Any], int], Sequence[Any]], x: Sequence[Any], step: Any
) -> tuple[list[Any], list[Any]]:
    """Return x after one step of the classical rule, and in its middle to third order.

    `rates` also takes the time, in half steps.
    """
    slopes = [rates(x, 0)]
    for halves in 1, 1, 2:
        reach = step * (halves / 2)
        slopes.append(rates([a + reach * b for a, b in zip(x, slopes[-1], strict=True)], halves))
    each = list(zip(x, *slopes, strict=True))
    end = [a + step / 6 * (k1 + 2 * (k2 + k3)) + step / 6 * k4 for a, k1, k2, k3, k4 in each]
    return end, [a + step / 24 * (5 * k1 + 4 * (k2 + k3) - k4) for a, k1, k2, k3, k4 in each]


class _Tracer:
    """A first call of `rates` finds the delays, the delayed variables and the noises."""

    def __init__(self, equation: Any) -> None:
        self.equation, self.first = equation, dict(equation.start())
        if not self.first or "noise" in self.first:
            raise NotTraceable("start must give one variable or more, and none named noise")
        if not all(math.isfinite(abs(value)) for value in self.first.values()):
            raise NotTraceable(f"start gives {self.first}, which is not finite")
        self.columns = [
            (name, n) for name, value in self.first.items() for n in range(1 + is_complex(value))
        ]
        self.delays: list[float] = []
        self.delayed: set[str] = set()
        self.noises = 0

    def result(self) -> Traced:
        self._rates(self._begin(), 0)
        self.columns.sort(key=lambda column: column[0] not in self.delayed)
        state = self._begin()
        end, middle = runge_kutta(self._rates, state, self.step)
        detected = self.model.detected(self._named(state))
        if is_complex(detected):
            raise NotTraceable("detected must give a real number, such as abs(now.E) ** 2")
        samples, noises = middle[: self.channels] + end[: self.channels], max(self.noises, 1)
        program = write_program(self.graph, end, samples, parts(detected)[0], noises + noises % 2)
        return Traced(
            program=program,
            parameters=self.graph.parameters,
            frozen=frozenset(self.graph.frozen),
            columns=tuple(self.columns),
            start=tuple(float(parts(self.first[name])[n]) for name, n in self.columns),
            delayed=self.channels,
            delays=tuple(self.delays) or (8 * self.equation.theta,),  # the kernels need one
            is_noisy=any(map(_has_noise(self.equation.changing), end)),
        )

    @property
    def channels(self) -> int:
        return max(sum(name in self.delayed for name, _ in self.columns), 1)

    def _begin(self) -> list[Real]:
        """Start a new graph, and return the state in it."""
        self.graph, self.model = Graph(), copy.copy(self.equation)
        self.step = self.graph.parameter(STEP, 1.0)
        for name, value in vars(self.equation).items():
            if isinstance(getattr(type(self.model), name, None), cached_property):
                del vars(self.model)[name]  # so that it follows the settings
            elif isinstance(value, float) and hasattr(self.equation.vary, name):
                object.__setattr__(self.model, name, self.graph.parameter(name, value))
        return [self.graph.given(f"state[{n}]", Stage.STEP) for n in range(len(self.columns))]

    def _named(self, values: Sequence[Any], **more: Any) -> SimpleNamespace:
        found = dict(zip(self.columns, values, strict=True))
        return SimpleNamespace(
            **{
                name: Complex(found[name, 0], found[name, 1])
                if (name, 1) in found
                else found[name, 0]
                for name in self.first
            },
            **more,
        )

    def _rates(self, state: Sequence[Any], halves: int) -> list[Any]:
        calls = iter(range(10**6))

        def noise() -> Any:
            """White noise is held over a step, which solves the equation as Stratonovich's."""
            self.noises = max(self.noises, (number := next(calls)) + 1)
            return self.graph.given(f"noise[{number}]", Stage.STEP) / self.step**0.5

        def past(delay: Any) -> Any:
            if not 0 <= (delay := float(delay)) < math.inf:
                raise NotTraceable(f"a delay cannot be {delay:g} s")
            if delay and delay not in self.delays:
                self.delays.append(delay)
            return self._past(delay, halves) if delay else now

        now = self._named(state, noise=noise)
        found = self.model.rates(now, past, self.graph.given("level[0]", Stage.NODE))
        if not isinstance(found, Mapping) or found.keys() != self.first.keys():
            raise NotTraceable(f"rates must give a dict with the keys {', '.join(self.first)}")
        for name in found:
            if is_complex(found[name]) and not is_complex(self.first[name]):
                raise NotTraceable(f"the rate of {name} is complex; start it as complex too, as 0j")
        return [parts(found[name])[n] for name, n in self.columns]

    def _past(self, delay: float, halves: int) -> Any:
        first = (halves * len(self.delays) + self.delays.index(delay)) * self.channels
        columns = range(first, first + len(self.columns))
        return _Watched(
            self._named([self.graph.given(f"past[{n}]", Stage.STEP) for n in columns]), self.delayed
        )


class _Watched:
    """It notes the names that are read."""

    def __init__(self, values: SimpleNamespace, names: set[str]) -> None:
        self._values, self._names = values, names

    def __getattr__(self, name: str) -> Any:
        self._names.add(name)
        return getattr(self._values, name)


def _has_noise(changing: set[str]) -> Callable[[Any], bool]:
    """Return a test of whether noise reaches a value, other than through a lasting 0."""
    found: dict[int, bool] = {}

    def is_zero(value: Real) -> bool:
        passes_it_on = value.text in ("{} * {}", "sqrt({})", "-{}")
        stays_zero = value.known == 0 and not value.settings & changing
        return stays_zero or (passes_it_on and any(map(is_zero, value.operands)))

    def has_noise(value: Any) -> bool:
        if isinstance(value, Real) and value.number not in found:
            is_one = value.text.startswith("noise[")
            found[value.number] = is_one or (
                any(map(has_noise, value.operands)) and not is_zero(value)
            )
        return isinstance(value, Real) and found[value.number]

    return has_noise
