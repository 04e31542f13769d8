"""A delay equation in Triton. Each step waits for the one before, so a thread takes a whole row."""

import hashlib
import linecache
from functools import lru_cache
from typing import Any

import triton
import triton.language as tl

from rc_rl.kernels import reservoir
from rc_rl.kernels.equation import Program
from rc_rl.kernels.programs import launch
from rc_rl.kernels.random.cuda import normal_pair

PAIR_SPACING, BLOCK = tl.constexpr(reservoir.PAIR_SPACING), 32


def run(*arguments: Any) -> None:
    *tensors, first_column, program = arguments
    levels, _, _, parameters, start, _, lags, *_, history, states = tensors
    sizes = first_column, states.shape[1], *levels.shape, history.shape[2]
    widths = parameters.shape[1], start.shape[1], history.shape[1], lags.shape[1], program.noises
    programs = triton.cdiv(len(levels), BLOCK)
    launch(equation_kernel, programs, *tensors, *sizes, *_functions(program), *widths, BLOCK)


@lru_cache(maxsize=64)
def _functions(program: Program) -> list[Any]:
    """Triton reads a function's source, which it finds among Python's cached lines."""
    source = program.source
    for name in "where", "sqrt", "sin", "cos", "exp", "log":
        source = source.replace(f" {name}(", f" tl.{name}(")
    file = f"<equation {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    found = program._replace(source=source).functions({"tl": tl, "__name__": __name__}, file)
    return [triton.jit(found[name]) for name in ("prepare", "hold", "step", "detect")]


@triton.jit
def _columns(row: tl.tensor, COUNT: tl.constexpr) -> tl.tuple:
    values = (tl.load(row),)
    for n in tl.static_range(1, COUNT):
        values += (tl.load(row + n),)
    return values


@triton.jit
def _past(
    samples: tl.tensor,
    place: tl.tensor,
    newest: tl.tensor,
    lags: tl.tensor,
    weights: tl.tensor,
    ring: tl.tensor,
    room: tl.tensor,
    CHANNELS: tl.constexpr,
    DELAYS: tl.constexpr,
) -> tl.tuple:
    """Return the delayed values for the sample `newest`, which has that `place` in the ring."""
    values = ()
    for d in tl.static_range(DELAYS):
        lag = tl.load(lags + d)
        for c in tl.static_range(CHANNELS):
            total = tl.zeros(place.shape, tl.float64)
            for k in tl.static_range(4):
                at = place - tl.minimum(lag + 1 - k, newest)
                at += tl.where(at < 0, ring, 0) - tl.where(at >= ring, ring, 0)
                total += tl.load(weights + 4 * d + k) * tl.load(samples + c * room + at)
            values += (total,)
    return values


# The sizes depend on the other agents, so they must not select different code.
@triton.jit(do_not_specialize=["first_column", "state_columns", "rows", "nodes", "room"])
def equation_kernel(
    levels: tl.tensor,
    periods: tl.tensor,
    restarts: tl.tensor,
    parameters: tl.tensor,
    start: tl.tensor,
    steps: tl.tensor,
    lags: tl.tensor,
    weights: tl.tensor,
    rings: tl.tensor,
    keys: tl.tensor,
    is_noisy: tl.tensor,
    elapsed: tl.tensor,
    newest: tl.tensor,
    state: tl.tensor,
    history: tl.tensor,
    states: tl.tensor,
    first_column: tl.tensor,
    state_columns: tl.tensor,
    rows: tl.tensor,
    nodes: tl.tensor,
    room: tl.tensor,
    prepare: tl.constexpr,
    hold: tl.constexpr,
    step: tl.constexpr,
    detect: tl.constexpr,
    PARAMETERS: tl.constexpr,
    VARIABLES: tl.constexpr,
    CHANNELS: tl.constexpr,
    DELAYS: tl.constexpr,
    NOISES: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    lane = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    b, exists = tl.minimum(lane, rows - 1), lane < rows
    own_periods, count = tl.where(exists, tl.load(periods + b), 0), tl.load(steps + b)
    again = tl.load(restarts + b) & (own_periods > 0)
    ring, key, noisy = tl.load(rings + b), tl.load(keys + b), tl.load(is_noisy + b)
    intervals, latest = tl.load(elapsed + b), tl.where(again, 0, tl.load(newest + b))
    place, samples = latest % ring, history + b * CHANNELS * room
    outputs = states + b * state_columns + first_column
    lags, weights = lags + b * DELAYS, weights + b * DELAYS * 4

    x = _columns(tl.where(again, start, state) + b * VARIABLES, VARIABLES)
    for c in tl.static_range(CHANNELS):
        tl.store(samples + c * room, x[c], again)
    fixed = prepare(_columns(parameters + b * PARAMETERS, PARAMETERS))[0]
    for node in range(nodes):
        tl.store(outputs + node, 0.0, exists & (own_periods == 0))
    for period in range(tl.max(own_periods)):
        plays = period < own_periods
        for node in range(nodes):
            held = hold(fixed, (tl.load(levels + b * nodes + node).to(tl.float64),))[0]
            for k in range(tl.max(tl.where(plays, count, 0))):
                moves = plays & (k < count)
                tl.debug_barrier()  # a short delay reads what the last step has stored
                past = ()
                for ahead in tl.static_range(3):
                    past += _past(
                        samples,
                        place + ahead,
                        latest + ahead,
                        lags,
                        weights,
                        ring,
                        room,
                        CHANNELS,
                        DELAYS,
                    )
                noise = ()
                for pair in tl.static_range(NOISES // 2):
                    one, other = normal_pair(key, intervals * count + k + PAIR_SPACING * pair)
                    noise += ((one * noisy).to(tl.float64), (other * noisy).to(tl.float64))
                moved, new = step(held, x, past, noise)
                chosen = ()
                for v in tl.static_range(VARIABLES):
                    chosen += (tl.where(moves, moved[v], x[v]),)
                x = chosen
                for half in tl.static_range(2):
                    latest += moves
                    place = tl.where(place + moves == ring, 0, place + moves)
                    for c in tl.static_range(CHANNELS):
                        tl.store(samples + c * room + place, new[half * CHANNELS + c], moves)
            intervals += plays
            tl.store(outputs + node, detect(held, x)[0][0].to(tl.float32), plays)
    for v in tl.static_range(VARIABLES):
        tl.store(state + b * VARIABLES + v, x[v], exists)
    tl.store(elapsed + b, intervals, exists)
    tl.store(newest + b, latest, exists)
