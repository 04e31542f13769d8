"""The maze of Obayashi et al., whose gate opens and closes on a schedule."""
