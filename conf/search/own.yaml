# @package _global_
# rc-rl train -m search=own 'reservoir.mu=interval(0.4,2)' agent.gamma=0.98,0.995
defaults:
  - optuna

hydra:
  sweeper:
    params: null # only the ranges that are typed
