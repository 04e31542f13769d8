"""Enter one step in each agent's record, and retire the agents that have finished or failed.

An agent fails when its task gives it a value that is not finite. Its `fault` then says which.
"""

NO_FAULT = 0
BAD_REWARD = 1
BAD_INPUT = 2  # plus the index of the first input that is not finite
