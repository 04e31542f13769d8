# @package _global_
# rc-rl train -m search=optuna num_seeds=4 episodes=60
defaults:
  - override /hydra/sweeper: optuna

hydra:
  sweeper:
    direction: maximize # a job's objective is its mean return over all seeds and episodes
    n_trials: 32
    n_jobs: 8 # trials per round, which train as one batch
    sampler:
      seed: 0
    params:
      reservoir.kappa: interval(0, 0.9)
      agent.alpha: tag(log, interval(0.001, 0.3))
