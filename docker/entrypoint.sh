#!/bin/sh
# Run rc-rl under any UID, even one with no name and no home. `exec` lets signals reach it.
cache="${RC_RL_CACHE:-/tmp/rc-rl-$(id -u)}"
export USER="${USER:-researcher}"
export TRITON_CACHE_DIR="$cache/triton" NUMBA_CACHE_DIR="$cache/numba" MPLCONFIGDIR="$cache/matplotlib"
export XDG_CACHE_HOME="$cache"
exec rc-rl "$@"
