"""Numbers with SI prefixes."""

import math

PREFIXES = dict(enumerate(["f", "p", "n", "µ", "m", "", "k", "M", "G", "T"], -5))


def prefix_for(size: float) -> tuple[float, str]:
    """Return the power of 1,000 that suits a positive `size`, and its letter."""
    power = min(max(math.floor(math.log10(size) / 3 + 1e-9), min(PREFIXES)), max(PREFIXES))
    return 1000.0**power, PREFIXES[power]


def with_prefix(value: float, unit: str, digits: int = 3) -> str:
    """Return a positive `value` as in "3.2 µs"."""
    rounded = float(f"{value:.{digits}g}")
    size, letter = prefix_for(rounded)
    return f"{rounded / size:g} {letter}{unit}"
