# @package _global_
# The paper's reservoir with the normalised rule, Eq. 6.
agent:
  epsilon_rate: 0.12
  pause_at_full_marks: true # or it would unlearn the task, once its memory holds no fall
env:
  id: CartPole-v0
