"""What a researcher would use instead. Most need `pip install ".[peers]"`."""

LEARNED, EPISODES = 475, 10  # on CartPole-v1: a mean return, over so many greedy episodes
