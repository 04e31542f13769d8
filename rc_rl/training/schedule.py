"""Train batches on this machine, with a process for each core. One's failure spares the others."""

import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

import torch

from rc_rl.errors import HardwareError, UserError
from rc_rl.files import locked, write_text
from rc_rl.results import RunFolder
from rc_rl.training import machine
from rc_rl.training.batch import Batch
from rc_rl.training.callback import TrainingProgress
from rc_rl.training.population import usable_cores
from rc_rl.training.progress import Progress
from rc_rl.training.signals import StopRequest
from rc_rl.training.stepper import computing_on


def train_batches(
    run: RunFolder,
    batches: Sequence[int],
    changes: Mapping[str, Any],
    stop: StopRequest,
    cores: int,
) -> dict[int, str]:
    """Return the cause of each failure, by batch."""
    with computing_on(), closing(_Schedule(run, batches, changes, stop, cores)) as schedule:
        while schedule.waiting or schedule.running:
            schedule.fill_the_cores()
            schedule.run_a_round()
    return dict(sorted(schedule.failures.items()))


class _Schedule:
    """Batches begin in their order. One with fewer agents than cores leaves room for the next."""

    def __init__(
        self,
        run: RunFolder,
        batches: Sequence[int],
        changes: Mapping[str, Any],
        stop: StopRequest,
        cores: int,
    ) -> None:
        self.run, self.changes, self.stop, self.cores = run, changes, stop, cores
        self.waiting, self.progress = list(batches), Progress(run.plan, batches)
        self.running: dict[int, tuple[Batch, int]] = {}  # with the cores that each has
        self.failures: dict[int, str] = {}
        self._cleanups: dict[int, ExitStack] = {}
        self._next: tuple[Batch, int] | None = None  # the first waiting, and its usable cores

    def fill_the_cores(self) -> None:
        while self.waiting and not self.stop.signal_number:
            with self._guarded(index := self.waiting[0]):
                if not self._next:
                    batch = Batch(self.run, index, self.changes)
                    self._next = batch, usable_cores(batch.first, self.cores)
                if not self._start(*self._next):
                    return
            self.waiting, self._next = self.waiting[1:], None

    def _start(self, batch: Batch, usable: int) -> bool:
        """Return false if the batch must wait for another to end."""
        index, agents = batch.index, len(batch.seeds)
        free = usable - sum(cores for _, cores in self.running.values())
        has_company = agents > 1 or len(self.running) + len(self.waiting) > 1
        forked = usable > 1 and batch.device.type == "cpu" and has_company
        cores = min(usable, max(agents, free // len(self.waiting))) if forked else usable
        if self.running:
            if cores > free or not all(other.is_forked for other, _ in self.running.values()):
                return False
            # Memory that is not yet written still looks free, so the running batches count again.
            needed = sum(b.bytes_needed(n) for b, n in [*self.running.values(), (batch, cores)])
            if needed > machine.free_memory(batch.device):
                return False

        cleanup = self._cleanups[index] = ExitStack()
        cleanup.enter_context(locked(batch.folder.path))
        if batch.folder.finished:  # by another process
            self._end(index)
            return True
        batch.folder.error.unlink(missing_ok=True)
        self.progress.print(batch.heading())
        if batch.device.type == "cuda":
            torch.cuda.set_device(batch.device)
        batch.start(cores, forked, cleanup)
        self.running[index] = batch, cores
        self.progress.note(index, batch.total("used"), batch.total("steps"))
        return True

    def run_a_round(self) -> None:
        for batch, _ in self.running.values():
            batch.begin_round(is_watched=bool(self.stop.callback))
        for index, (batch, _) in list(self.running.items()):
            with self._guarded(index):
                batch.end_round()
                self.progress.note(index, batch.total("used"), batch.total("steps"))
        self.progress.update()
        if self.stop.callback and self.running:
            self.stop.consult(self._for_the_callback())
        is_stopping = self.stop.signal_number  # a later signal gets a round of its own
        for index, (batch, _) in list(self.running.items()):
            with self._guarded(index):
                batch.record(self.progress.rate, self.stop)
                if batch.finished:
                    self._end(index)
        if is_stopping and (self.running or self.waiting):
            self.stop.check()

    def _for_the_callback(self) -> TrainingProgress:
        batches = [batch for batch, _ in self.running.values()]
        steps = sum(each.total("steps") for each in batches) // sum(len(b.seeds) for b in batches)
        return TrainingProgress(steps, self.progress.share, self.progress.rate, batches)

    @contextmanager
    def _guarded(self, index: int) -> Iterator[None]:
        """Turn an exception into the failure of one batch."""
        try:
            yield
        except (Exception, SystemExit) as error:  # a user's code may call sys.exit
            file, expected = self.run.batch(index).error, isinstance(error, UserError | OSError)
            surprise = f"{type(error).__name__}: {error} (the traceback is in {file})"
            cause = str(error) if expected else surprise
            if isinstance(error, HardwareError):
                self.waiting.clear()  # the next batch would use the same bench
                if index in self.running:
                    with self.stop.saving():
                        self.running[index][0].save_checkpoint()
                    cause += (
                        " The run has stopped at a checkpoint. Fix the bench, and continue with "
                        f"`{self.run.resume_command}`."
                    )
            with suppress(UserError):  # a full disk may be the cause itself
                write_text(file, f"{cause}\n" + ("" if expected else f"\n{traceback.format_exc()}"))
            self.failures[index] = cause
            with suppress(Exception):  # what has failed may fail again in closing
                self._end(index)
            if self.running or set(self.waiting) - {index}:
                self.progress.print(f"batch {index + 1} failed: {cause}")

    def _end(self, index: int) -> None:
        self.running.pop(index, None)
        self._cleanups.pop(index, ExitStack()).close()

    def close(self) -> None:
        with ExitStack() as everything:
            everything.callback(self.progress.close)
            for cleanup in self._cleanups.values():
                everything.callback(cleanup.close)
