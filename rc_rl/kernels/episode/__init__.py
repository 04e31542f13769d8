"""Where each agent is in its episode, after its task has moved.

The step after an episode's last begins the next, so whatever the task did in it is dropped.
"""
