"""`rc-rl resume`."""

import argparse

from rc_rl.cli.settings import parse_values
from rc_rl.cli.stored_runs import add_env_option


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "rc-rl resume",
        description="Continue a run, a sweep or a search. Finished batches are skipped.",
    )
    parser.add_argument("folder")
    parser.add_argument(
        "changes",
        nargs="*",
        metavar="key=value",
        help="device, backend, checkpoint_seconds, env.processes",
    )
    parser.add_argument(
        "--here", action="store_true", help="train in this process, not in the run's workers"
    )
    add_env_option(parser)
    options = parser.parse_intermixed_args(arguments)

    from rc_rl.config.settings import import_for
    from rc_rl.results import RunFolder
    from rc_rl.sweep.execute import resume
    from rc_rl.sweep.given_tasks import handed_again

    run, changes = RunFolder.open(options.folder), parse_values(options.changes)
    if run.plan.search:
        import_for("search=optuna", "optuna")
        from rc_rl.sweep.search.rounds import go_on

        go_on(run, changes, options.here)
    else:
        with handed_again(run, options.env):
            resume(options.folder, changes, options.here).checked()
