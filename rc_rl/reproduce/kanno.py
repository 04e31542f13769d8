"""Figs. 4–6 of Kanno & Uchida."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from rc_rl.analysis.statistics import iqm_estimate
from rc_rl.figures import style
from rc_rl.figures.chart import Chart, Panel
from rc_rl.pipeline import Config
from rc_rl.reproduce.study import Study, labelled, solved
from rc_rl.training.population import Population
from rc_rl.training.stepper import computing_on

SOURCE = "Kanno & Uchida"
EPISODES_SHOWN = (1, 400)


def run(study: Study) -> None:
    seeds = study.size(16, 4)
    paper = study.train("paper", "cartpole_paper", seeds)
    control = study.train(
        "no-bias", "cartpole_paper", seeds, episodes=study.size(1000, 300), reservoir={"bias": 0}
    )
    (with_bias,), (without,) = labelled(paper, ["b = 1"]), labelled(control, ["b = 0"])

    page = study.page
    page.heading(SOURCE)
    caption = (
        f"Fig. 4: the pole's angle and the action in two training episodes of seed {study.seed}."
    )
    page.figure(_episodes(paper.run.config(0), study.seed), "kanno-fig4", caption)
    study.curves([with_bias], "kanno-fig5", "Fig. 5: learning with the printed constants.")
    study.curves(
        [with_bias, without],
        "kanno-fig6",
        "Fig. 6: the same beside no input bias.",
    )

    returns = paper.returns[:, EPISODES_SHOWN[1] - 1]
    full = returns == 200
    measured = f"{full.sum()}/{seeds} seeds; IQM {iqm_estimate(returns).text(0)} steps"
    study.claim(f"{SOURCE}, Fig. 4", "episode 400 lasts 200 steps", measured, full.mean() > 0.5)
    study.claim(
        f"{SOURCE}, Fig. 5", "CartPole is solved", solved(with_bias), with_bias.solved > seeds / 2
    )
    study.claim(f"{SOURCE}, Fig. 6", "not with no bias", solved(without), not without.solved)
    never = f"{(control.returns == 200).any(1).sum()}/{seeds} seeds do"
    study.claim(
        f"{SOURCE}, Fig. 6", "no episode then reaches 200", never, control.returns.max() < 200
    )


def _episodes(config: Config, seed: int) -> Chart:
    """Train the agent again, watching it. It has the same bits alone as in its batch."""
    seen: dict[int, list[tuple[float, int]]] = {episode: [] for episode in EPISODES_SHOWN}
    with computing_on():
        population = Population([config], [seed])
        while population.record.episode < max(seen):
            for draws in zip(*population.next_draws(), strict=True):
                episode = int(population.record.episode) + 1
                _, experience = population.step(*draws)
                if episode in seen:
                    angle = float(experience.now.observation[0, 2])
                    seen[episode].append((angle, 2 * int(population.action) - 1))

    panels = []
    for episode, steps in zip(EPISODES_SHOWN * 2, (None, None, 21, 21), strict=True):
        title = f"Episode {episode}{', first steps' if steps else ''}"
        panels.append(Panel(partial(_episode, title, seen[episode][:steps]), title, title))
    return Chart(panels, note=f"1 agent, seed {seed}", aspect=0.7, columns=2)


def _episode(title: str, steps: list[tuple[float, int]], panel: Axes) -> pd.DataFrame:
    angle, action = np.array(steps).T
    panel.plot(angle, color="black", label="pole angle")
    pushes = {"color": style.PALETTE[1], "markersize": 1.5, "label": "push right (top) or left"}
    panel.plot(0.24 * action[:-1], "o", **pushes)  # type: ignore[arg-type]
    panel.set(xlabel="Time step", ylabel="Angle (rad)")
    panel.locator_params("x", integer=True)
    return pd.DataFrame({"panel": title, "step": range(len(angle)), "angle": angle, "push": action})
