# @package _global_
# Obayashi et al. as printed. Their three cases are agent.clocks=0,1,2.
episodes: 30000
agent:
  learner: paper_actor_critic
  clocks: 1
  alpha: 1.0
  gamma: 0.5
env:
  id: rc_rl/Maze-v0
