# A Slurm array, one GPU per task. A task that is pre-empted or times out checkpoints and requeues.
_target_: hydra_plugins.rc_rl_plugin.plugins.BatchLauncher
workers: 8
slurm: # all but max_requeues go to submitit's AutoExecutor; add others as +hydra.launcher.slurm.KEY
  slurm_partition: null
  slurm_account: null
  gpus_per_node: 1
  cpus_per_task: 4
  mem_gb: 32 # a batch takes at most half of this, and 8 GB, unless memory_gb says otherwise
  timeout_min: 240
  slurm_signal_delay_s: 300 # the warning must leave time to write a checkpoint
  max_requeues: 20
