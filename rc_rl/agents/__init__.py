"""Learners, by the name that `agent.learner` gives them."""

from rc_rl.agents.actor_critic import ActorCritic
from rc_rl.agents.base import Agent
from rc_rl.agents.least_squares import LeastSquares
from rc_rl.agents.paper_actor_critic import PaperActorCritic
from rc_rl.agents.q_learning import QLearning

__all__ = ["LEARNERS", "Agent"]

LEARNERS: dict[str, type[Agent]] = {
    "q_learning": QLearning,
    "least_squares": LeastSquares,
    "actor_critic": ActorCritic,
    "paper_actor_critic": PaperActorCritic,
}
