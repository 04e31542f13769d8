# @package _global_
# The observation is complete, so weak feedback serves best. The memory holds the whole run.
episodes: 300
reservoir: { nodes: 256, kappa: 0.1, mu: 0.9, bias: 2, reset: true }
agent:
  learner: least_squares
  gamma: 0.997
  memory_size: 40000
  epsilon_final: 0
  epsilon_rate: 0.02
  fit_interval: 1000
  fit_iterations: 8
  action_gap: 0.7
env:
  id: Acrobot-v1
