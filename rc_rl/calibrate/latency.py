"""Where the nodes lie in a trace, to within a sample or so, with no model of the loop."""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter
from scipy.signal import correlate, find_peaks, zoom_fft

from rc_rl.calibrate.stretches import LEAST, LONGEST, WARM_UP, Stretch
from rc_rl.errors import UserError

NODES_SEARCHED, LINES_TRIED, MOST_PER_NODE = 6000, 8, 500
LEAST_MATCH = 0.1  # the share of the samples' variance that their own levels explain
MOST_PHASES = 4


class Match(NamedTuple):
    strength: float
    samples_per_node: float
    place: int  # of a sample near the end of the first node; it may be negative


def best_match(levels: np.ndarray, trace: np.ndarray, samples_per_node: float | None) -> Match:
    """Return it for `levels` [periods, nodes], or refuse a trace that is not of those."""
    if len(trace) < LEAST or levels.size < LEAST:
        raise too_short(min(len(trace), levels.size))
    rates = [samples_per_node] if samples_per_node else _likely_rates(trace)
    found = max(match(levels, trace, rate) for rate in rates)
    if found.strength < LEAST_MATCH:
        raise UserError(
            f"The trace is not of these levels: at no latency do they explain over "
            f"{found.strength:.1%} of it. Check both files and the scope's channel, or give "
            "--samples-per-node."
        )
    return found


def too_short(nodes: int) -> UserError:
    return UserError(
        f"The capture is too short: it has {max(nodes, 0):,} nodes to fit at most, and needs "
        f"{LEAST:,} after its first {WARM_UP} periods. Play and record for longer."
    )


def match(levels: np.ndarray, trace: np.ndarray, rate: float) -> Match:
    """Find the shift at which the news in each sample is most nearly a function of its level."""
    scaled = (levels - levels.mean()) / (np.abs(levels - levels.mean()).max() or 1)
    powers = np.polynomial.legendre.legvander(scaled, 5)[..., 1:]
    # What a node has in every period would match just as well a period later.
    powers = (powers - powers.mean(0)).reshape(levels.size, -1)[:NODES_SEARCHED]
    features, _ = np.linalg.qr(powers)

    values, back = trace - trace.mean(), max(round(rate), 1)
    before = np.roll(values, back)
    news = values - before * (values @ before) / (before @ before + 1e-300)
    places = np.round(np.arange(len(features)) * rate).astype(int)
    strength = np.zeros(len(news) + places[-1])
    for feature in features.T:
        strength += correlate(news, np.bincount(places, feature), method="fft") ** 2
    strength /= len(features) * news.var() + 1e-300
    # A fast loop settles early, and then every later sample of the node matches as well.
    best = int(strength.argmax())
    near = np.flatnonzero(strength[best : best + back] > 0.97 * strength[best])
    return Match(float(strength[best]), rate, best + int(near.max(initial=0)) - int(places[-1]))


def _likely_rates(trace: np.ndarray) -> list[float]:
    """The trace bends at the start of each node, which puts a line in the spectrum of its bends."""
    bends = np.abs(np.diff(trace[: 2**19], 2))
    bends = (bends - bends.mean()) * np.hanning(len(bends))
    spectrum = np.abs(np.fft.rfft(bends))
    heights = spectrum / (median_filter(spectrum, 101) + 1e-300)
    lines, _ = find_peaks(np.append(heights, 0), height=6, distance=4)
    lines = lines[lines > len(bends) / MOST_PER_NODE]
    rates = {1.0, 2.0}
    for line in lines[np.argsort(-spectrum[lines])][:LINES_TRIED]:
        zoomed = np.abs(zoom_fft(bends, [line - 1, line + 1], 400, fs=len(bends)))
        cycles = line - 1 + zoomed.argmax() / 200
        for rate in len(bends) / cycles * np.arange(1, 3):  # it may be the second harmonic
            is_whole = abs(len(bends) / round(rate) - len(bends) / rate) < 0.1
            rates.add(float(round(rate) if is_whole else rate))
    return sorted(rates)


def stretches_at(levels: np.ndarray, trace: np.ndarray, found: Match) -> list[Stretch]:
    """Return the samples at the `found` place in each node, and at a few earlier places."""
    rate, nodes = found.samples_per_node, levels.shape[1]
    # Between two samples, the trace must not be read across the start of a node.
    farthest = rate - 1 if rate.is_integer() else rate - 3
    backs = np.unique(np.linspace(0, max(farthest, 0), MOST_PHASES).round())
    first = max(math.ceil((backs[-1] - found.place) / rate / nodes), 0)
    end = min(int(((len(trace) - 1 - found.place) / rate + 1) // nodes), len(levels))
    if (usable := (end - first - WARM_UP) * nodes) < LEAST:
        raise too_short(usable)
    end = min(end, first + max(LONGEST // nodes, 3 * WARM_UP))
    places = found.place + rate * np.arange(first * nodes, end * nodes).reshape(-1, nodes)
    return [
        Stretch(
            levels[first:end],
            np.interp(places - back, range(len(trace)), trace),
            WARM_UP,
            -back / rate,
        )
        for back in backs
    ]
