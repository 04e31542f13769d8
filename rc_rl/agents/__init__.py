"""Inputs, and the learners by the name that `agent.learner` gives them."""

from collections.abc import Mapping
from typing import Any

from rc_rl.agents.base import Experience, Learner
from rc_rl.agents.readout import ReadoutLearner
from rc_rl.config.settings import Part, choose

__all__ = ["Experience", "Learner", "ReadoutLearner", "learner_part"]

LEARNERS = {
    "q_learning": "rc_rl.agents.q_learning:QLearning",
    "least_squares": "rc_rl.agents.least_squares:LeastSquares",
    "natural_actor_critic": "rc_rl.agents.natural.learner:NaturalActorCritic",
    "imitation": "rc_rl.agents.imitation:Imitation",
    "actor_critic": "rc_rl.agents.actor_critic:ActorCritic",
    "paper_actor_critic": "rc_rl.agents.paper_actor_critic:PaperActorCritic",
}


def learner_part(values: Mapping[str, Any]) -> Part[Learner]:
    name = Learner.Settings.read(values, "agent.").learner
    return Part.read(choose("agent.learner", name, LEARNERS, Learner), values, "agent.")
