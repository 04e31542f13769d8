"""`rc-rl resume`."""

import argparse

from rc_rl.cli.settings import parse_values


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "rc-rl resume", description="Continue a run or a sweep. Finished batches are skipped."
    )
    parser.add_argument("folder")
    parser.add_argument(
        "changes", nargs="*", metavar="key=value", help="device, backend, checkpoint_seconds"
    )
    parser.add_argument(
        "--here", action="store_true", help="train in this process, not in the run's workers"
    )
    options = parser.parse_intermixed_args(arguments)

    from rc_rl.sweep.execute import resume

    resume(options.folder, parse_values(options.changes), options.here).checked()
