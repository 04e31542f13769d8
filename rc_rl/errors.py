"""The errors that the command line reports in one line, with no traceback."""


class UserError(ValueError):
    """Bad input, or a fault of the machine that the user can mend. The message says how."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped training, and the checkpoint is on disk."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number
