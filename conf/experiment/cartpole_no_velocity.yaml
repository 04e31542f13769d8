# @package _global_
# With the velocities hidden, only the loop's memory can balance the pole.
episodes: 150
reservoir:
  nodes: 128
  reset: true
  washout: 10
  # For the baselines, from the searches in docs/reproduction.md. First reservoir.kind=esn:
  spectral_radius: 0.47
  leak: 0.99
  input_gain: 2.5
  # and reservoir.kind=frame_stack:
  frames: 7
  frame_gain: 1.7
  fade: 0.98
agent:
  learner: least_squares
  gamma: 0.98
  memory_size: 3000
  epsilon_final: 0
  fit_iterations: 5
  target_return: 200
env:
  id: CartPole-v0
  hide: [velocity, angular_velocity]
  scale: [2.4, 2, 0.1, 1]
