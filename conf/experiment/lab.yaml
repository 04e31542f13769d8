# @package _global_
# One noisy loop that a lab can build, with the paper's filters. docs/lab.md gives the reasons.
steps: 1000000
reservoir:
  kind: electro_optic
  nodes: 256
  theta: 8.0e-9
  kappa: 0.92
  mu: 1.4
  bias: 2
  mask: sections
  rest_periods: 16
  noise: 0.005
  dac_bits: 8
  dac_range: 3
  adc_bits: 8
  adc_range: 0.75
  vary: { phi: 0.05, beta: 0.03 }
  # For reservoir.kind=esn in place of this loop, as in `general`. Add reservoir.reset=true.
  spectral_radius: 0.9
  input_gain: 0.9
  leak: 0.25
agent:
  learner: natural_actor_critic
  learn_mask: true
  kl_total: 4
env:
  id: CartPole-v1
  scaling: running
  compress: true
  last_action: true
