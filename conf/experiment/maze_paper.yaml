# @package _global_
# Obayashi et al. as printed, which are this learner's defaults. Their cases are agent.clocks=0,1,2.
episodes: 30000
agent:
  learner: paper_actor_critic
env:
  id: rc_rl/Maze-v0
