"""The `rc-rl` command. Each subcommand is a module here with a `main(arguments)`."""

import gc
import importlib
import signal
import sys
from typing import NoReturn

from rc_rl.errors import Interrupted, UserError
from rc_rl.output import forgiving_output

COMMANDS = {
    "train": "train a population of agents, or with -m a sweep",
    "resume": "continue a stopped run, sweep or search",
    "evaluate": "play the trained agents in Gymnasium's own environment",
    "report": "write an HTML report and figures of one or more runs",
    "export": "write one agent's arrays and drive waveform for a lab bench",
    "calibrate": "fit a simulated loop to a bench's recording",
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
# Imports make a million objects that last. Looking for garbage every 700 would cost half a second.
YOUNG_OBJECTS = 100_000


def main() -> NoReturn:
    gc.set_threshold(YOUNG_OBJECTS)
    sys.exit(run(sys.argv[1:]))


def run(arguments: list[str]) -> int:
    """Run a command line, and return its exit status."""
    with forgiving_output():
        return _run(arguments)


def _run(arguments: list[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(USAGE)
        return 0
    try:
        if arguments[0] not in COMMANDS:
            raise UserError(f"{arguments[0]} is not a command; choose from {', '.join(COMMANDS)}.")
        importlib.import_module(f"rc_rl.cli.{arguments[0]}").main(arguments[1:])
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as stop:
        print(*getattr(stop, "__notes__", ["Stopped."]), file=sys.stderr)
        return 128 + (stop.signal_number if isinstance(stop, Interrupted) else signal.SIGINT)
    return 0
