"""The functions of math, cmath and NumPy that an equation may call, for values that are traced."""

import builtins
import cmath
import math
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from types import SimpleNamespace
from typing import Any

from rc_rl.reservoirs.equation.symbols import (
    Complex,
    NotTraceable,
    Symbol,
    applied,
    is_complex,
    parts,
)


def _of_a_real(name: str) -> Callable[[Any], Any]:
    def function(x: Any) -> Any:
        if is_complex(x):
            raise NotTraceable(f"{name} takes only real numbers")
        return applied(name, x)

    return function


sqrt, sin, cos, log = map(_of_a_real, ("sqrt", "sin", "cos", "log"))


def exp(z: Any) -> Any:
    if not is_complex(z):
        return applied("exp", z)
    real, imag = parts(z)
    return Complex(cos(imag), sin(imag)) * applied("exp", real)


def _larger(*values: Any) -> Any:
    return reduce(lambda a, b: applied("if_less", a, b, b, a), values)


def _smaller(*values: Any) -> Any:
    return reduce(lambda a, b: applied("if_less", b, a, b, a), values)


def _where(holds: Any, then: Any, otherwise: Any) -> Any:
    if is_complex(then) or is_complex(otherwise):
        return Complex(
            *(_where(holds, *pair) for pair in zip(parts(then), parts(otherwise), strict=True))
        )
    return applied("if_less", 0, holds, then, otherwise)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "sqrt": sqrt,
    "sin": sin,
    "cos": cos,
    "exp": exp,
    "log": log,
    "tan": lambda x: sin(x) / cos(x),
    "sinh": lambda x: (exp(x) - exp(-x)) / 2,
    "cosh": lambda x: (exp(x) + exp(-x)) / 2,
    "tanh": lambda x: 1 - 2 / (exp(2 * x) + 1),
    "log10": lambda x: log(x) / math.log(10),
    "hypot": lambda x, y: sqrt(x * x + y * y),
    "square": lambda x: x * x,
    "sign": lambda x: (x > 0) - (x < 0),
    "clip": lambda x, low, high: _smaller(_larger(x, low), high),
    "where": _where,
    "real": lambda z: parts(z)[0],
    "imag": lambda z: parts(z)[1],
    "conjugate": lambda z: z.conjugate(),
    **dict.fromkeys(("fabs", "absolute"), abs),
    **dict.fromkeys(("pow", "power"), operator.pow),
    **dict.fromkeys(("max", "maximum"), _larger),
    **dict.fromkeys(("min", "minimum"), _smaller),
}
OPERATORS: dict[
    str, Callable[..., Any]
] = {  # by which a NumPy scalar on the left reaches a traced value
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "less": operator.lt,
    "greater": operator.gt,
    "less_equal": operator.le,
    "greater_equal": operator.ge,
}


def traced(original: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that also takes traced values. With no such form, they must be known."""
    own = (FUNCTIONS | OPERATORS).get(original.__name__)

    def function(*operands: Any, **options: Any) -> Any:
        if own and any(isinstance(each, Symbol) for each in operands):
            return own(*(each.item() if hasattr(each, "item") else each for each in operands))
        try:
            known = [float(each) if isinstance(each, Symbol) else each for each in operands]
        except NotTraceable:
            names = "sqrt, sin, cos, tan, exp, log, tanh, abs, min, max or where"
            raise NotTraceable(
                f"{original.__name__} is not supported; write it with {names}"
            ) from None
        return original(*known, **options)

    return function


@contextmanager
def traced_math(module_names: set[str]) -> Iterator[None]:
    """Within this, the functions of math that these modules call also take traced values.

    Those would otherwise ask for a float. On plain numbers they do what they always do.
    """
    changed = []
    for names in (vars(sys.modules[each]) for each in module_names if each in sys.modules):
        own = {
            name: traced(getattr(builtins, name)) for name in ("min", "max") if name not in names
        }
        own |= {name: new for name, old in names.items() if (new := _stand_in(old))}
        changed.append((names, own, {name: names[name] for name in own.keys() & names.keys()}))
        names.update(own)
    try:
        yield
    finally:
        for names, own, before in changed:
            for name in own:
                del names[name]
            names.update(before)


def _stand_in(value: Any) -> Any:
    if value is math or value is cmath:
        return SimpleNamespace(
            **{name: _stand_in(each) or each for name, each in vars(value).items()}
        )
    is_a_function = type(value) is type(math.sin) and value.__module__ in ("math", "cmath")
    return traced(value) if is_a_function else None
