# @package _global_
# The periodic maze, with a rule that finds the shortest path. Its defaults serve all mazes.
episodes: 3000
agent:
  learner: actor_critic
env:
  id: rc_rl/Maze-v0
