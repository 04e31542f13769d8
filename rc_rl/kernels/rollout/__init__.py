"""Add one step of every copy to the natural actor-critic's rollouts."""

REWARD, PLAYED, LAST, TERMINATED, NOTES = range(5)  # the columns of a note; its choices follow
