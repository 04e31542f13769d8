"""One update of the natural actor-critic, from a rollout. docs/model.md gives the rule.

`reference.py` reads like it, with `regression.py` and `policies.py`. The files named `cpu` are
their twins. The cost is O(n P² + P³) per agent, for n samples of P features.
"""

from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

RECENT_SHARE = 0.3  # of the newest rollout in the recent covariance
LEAST_VARIANCE = 1e-6  # of a feature's squared mean: below this it varies only by rounding
SPARE_DAMPING = 1e-5  # for each feature: the most that float32 can take from an eigenvalue
CRITIC_PASSES, CRITIC_RATE = 2, 0.5
ROUNDING = 1e-5  # of the mean |reward|: advantages this small are rounding, and no signal
PROBES, RARITY_DAMPING = 16, 1e-3
MOMENTUM = 0.5
AVERAGING = 0.1  # the newest actor's share in the weights that are kept
LOGIT_COST = 0.01  # of a logit's squared change, in the KL: it is bounded even where π is certain
MAX_SHRINK = 0.1  # of the logits, in one update
MARGIN = 1.6  # in half ranges from the middle: a mean beyond this is pulled back


class Rates(NamedTuple, Generic[T]):
    """The columns of the kernel's `rates`: the settings, as they stand at this update."""

    gamma: T
    trace_decay: T
    actor_damping: T
    critic_damping: T
    novelty: T  # it has no effect at 0 or below
    kl: T
    entropy: T  # the least, as a share of the greatest


def peak_bytes(samples: int, size: int, width: int) -> int:
    """What one agent's update holds, with `size` features and `width` outputs."""
    return samples * (4 * size + 64 * width + 32 * PROBES + 200) + 56 * size * (size + width)
