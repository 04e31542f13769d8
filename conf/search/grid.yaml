# @package _global_
# Every combination of the swept values.
defaults:
  - override /hydra/sweeper: basic
