"""The run folder's format, and TensorBoard. docs/results.md describes the files."""

from rc_rl.results.folder import RunFolder
from rc_rl.results.plan import Plan, Point
from rc_rl.results.table import Results, load

__all__ = ["Plan", "Point", "Results", "RunFolder", "load"]
