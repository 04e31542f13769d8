"""Numbers that record the arithmetic that is done with them."""

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from typing import Any

import numpy as np

MOST_OPERATIONS = 20_000
OPERATIONS: dict[str, tuple[str, Callable[..., Any]]] = {  # how each is written, and its value
    "add": ("{} + {}", operator.add),
    "subtract": ("{} - {}", operator.sub),
    "multiply": ("{} * {}", operator.mul),
    "divide": ("{} / {}", np.divide),
    "negative": ("-{}", operator.neg),
    "if_less": (
        "where({} < {}, {}, {})",
        lambda a, b, then, otherwise: then if a < b else otherwise,
    ),
    **{name: (f"{name}({{}})", getattr(np, name)) for name in ("sqrt", "sin", "cos", "exp", "log")},
}


class Stage(IntEnum):
    """How often a value changes, and so how often it must be worked out."""

    PERIOD = 0  # it follows from the settings
    NODE = 1  # and from the level
    STEP = 2


class NotTraceable(TypeError):
    """The message says what to write instead."""


class Graph:
    """All the values of one equation, in order. The same operation on the same values is kept once.

    Attributes:
        parameters: The value of each setting, by name, and of each constant, by itself.
        frozen: Settings that Python has looked at, so that they cannot vary in a run.
    """

    def __init__(self) -> None:
        self.values: dict[tuple[Any, ...], Real] = {}
        self.parameters: dict[str | float, float] = {}
        self.frozen: set[str] = set()

    def given(self, text: str, stage: Stage) -> "Real":
        """Return the value that a program's function has as its argument `text`."""
        return self._kept((text,), Real(self, text, (), stage))

    def parameter(self, key: str | float, value: float) -> "Real":
        self.parameters.setdefault(key, value)
        real = self.given(f"parameters[{list(self.parameters).index(key)}]", Stage.PERIOD)
        real.known, real.settings = value, frozenset([key] if isinstance(key, str) else [])
        return real

    def lifted(self, number: Any) -> "Real":
        return number if isinstance(number, Real) else self.parameter(float(number), float(number))

    def result_of(self, operation: str, *operands: Any) -> "Real":
        text, evaluate = OPERATIONS[operation]
        reals = tuple(map(self.lifted, operands))
        result = Real(self, text, reals, max(each.stage for each in reals))
        if result.stage is Stage.PERIOD:
            with np.errstate(all="ignore"):
                result.known = float(evaluate(*(each.known for each in reals)))
            result.settings = frozenset().union(*(each.settings for each in reals))
        return self._kept((operation, *(each.number for each in reals)), result)

    def _kept(self, key: tuple[Any, ...], value: "Real") -> "Real":
        if len(self.values) > MOST_OPERATIONS:
            raise NotTraceable(f"one step may take {MOST_OPERATIONS:,} operations at most")
        return self.values.setdefault(key, value)


def applied(operation: str, *operands: Any) -> Any:
    """Record an operation, or simply do it if all its operands are plain numbers."""
    graph = next((each.graph for each in operands if isinstance(each, Real)), None)
    return graph.result_of(operation, *operands) if graph else OPERATIONS[operation][1](*operands)


def _is(number: Any, value: float) -> bool:
    return not isinstance(number, Symbol) and number == value


def parts(number: Any) -> tuple[Any, Any]:
    """Return the real and the imaginary part of any number."""
    if not isinstance(number, Symbol | int | float | complex | np.number):
        raise NotTraceable(f"{type(number).__name__} is not a number")
    return number.real, number.imag


def looked_at(number: Any) -> Any:
    """Return the value of one that follows from the settings. Those can then no longer vary."""
    if isinstance(number, Complex):
        return complex(*map(float, parts(number)))
    return float(number) if isinstance(number, Real) else number


def is_complex(number: Any) -> bool:
    return isinstance(number, Complex | complex | np.complexfloating)


