"""Enter one step in the record of each row, and retire the rows that have finished or failed.

A row is one copy of one agent's task. It fails when the task gives it a value that is not finite,
and its `fault` then says which. Episode n is summed in slot n mod `SLOTS` of a ring. A row that
has spent its steps may play its episode out, so that the return is known.
"""

BAD_REWARD = 1  # 0 is no fault
BAD_INPUT = 2  # plus the index of the first input that is not finite
SLOTS = 32  # more episodes than can end in one chunk
