# Hydra's own settings. A search and then an experiment are read after this, and may change them.
# Each component declares its settings and defaults itself; `rc-rl train --help` lists them.
defaults:
  - _self_
  - override /hydra/launcher: batch
  - override /hydra/job_logging: none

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
