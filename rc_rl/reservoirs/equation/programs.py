"""The source of a `Program`, from a graph. Each value is worked out as rarely as it changes."""

from collections.abc import Sequence
from typing import Any

from rc_rl.kernels.equation import Program
from rc_rl.reservoirs.equation.symbols import Graph, Real, Stage


def write_program(
    graph: Graph, state: Sequence[Any], samples: Sequence[Any], detected: Any, noises: int
) -> Program:
    stepped = [list(map(graph.lifted, each)) for each in (state, samples)]
    read = [graph.lifted(detected)]
    held = _handed_on(graph, [*stepped[0], *stepped[1], *read], Stage.NODE)
    fixed = _handed_on(graph, held, Stage.PERIOD)
    functions = [
        _function(graph, "prepare(parameters)", [], [fixed]),
        _function(graph, "hold(known, level)", fixed, [held]),
        _function(graph, "step(known, state, past, noise)", held, stepped),
        _function(graph, "detect(known, state)", held, [read]),
    ]
    return Program("\n\n".join(functions), len(fixed), len(held), noises)


def _needed(graph: Graph, results: Sequence[Real], is_known: Any) -> list[Real]:
    """Return what the `results` are made of, in order, and as far back as known values."""
    wanted = {each.number for each in results}
    for value in reversed(graph.values.values()):
        if value.number in wanted and not is_known(value):
            wanted |= {each.number for each in value.operands}
    return [value for value in graph.values.values() if value.number in wanted]


def _handed_on(graph: Graph, results: Sequence[Real], stage: Stage) -> list[Real]:
    """Return the values of this `stage` or a rarer one that the `results` need. There is one."""
    needed = _needed(graph, results, lambda value: value.stage <= stage)
    return [value for value in needed if value.stage <= stage] or [graph.lifted(1)]


def _function(
    graph: Graph, head: str, known: Sequence[Real], results: Sequence[Sequence[Real]]
) -> str:
    places = {value.number: f"known[{place}]" for place, value in enumerate(known)}
    every = [value for group in results for value in group]
    needed = _needed(graph, every, lambda value: value.number in places)
    names = {value.number: f"v{place}" for place, value in enumerate(needed)}
    lines = [
        f"{names[value.number]} = "
        + (
            places.get(value.number)
            or value.text.format(*(names[each.number] for each in value.operands))
        )
        for value in needed
    ]
    groups = (
        "(" + "".join(f"{names[value.number]}, " for value in group) + ")," for group in results
    )
    return "\n    ".join([f"def {head}:", *lines, f"return {' '.join(groups)}"]) + "\n"
