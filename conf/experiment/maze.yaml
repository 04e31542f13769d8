# @package _global_
# The periodic maze, with a rule that finds the shortest path. One set of constants for all mazes.
episodes: 3000
agent:
  learner: actor_critic
  clocks: 24
  alpha: 1.0
  gamma: 0.9
  eta: 3.0
  temperature: 1.0
env:
  id: rc_rl/Maze-v0
