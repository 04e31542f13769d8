# @package _global_
# rc-rl train -m search=optuna num_seeds=4 episodes=60
defaults:
  - override /hydra/sweeper: optuna

hydra:
  sweeper:
    direction: maximize # a job's objective is its mean return over all seeds and episodes
    n_trials: 32
    n_jobs: 8 # trials per round, which train as one batch
    max_failure_rate: 1.0 # a proposal that is invalid, or whose agents fail, ends only its trial
    sampler:
      seed: 0
    params: {} # if empty, the ranges that the chosen reservoir and learner declare
