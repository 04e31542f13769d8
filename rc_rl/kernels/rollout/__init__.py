"""Add one step of every copy to the natural actor-critic's rollouts."""

NOTES = 4  # before a step's choices: its reward, and whether it is played, last, terminated
