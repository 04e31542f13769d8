_target_: hydra_plugins.rc_rl_plugin.plugins.BatchLauncher
workers: 1 # processes that share the batches, one per GPU; more than 1 needs submitit