class Symbol:
    """What real and complex values share. `functions.py` lets NumPy's functions take them."""

    real: Any
    imag: Any

    def __add__(self, other: Any) -> Any:
        if is_complex(self) or is_complex(other):
            return Complex(*map(operator.add, parts(self), parts(other)))
        return self if _is(parts(other)[0], 0) else applied("add", self, other)

    def __sub__(self, other: Any) -> Any:
        if is_complex(self) or is_complex(other):
            return Complex(*map(operator.sub, parts(self), parts(other)))
        return self if _is(parts(other)[0], 0) else applied("subtract", self, other)

    def __mul__(self, other: Any) -> Any:
        (a, b), (c, d) = parts(self), parts(other)
        if is_complex(self) or is_complex(other):
            return Complex(a * c - b * d, a * d + b * c)
        return 0.0 if _is(c, 0) else self if _is(c, 1) else applied("multiply", self, other)

    def __truediv__(self, other: Any) -> Any:
        c, d = parts(other)
        if is_complex(other):
            return self * Complex(c, -d) * (1 / (c * c + d * d))
        if is_complex(self):
            return self * (1 / other)
        if (
            getattr(other, "stage", Stage.PERIOD) < self.real.stage
        ):  # a product is several times cheaper
            return self * (1 / other)
        return applied("divide", self, other)

    def __rtruediv__(self, other: Any) -> Any:
        if is_complex(self):
            return self.conjugate() * other / (self.real**2 + self.imag**2)
        return other * (1 / self) if is_complex(other) else applied("divide", other, self)

    def __pow__(self, power: Any) -> Any:
        if isinstance(power, Real) and power.stage is Stage.PERIOD and power.known % 1 == 0:
            power = float(power)  # a whole power also has a value for a negative base
        if isinstance(power, Symbol) or is_complex(power) or power % 1 or abs(power) > 128:
            if is_complex(self) or is_complex(power) or self.real.known < 0:
                with suppress(NotTraceable):
                    return looked_at(self) ** looked_at(power)
                raise NotTraceable("a complex or negative number takes only whole powers")
            if _is(power, 0.5):
                return applied("sqrt", self)
            return applied("exp", power * applied("log", self))
        if power <= 1:
            return 1 / self**-power if power < 0 else self if power else 1.0
        if isinstance(self, Real) and self.text == "sqrt({})" and power % 2 == 0:  # as in abs(E)**2
            return self.operands[0] ** (power // 2)
        return (self * self) ** (power // 2) * self ** (power % 2)

    def __rpow__(self, base: Any) -> Any:
        is_positive = not is_complex(base) and base > 0
        return np.exp(self * math.log(base)) if is_positive else base ** looked_at(self)

    def __neg__(self) -> Any:
        return Complex(-self.real, -self.imag) if is_complex(self) else applied("negative", self)

    def __abs__(self) -> Any:
        if is_complex(self):
            return applied("sqrt", self.real * self.real + self.imag * self.imag)
        return applied("if_less", self, 0, -self, self)

    def __radd__(self, other: Any) -> Any:
        return self + other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __rmul__(self, other: Any) -> Any:
        return self * other

    def __pos__(self) -> Any:
        return self

    def conjugate(self) -> Any:
        return Complex(self.real, -self.imag) if is_complex(self) else self

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **options: Any) -> Any:
        return self.__array_function__(function, (), operands, options)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        from rc_rl.reservoirs.equation.functions import traced

        return traced(function)(*operands, **options)

    def __bool__(self) -> bool:
        return bool(float(self))

    def __float__(self) -> float:
        raise NotTraceable("a complex value cannot be looked at; use its .real and .imag")


class Complex(Symbol):
    def __init__(self, real: Any, imag: Any) -> None:
        self.real, self.imag = real, imag


class Real(Symbol):
    """`text` is its expression, with a {} for each of its `operands`. A comparison gives 1 or 0.

    One that follows from the settings alone is also `known`, and remembers those `settings`.
    """

    imag = 0.0

    def __init__(self, graph: Graph, text: str, operands: tuple["Real", ...], stage: Stage) -> None:
        self.graph, self.text, self.operands, self.stage = graph, text, operands, stage
        self.number, self.real = len(graph.values), self
        self.known, self.settings = math.nan, frozenset[str]()

    def __float__(self) -> float:
        if self.stage is not Stage.PERIOD:
            raise NotTraceable(
                "Python cannot look at a value that changes in time. For a choice, write "
                "numpy.where(x > 0, a, b); for a function, one of math's or NumPy's common ones"
            )
        self.graph.frozen |= self.settings
        return self.known

    def __int__(self) -> int:
        return int(float(self))

    def __round__(self, digits: int | None = None) -> float:
        return round(float(self), digits)

    def __mod__(self, other: Any) -> float:
        return float(self) % float(other)

    def __floordiv__(self, other: Any) -> float:
        return float(self) // float(other)

    def __invert__(self) -> Any:
        return 1 - self

    def __lt__(self, other: Any) -> Any:
        return applied("if_less", self, other, 1, 0)

    def __gt__(self, other: Any) -> Any:
        return applied("if_less", other, self, 1, 0)

    def __le__(self, other: Any) -> Any:
        return 1 - (self > other)

    def __ge__(self, other: Any) -> Any:
        return 1 - (self < other)

    def __eq__(self, other: Any) -> Any:
        return other is not None and (self <= other) * (self >= other)

    def __ne__(self, other: Any) -> Any:
        return 1 - (self == other)

    __hash__ = None  # type: ignore[assignment]
    __and__ = __rand__ = Symbol.__mul__

    def __or__(self, other: Any) -> Any:
        return self + other - self * other
