# @package _global_
# Episodes of 500 steps.
episodes: 250
reservoir: { nodes: 128, kappa: 0.5, reset: true }
agent:
  learner: least_squares
  gamma: 0.99
  memory_size: 5000
  epsilon_final: 0
  epsilon_rate: 0.03
  damping: 1
  target_return: 500
env:
  id: CartPole-v1
