# @package _global_
# The constants that Kanno & Uchida print.
episodes: 1000
agent:
  normalized: false
  alpha: 1.0e-5
  epsilon_rate: 0.01
env:
  id: CartPole-v0
  scale: [2.4, 0.5, 0.209, 0.5] # the paper gives no velocity divisors, and its result depends on them
