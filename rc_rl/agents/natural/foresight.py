"""How much the rewards after the next one should count, when an action is judged.

Many tasks pay each answer at once. All later rewards are then noise in the advantage, with about
eight times the variance of the part that matters. A lower discount would cure that, but would ruin
any task that needs planning. So the learner measures which kind of task it has.

The policy gradient has a part from the next reward, and a part from the later ones. Each is
estimated twice, from the even and from the odd samples. The two noises are independent, so the
product of the two estimates is an unbiased estimate of that part's squared length.
"""

import torch
from torch import Tensor

from rc_rl.agents.natural.regression import Factor, Regression
from rc_rl.agents.natural.samples import Samples
from rc_rl.kernels.algebra import dot

CAUTION = 8  # later rewards count in full once their squared gradient is 1/8 of the next one's
LEAST = 0.15  # their weight never falls below this
CLEAR = 4  # standard errors by which the next reward's gradient must differ from 0
KEPT = 0.95  # of the evidence so far, at each update


def new_evidence(x: Regression, samples: Samples, factor: Factor, parts: Tensor) -> Tensor:
    """Return [B, 4, 1]: the squared lengths of both gradients, and then their variances.

    `parts` [B, 2, n] are the advantage due to the next reward, and that due to the later ones.
    """
    agents, _, count = parts.shape
    places = torch.arange(count, device=parts.device)
    is_new = (places >= samples.newest.start) & (places < samples.newest.stop)
    halves = torch.stack([places % 2 == 0, places % 2 == 1]) & is_new & samples.begins
    split = (parts.float()[:, :, None] * halves[:, None]).flatten(1, 2)
    gradients = (split[:, :, None] * samples.score[:, None]).flatten(1, 2)
    even, odd = x.whitened(factor, gradients).view(agents, 2, 2, -1).unbind(2)
    products = (even * odd).double()
    terms = torch.cat([products, products.square()], 1)
    return dot(x.launch, terms, torch.ones_like(terms[:, :1]))


def with_new(evidence: Tensor, new: Tensor) -> Tensor:
    """Return the running sums of `new_evidence`."""
    return KEPT * torch.cat([evidence[:, :2], KEPT * evidence[:, 2:]], 1) + new


def foresight_from(evidence: Tensor) -> Tensor:
    """Return [B, 1, 1]: the later rewards' weight.

    It is 1 unless the next reward has a clear gradient, and they have none to match it. If it is
    too low, their gradient grows as the policy becomes short-sighted, and it rises again.
    """
    at_once, later = evidence[:, :2].split(1, 1)
    error_at_once, error_later = evidence[:, 2:].sqrt().split(1, 1)
    weight = (CAUTION * (later - error_later) / at_once).clamp(LEAST, 1)
    return weight.where(at_once > CLEAR * error_at_once, 1)
