"""Mask periods of any delay equation, by equal steps. The equation comes as a `Program`.

The variables that are read with a delay come first among the state's. Their history is a ring with
two samples for each step. A delayed value is the cubic through the four samples around it. Before
sample 0, which is the start, they are constant.

All of it is in float64, since an equation in SI units may span more than float32 does.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

LEAST_LAG = 4  # samples; with fewer, the cubic at a step's end would need that step's own


class Program(NamedTuple):
    """Python's source of four functions, which hold nothing but arithmetic on tuples of numbers.

        (fixed,) = prepare(parameters)         once in a period
        (held,) = hold(fixed, level)           once in a node interval
        state, samples = step(held, state, past, noise)
        (detected,) = detect(held, state)      at the interval's end

    `past` is [start, middle and end of the step][delay][delayed variable], and `samples` is
    [middle and end][delayed variable]. The functions call `where`, `sqrt`, `sin`, `cos`, `exp` and
    `log`, which each backend supplies.
    """

    source: str
    fixed: int  # the length of that tuple
    held: int
    noises: int  # standard normal numbers in a step; it is even, and at least 2

    def functions(self, operations: Mapping[str, Any], file: str = "<equation>") -> dict[str, Any]:
        found = dict(operations)
        exec(compile(self.source, file, "exec"), found)
        return found


def cubic_weights(share: Any) -> tuple[Any, Any, Any, Any]:
    """Return those of the samples −1, 0, 1 and 2, for the place `share`, from 0 to 1."""
    inner, outer = share * (share - 1), (share + 1) * (share - 2)
    return (
        -inner * (share - 2) / 6,
        outer * (share - 1) / 2,
        -outer * share / 2,
        inner * (share + 1) / 6,
    )
