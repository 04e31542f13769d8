# Each null takes Optuna's default.
_target_: optuna.samplers.TPESampler
seed: 0
n_startup_trials: null
n_ei_candidates: null
multivariate: null
prior_weight: null
consider_prior: null
consider_magic_clip: null
consider_endpoints: null
warn_independent_sampling: null
