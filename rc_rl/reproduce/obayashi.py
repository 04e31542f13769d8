"""Figs. 8–12 of Obayashi et al., on the reconstructed maze."""

from rc_rl.analysis.groups import Group
from rc_rl.analysis.statistics import iqm_estimate
from rc_rl.figures import maze as maze_figures
from rc_rl.reproduce.study import Study, labelled, solved
from rc_rl.results.measures import median_solved_at

SOURCE = "Obayashi et al."


def run(study: Study) -> None:
    seeds, trials = study.size(100, 10), study.size(30_000, 2000)
    results = study.train(
        "paper-maze", "maze_paper", seeds, episodes=trials, sweep={"agent.clocks": [0, 1, 2]}
    )
    none, one, two = labelled(results, ["no clock", "one clock", "two clocks"])
    best = [results.best_row(results.point == point) for point in range(3)]

    page = study.page
    page.heading(SOURCE)
    study.curves([none, one], "obayashi-fig8", "Fig. 8: no clock against one.")
    page.figure(
        maze_figures.path(results, best[1]), "obayashi-fig9", "Fig. 9: the best run with one clock."
    )
    page.figure(maze_figures.clocks(results, best[1]), "obayashi-fig10", "Fig. 10: its clock.")
    study.curves([one, two], "obayashi-fig11", "Fig. 11: one clock against two.")
    page.figure(
        maze_figures.clocks(results, best[2]),
        "obayashi-fig12",
        "Fig. 12: the best run with two clocks.",
    )

    study.claim(f"{SOURCE}, Fig. 8", "no clock fails", _outcome(none), not none.solved)
    study.claim(f"{SOURCE}, Fig. 8", "one clock succeeds", _outcome(one), one.solved > seeds / 2)
    sooner = median_solved_at(two.solved_at) < median_solved_at(one.solved_at)
    study.claim(f"{SOURCE}, Fig. 11", "two clocks succeed sooner", _outcome(two), sooner)


def _outcome(group: Group) -> str:
    return f"{solved(group)}; ends at {iqm_estimate(group.lengths[:, -100:].mean(1)).text()} steps"
