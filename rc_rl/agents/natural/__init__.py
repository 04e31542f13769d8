"""A natural actor-critic with linear heads. docs/model.md gives the rule and its reasons.

`learner.py` holds the rule. An update works on B agents, each with n samples of P features. Values
of the samples are [B, K, n], weights are [B, K, P], and a number for each agent is [B, 1, 1].
"""

from rc_rl.agents.natural.learner import NaturalActorCritic
from rc_rl.agents.natural.regression import Regression
from rc_rl.agents.natural.samples import Samples
from rc_rl.agents.natural.settings import NaturalSettings, setting

__all__ = ["NaturalActorCritic", "NaturalSettings", "Regression", "Samples", "setting"]
