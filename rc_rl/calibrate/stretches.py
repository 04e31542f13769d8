"""A recording as unbroken stretches of levels and samples, some to fit and some to check."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rc_rl.errors import UserError
from rc_rl.output import note
from rc_rl.reservoirs.base import OVERLOAD
from rc_rl.results import RunFolder

OF_A_BENCH = ("reservoir.bench", "reservoir.nodes", "reservoir.forgets")  # how such keys begin
WANTED, LEAST = 120_000, 2000  # samples
LONGEST = 30_000  # samples in one stretch
WARM_UP = 30  # periods: a stretch that does not begin at rest is not compared until then


class Stretch(NamedTuple):
    levels: np.ndarray  # [periods, nodes]
    samples: np.ndarray
    skipped: int  # periods at its start that only bring the simulation to the bench's state
    offset: float = 0.0  # node intervals by which these samples follow the loop's `sample_phase`

    def split(self) -> tuple["Stretch", "Stretch"]:
        """Return its first two thirds to fit, and the rest to check."""
        cut = self.skipped + 2 * (len(self.levels) - self.skipped) // 3
        return self.until(cut), self._replace(skipped=cut)

    def until(self, periods: int) -> "Stretch":
        return self._replace(levels=self.levels[:periods], samples=self.samples[:periods])


def recordings_of(run: RunFolder, chosen: int | None) -> tuple[int, list[Path]]:
    """Return a point, and the files from all training on the bench that it had."""
    points, batches = run.plan.points, run.plan.batches
    files = {
        n: sorted(run.recordings(run.batch(n).path.name).glob("*.npz")) for n in range(len(batches))
    }
    benches = {
        point: [item for item in points[point].settings.items() if item[0].startswith(OF_A_BENCH)]
        for point in (batches[n][0].point for n in files if files[n])
    }
    if not benches:  # though `evaluate` may have played on one
        return 0, sorted(run.path.glob("recordings/*/*.npz"))
    point = next(iter(benches)) if chosen is None else chosen
    if point not in benches or (
        chosen is None and any(b != benches[point] for b in benches.values())
    ):
        choices = ", ".join(f"{number} ({points[number].name})" for number in list(benches)[:6])
        raise UserError(f"One twin fits one setting of the bench. Choose among --point {choices}.")
    same = [n for n in files if benches.get(batches[n][0].point) == benches[point]]
    return point, [file for n in same for file in files[n]]


def read_stretches(files: Sequence[Path]) -> tuple[list[Stretch], list[Stretch]]:
    """From the recording's start, where drift has done least. Every third is kept for checking."""
    stretches: list[Stretch] = []
    for stretch in (each for file in files for each in _of_file(file)):
        if not stretches or stretch.levels.shape[1] == stretches[0].levels.shape[1]:
            stretches.append(stretch)
        if size(stretches) >= WANTED:
            break
    if size(stretches) < LEAST:
        raise UserError(
            f"The recording in {files[0]} is too short: it has {size(stretches):,} samples to fit, "
            f"and needs {LEAST:,}. Record for longer. Unless the loop begins at rest, the first "
            f"{WARM_UP} periods do not count."
        )
    if len(stretches) == 1:
        to_fit, to_check = stretches[0].split()
        return [to_fit], [to_check]
    return [each for n, each in enumerate(stretches) if n % 3 != 1], stretches[1::3]


def size(stretches: Sequence[Stretch]) -> int:
    return sum(each.samples[each.skipped :].size for each in stretches)


def _of_file(file: Path) -> Iterator[Stretch]:
    levels, samples, from_rest, after_a_gap = _arrays(file)
    sound = np.isfinite(levels).all(1) & (np.abs(samples) < OVERLOAD).all(1)
    if len(faults := np.flatnonzero(~sound)):
        note(
            f"{len(faults):,} periods of {file} are left out for an overload or a value that is "
            f"not finite. The first is period {faults[0]}, counted from 0."
        )
    longest = max(LONGEST // levels.shape[1], 2 * WARM_UP)
    starts = np.flatnonzero(from_rest | after_a_gap | ~sound | np.append(True, ~sound[:-1]))
    for first, end in zip(starts, [*starts[1:], len(levels)], strict=True):
        if not sound[first]:
            continue
        for start in range(first, end, longest):
            own = slice(start, min(start + longest, end))
            skipped = 0 if from_rest[start] else WARM_UP
            if own.stop - start > skipped:
                yield Stretch(levels[own], samples[own], skipped)


def _arrays(file: Path) -> tuple[np.ndarray, ...]:
    form = "It must be an .npz file with `levels` and `samples`, both [periods, nodes]."
    try:
        with file.open("rb") as opened, np.lib.npyio.NpzFile(opened) as archive:
            levels, samples = (archive[name].astype(np.float32) for name in ("levels", "samples"))
            from_rest, after_a_gap = (
                archive.get(name, np.zeros(len(levels))).astype(bool)
                for name in ("from_rest", "after_a_gap")
            )
    except Exception as error:  # NumPy and zipfile have many ways to say so
        raise UserError(f"{file} cannot be read ({error}). {form}") from None
    fits = (
        levels.shape == samples.shape and from_rest.shape == after_a_gap.shape == levels.shape[:1]
    )
    if levels.ndim != 2 or not levels.size or not fits:
        raise UserError(f"{file} has the shapes {levels.shape} and {samples.shape}. {form}")
    return levels, samples, from_rest, after_a_gap
