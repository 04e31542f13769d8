# Each null takes Optuna's default.
_target_: optuna.samplers.CmaEsSampler
seed: 0
x0: null
sigma0: null
use_separable_cma: null
warn_independent_sampling: null
