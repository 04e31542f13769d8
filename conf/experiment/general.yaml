# @package _global_
# One setting for any task. The learner's constants are its defaults; docs/model.md gives the reasons.
steps: 1000000
reservoir:
  kind: parallel
  loops: [memory, slow, nonlinear, direct]
  without_last_action: [nonlinear, direct]
  reset: true
  tau_low: 3.0e-11 # with so wide a band, one point per node is accurate
  tau_high: 1.0e-2
  # Nearly linear: it holds the last few inputs.
  memory: { nodes: 32, kappa: 0.85, mu: 0.035, bias: 0 }
  # Each node feeds itself, so it averages the inputs, over a time that its bias sets.
  slow: { nodes: 64, delay_nodes: 64, kappa: 0.97, mu: 0.03, bias: 3 }
  # Driven hard: functions of the last two or three observations.
  nonlinear: { nodes: 160, kappa: 0.5, mu: 1, bias: 2 }
  # No loop: the learner also gets the observation itself.
  direct: { enabled: false }
  # For a baseline in place of these loops. The last three are the best found for reservoir.kind=esn.
  nodes: 256
  spectral_radius: 0.9
  input_gain: 0.9
  leak: 0.25
agent:
  learner: natural_actor_critic
env:
  id: CartPole-v1
  scaling: running
  compress: true
  last_action: true
