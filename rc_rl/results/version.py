"""The version of the run folder's format."""

from pathlib import Path

from rc_rl.errors import UserError

FORMAT = 4


def check_format(version: object, path: Path) -> None:
    if isinstance(version, int) and version > FORMAT:
        raise UserError(
            f"{path} has format {version}, newer than this rc_rl's {FORMAT}. Upgrade rc_rl."
        )
    if version not in range(1, FORMAT + 1):
        raise UserError(f"{path} was not written by rc_rl.")
