_target_: hydra_plugins.rc_rl_plugin.plugins.GridSweeper
params: null
