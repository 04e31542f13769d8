# @package _global_
# For tasks that ask what was seen long ago, and reward each answer at once.
steps: 1000000
reservoir:
  kind: parallel
  loops: [memory, first]
  reset: true
  tau_low: 1.0e-11
  tau_high: 1.0e-1
  # Nearly linear: each node passes its state on to the next.
  memory: { nodes: 384, kappa: 0.98, mu: 0.02, bias: 0 }
  # Each node sums its input, and the wash-out makes the first one count a hundredfold.
  first: { nodes: 15, delay_nodes: 15, kappa: 0.998, mu: 0.0005, bias: 0, washout: 100 }
  # For a baseline in place of these loops. The last two are the best found for reservoir.kind=esn.
  nodes: 400
  spectral_radius: 1
  input_gain: 0.003
agent:
  learner: natural_actor_critic
  gamma: 0.5
  trace_decay: 0.5
  kl_start: 0.05
  kl_final: 0.005
  actor_damping: 1.0e-4
  novelty: 0
env:
  id: popgym-RepeatPreviousMedium-v0
  scaling: random_play
  compress: true
