# @package _global_
# A strong drive makes the nodes sharp functions of position and velocity.
episodes: 300
reservoir: { nodes: 256, kappa: 0.1, mu: 5, reset: true }
agent:
  learner: least_squares
  gamma: 0.99
  memory_size: 40000
  epsilon_final: 0
  fit_interval: 1000
  fit_iterations: 10
  damping: 10
env:
  id: MountainCar-v0
