defaults:
  - sampler: tpe
  - _self_

_target_: hydra_plugins.rc_rl_plugin.plugins.SearchSweeper
_recursive_: false # each round makes its own sampler
direction: maximize # a job's objective is its mean return over all seeds and episodes
n_trials: 32
n_jobs: 8 # trials per round, which train as one batch
max_failure_rate: 1.0 # a proposal that is invalid, or whose agents fail, ends only its trial
storage: null # a database's URL; null is search/study.db in the run's folder
study_name: null
params: null
