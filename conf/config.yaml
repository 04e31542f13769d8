# Settings and their defaults are declared in rc_rl/config/schema.py; `rc-rl train --help` lists them.
defaults:
  - defaults
  - experiment: cartpole
  - search: grid
  - _self_
  - override hydra/launcher: batch
  - override hydra/job_logging: none

hydra:
  output_subdir: null # the run writes its own config, once it knows that the folder is free
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: ${hydra.run.dir}
  job:
    chdir: false
  hydra_logging:
    loggers:
      matplotlib: { level: WARNING }
