"""The `rc-rl` command. Each subcommand is a module here with a `main(arguments)`."""

import gc
import importlib
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from rc_rl.errors import Interrupted, UserError
from rc_rl.output import forgiving_output

COMMANDS = {
    "train": "train a population of agents, or with -m a sweep",
    "resume": "continue a stopped run, sweep or search",
    "evaluate": "play the trained agents in Gymnasium's own environment",
    "report": "write an HTML report and figures of one or more runs",
    "export": "write one agent's arrays and drive waveform for a lab bench",
    "calibrate": "fit a simulated loop to a bench's recording, or a scope's trace",
    "fit": "fit a readout to a bench's recording, with the bench off",
    "characterize": "measure a reservoir: memory, NARMA10, equalisation, bifurcations",
    "reproduce": "regenerate the papers' figures and our own",
    "doctor": "check this machine's fast path, for a bug report or a new GPU",
}
USAGE = "\n".join(
    [
        "usage: rc-rl COMMAND [arguments]\n",
        *(f"  {name:<14}{summary}" for name, summary in COMMANDS.items()),
        "\n`rc-rl COMMAND --help` says more.",
    ]
)


def main() -> NoReturn:
    # The imports make a million objects that last. Searching those for garbage, while they are
    # made and again at the exit, would take over a second.
    gc.disable()
    sys.exit(run(sys.argv[1:], once_imported=_collect_only_newer_objects))


def _collect_only_newer_objects() -> None:
    gc.freeze()
    gc.enable()


def run(arguments: list[str], once_imported: Callable[[], object] = lambda: None) -> int:
    """Run a command line, and return its exit status."""
    with forgiving_output():
        return _run(arguments, once_imported)


def _run(arguments: list[str], once_imported: Callable[[], object]) -> int:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(USAGE)
        return 0
    try:
        if arguments[0] not in COMMANDS:
            raise UserError(f"{arguments[0]} is not a command; choose from {', '.join(COMMANDS)}.")
        command = importlib.import_module(f"rc_rl.cli.{arguments[0]}")
        once_imported()
        command.main(arguments[1:])
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as stop:
        print(*getattr(stop, "__notes__", ["Stopped."]), file=sys.stderr)
        return 128 + (stop.signal_number if isinstance(stop, Interrupted) else signal.SIGINT)
    return 0
