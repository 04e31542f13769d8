"""Learners, by the name that `agent.learner` gives them."""

from rc_rl.agents.base import Agent
from rc_rl.agents.q_learning import QLearning

__all__ = ["LEARNERS", "Agent"]

LEARNERS: dict[str, type[Agent]] = {
    "q_learning": QLearning,
}
