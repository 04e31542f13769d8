"""A sweep from Python: how does the feedback strength change early learning?"""

import rc_rl

results = rc_rl.train(
    "cartpole", num_seeds=4, episodes=30, sweep={"reservoir.kappa": [0, 0.5, 0.9]}
)

results = rc_rl.load(results.folder)  # the same, from disk
for kappa in 0, 0.5, 0.9:
    returns = results.returns[results["reservoir.kappa"] == kappa]  # [seeds, episodes]
    print(f"κ = {kappa}: mean return {returns[:, -10:].mean():.0f} over the last 10 episodes")
