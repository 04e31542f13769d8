# @package _global_
# rc-rl train -m search=optuna num_seeds=4 episodes=60
defaults:
  - override /hydra/sweeper: optuna

hydra:
  sweeper:
    params: {} # if empty, the ranges that the chosen reservoir and learner declare
