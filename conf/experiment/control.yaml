# @package _global_
# For tasks whose observation is their whole state, such as MuJoCo's. docs/untuned.md says why.
steps: 1000000
reservoir:
  kind: parallel
  loops: [nonlinear, direct]
  reset: true
  tau_low: 3.0e-11
  tau_high: 1.0e-2
  # With no feedback, each node is a curved function of the present observation alone.
  nonlinear: { nodes: 480, kappa: 0, mu: 1.1, bias: 2 }
  direct: { enabled: false }
  # For a baseline in place of these loops. The last three were chosen for reservoir.kind=esn.
  nodes: 480
  spectral_radius: 0.1
  input_gain: 0.9
  leak: 1
agent:
  learner: natural_actor_critic
  gamma: 0.994
  kl_total: 8
  actor_damping: 0.15
  critic_damping: 0.003
env:
  id: CartPole-v1
  scaling: running
  compress: true
