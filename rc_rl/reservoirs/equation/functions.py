"""The functions of math, cmath and NumPy that an equation may call, for values that are traced."""

import builtins
import cmath
import math
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from types import SimpleNamespace
from typing import Any

from rc_rl.reservoirs.equation.symbols import (
    Complex,
    NotTraceable,
    Symbol,
    applied,
    is_complex,
    looked_at,
    parts,
)


def _of_a_real(name: str) -> Callable[[Any], Any]:
    def function(x: Any) -> Any:
        if is_complex(x):
            raise NotTraceable(f"{name} takes only real numbers")
        return applied(name, x)

    return function


sqrt, sin, cos, log = map(_of_a_real, ("sqrt", "sin", "cos", "log"))


def _odd(formula: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Near 0 the `formula` would lose its digits, and the function is its argument."""
    return lambda x: formula(x) if is_complex(x) else applied("if_less", x * x, 1e-9, x, formula(x))


def _clip(x: Any, a_min: Any = None, a_max: Any = None) -> Any:
    x = x if a_min is None else _larger(x, a_min)
    return x if a_max is None else _smaller(x, a_max)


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
    return applied("if_less", 0, abs(holds), then, otherwise)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "sqrt": sqrt,
    "sin": sin,
    "cos": cos,
    "exp": exp,
    "log": log,
    "tan": lambda x: sin(x) / cos(x),
    "sinh": _odd(lambda x: (exp(x) - exp(-x)) / 2),
    "cosh": lambda x: (exp(x) + exp(-x)) / 2,
    "tanh": _odd(lambda x: 1 - 2 / (exp(2 * x) + 1)),
    "log10": lambda x: log(x) / math.log(10),
    "hypot": lambda x, y: sqrt(x * x + y * y),
    "square": lambda x: x * x,
    "sign": lambda x: (x > 0) - (x < 0),
    "clip": _clip,
    "where": _where,
    "real": lambda z: parts(z)[0],
    "imag": lambda z: parts(z)[1],
    "conjugate": lambda z: z.conjugate(),
    **dict.fromkeys(("fabs", "absolute"), abs),
    **dict.fromkeys(("pow", "power"), operator.pow),
    **dict.fromkeys(("max", "maximum"), _larger),
    **dict.fromkeys(("min", "minimum"), _smaller),
}
# By these, a NumPy scalar on the left reaches a traced value.
OPERATORS: dict[str, Callable[..., Any]] = {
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
    name = original.__name__
    own = (FUNCTIONS | OPERATORS).get(name)
    if original in (cmath.sqrt, cmath.log, cmath.log10):  # they are complex for a negative number
        own = None

    def function(*operands: Any, **options: Any) -> Any:
        if original in (min, max) and len(operands) == 1 and not options:
            operands = (*operands[0],) * 2  # twice, since there may be only one
        if own and any(isinstance(each, Symbol) for each in operands):
            with suppress(TypeError):  # it has no form for such operands or options
                plain = (each.item() if hasattr(each, "item") else each for each in operands)
                return own(*plain, **options)
        try:
            known = list(map(looked_at, operands))
        except NotTraceable:
            names = "sqrt, sin, cos, tan, exp, log, tanh, abs, min, max or where of real numbers"
            what = f"this use of {name}" if name in FUNCTIONS else name
            raise NotTraceable(f"{what} is not supported; write it with {names}") from None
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
