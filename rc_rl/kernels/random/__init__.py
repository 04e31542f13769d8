"""Counter-based random numbers: draw n of a stream is a pure function of (seed, purpose, n).

The generator is SplitMix64 (Steele, Lea & Flood, 2014), entered at a hashed key. It is exact
integer arithmetic, so every backend and device draws the same bits.
"""

from enum import IntEnum

GOLDEN = 0x9E3779B97F4A7C15
MIX_1 = 0xBF58476D1CE4E5B9
MIX_2 = 0x94D049BB133111EB
# A pair of normal numbers takes 32 bits. These give its angle, and the rest a radius of up to 5.4.
ANGLE_BITS = 12


class Purpose(IntEnum):
    """Each seed has an independent stream per purpose. Renumbering changes every result."""

    MASK = 1
    LOOP_NOISE = 2
    DETECTION_NOISE = 3
    REPLAY = 4
    AGENT = 5
    ENVIRONMENT = 6
    INITIAL_WEIGHTS = 7
    PROBE = 8
    OBSERVATION_NOISE = 9
    LOOPS = 10
    TASK_NOISE = 11
    COPIES = 12
    NOVELTY = 13
    RANDOM_PLAY = 14
    DRIFT = 15
    CHANNEL = 16
    VARIATION = 17
    EVALUATION = 18
