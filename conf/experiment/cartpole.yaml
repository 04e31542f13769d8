# @package _global_
# The paper's reservoir with the normalised rule, Eq. 6. Its tuned constants are the defaults.
env:
  id: CartPole-v0
