"""This project's own headline results, each beside its controls."""

from rc_rl.analysis.groups import pooled
from rc_rl.figures import maze as maze_figures
from rc_rl.reproduce.study import Study, labelled, solved

SOURCE = "rc_rl"
FINAL_RETURNS = {"cartpole_v1": 475, "acrobot": -100, "mountain_car": -115}
LAYOUTS = ["reconstruction", "easy", "hook", "stair", "u_turn", "room"]
UNSEEN_MAZES = [f"random-{number}" for number in range(1000, 1040)]  # tuning uses those below 1000


def tasks(study: Study) -> None:
    page = study.page
    page.heading("rc_rl: CartPole and beyond")
    seeds = study.size(256, 16)
    (default,) = labelled(study.train("cartpole", "cartpole", seeds), ["cartpole"])
    study.curves([default], "cartpole", "The normalised rule on CartPole.")
    study.claim(SOURCE, "cartpole: 97% solve", solved(default), default.solved >= 0.97 * seeds)
    short = (default.returns[:, 60:] < 200).mean()
    study.claim(SOURCE, "cartpole: ≤ 1% of late episodes are short", f"{short:.2%}", short <= 0.01)

    seeds, name = study.size(16, 4), "cartpole_no_velocity"
    kinds = {"reservoir.kind": ["electro_optic", "esn", "frame_stack"]}
    with_memory = labelled(
        study.train("no-velocity-kinds", name, seeds, sweep=kinds),
        ["delay loop", "echo state network", "frame stack"],
    )
    open_loop = study.train("no-velocity-open", name, seeds, reservoir={"kappa": 0})
    raw = study.train("no-velocity-raw", name, seeds, reservoir={"enabled": False})
    without = labelled(open_loop, ["no feedback"]) + labelled(raw, ["no reservoir"])
    caption = "CartPole with its velocities hidden."
    study.curves(with_memory + without, "no-velocity", caption)
    for groups, claim, low, high in (with_memory, "≥ 190", 190, 200), (without, "≤ 60", 0, 60):
        for group in groups:
            holds = low <= group.score <= high
            study.claim(SOURCE, f"no velocities, {group.label}: {claim}", group.final.text(), holds)

    if study.quick:
        return
    for name, target in FINAL_RETURNS.items():
        (group,) = labelled(study.train(name, name, seeds), [name])
        study.curves([group], name, f"The least-squares readout on {name}.")
        study.claim(SOURCE, f"{name}: return ≥ {target}", group.final.text(), group.score >= target)


def maze(study: Study) -> None:
    seeds, page = study.size(100, 10), study.page
    page.heading("rc_rl: the maze")
    results = study.train("maze", "maze", seeds, sweep={"env.layout": LAYOUTS})
    layouts = labelled(results, LAYOUTS)
    (control,) = labelled(
        study.train("maze-no-clocks", "maze", seeds, agent={"clocks": 0}),
        ["reconstruction, no clocks"],
    )
    study.curves([*layouts, control], "maze", "The improved rule on each layout.")
    row = results.best_row(results.point == 0)
    page.figure(
        maze_figures.path(results, row), "maze-path", "Its path through the reconstruction."
    )
    page.figure(
        maze_figures.clocks(results, row), "maze-clocks", "Its clocks nearest the gate's period."
    )
    for group, share in zip(layouts, (95, 90, 90, 90, 80, 80), strict=True):
        study.claim(
            SOURCE,
            f"maze, {group.label}: {share}% solve",
            solved(group),
            100 * group.solved >= share * seeds,
        )
    study.claim(
        SOURCE, f"maze, {control.label}: ≤ 2% solve", solved(control), 50 * control.solved <= seeds
    )

    if not study.quick:
        sweep = {"agent.clocks": [24, 0], "env.layout": UNSEEN_MAZES}
        every = labelled(study.train("maze-unseen", "maze", 5, sweep=sweep), UNSEEN_MAZES * 2)
        timed, blind = pooled(every[: len(UNSEEN_MAZES)]), pooled(every[len(UNSEEN_MAZES) :])
        study.claim(
            SOURCE,
            "40 unseen mazes: 80% solve",
            solved(timed),
            timed.solved >= 0.8 * len(timed.agents),
        )
        study.claim(
            SOURCE, "the same with no clocks: fewer do", solved(blind), blind.solved < timed.solved
        )
