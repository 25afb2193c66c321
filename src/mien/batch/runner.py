"""The one batch runner: a job for each input, here, in worker processes or on a Dask cluster."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, as_completed, wait
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Generic, TypeVar

import loky
import psutil

from mien.batch.inputs import Input
from mien.batch.progress import progress_bar
from mien.core.errors import MienError, UsageError, collecting_notices, require

T = TypeVar("T")

# Starting a worker takes a second or two; less input than this is done sooner without.
WORTH_WORKERS_BYTES, WORTH_WORKERS_FILES = 30_000_000, 12

_job = threading.local()  # what the running job may ask for
_worker = SimpleNamespace(progress=None)  # a worker process's queue to its parent


@dataclass(frozen=True)
class Outcome(Generic[T]):
    """A job's value, or else its error in one line. `notes` are warnings."""

    entry: Input
    value: T | None = None
    error: str | None = None
    notes: list[str] = field(default_factory=list)


def _print_outcome(outcome: Outcome[Any]) -> None:
    for note in outcome.notes:
        print(f"warning: {outcome.entry.path}: {note}", file=sys.stderr)
    if outcome.error:
        print(f"error: {outcome.error}", file=sys.stderr)


@dataclass(frozen=True)
class Batch:
    """Where the work on many files runs, and who is told.

    Args:
        jobs: Files to work on at once, each in its own process. By default, one for each core.
        scheduler: The address of a Dask scheduler, to run on its cluster instead.
        on_progress: Called with the share done, 0 to 1. By default a bar is drawn.
        on_outcome: Called as each file ends. By default its warnings and error go to stderr.

    Examples:
        >>> quiet_and_serial = Batch(jobs=1, on_progress=lambda share: None)
    """

    jobs: int | None = None
    scheduler: str | None = None
    on_progress: Callable[[float], None] | None = None
    on_outcome: Callable[[Outcome[Any]], None] = _print_outcome

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise UsageError(f"jobs must be 1 or more, not {self.jobs}")
        if self.jobs and self.scheduler:
            raise UsageError("give --jobs or --scheduler, not both: a cluster has its own workers")

    def run(self, job: Callable[[Any], T], inputs: Sequence[Input]) -> list[Outcome[T]]:
        """Outcomes in the inputs' order. One input's failure never stops the others."""
        if self.on_progress is None:
            with progress_bar("Analysing") as advance:
                return replace(self, on_progress=advance).run(job, inputs)
        run = _Run(self, job, inputs)
        worthwhile = sum(run.sizes) > WORTH_WORKERS_BYTES or len(inputs) >= WORTH_WORKERS_FILES
        workers = min(len(inputs), self.jobs or (loky.cpu_count() if worthwhile else 1))
        if self.scheduler:
            run.on_cluster(self.scheduler)
        elif workers > 1:
            run.in_workers(workers)
        else:
            for i, entry in enumerate(inputs):
                run.finish(i, _attempt(job, entry, int(self.jobs == 1), partial(run.advance, i)))
        return [run.outcomes[index] for index in range(len(inputs))]


class _Run(Generic[T]):
    """One call of `Batch.run`. Inputs go by their index, and weigh by their size."""

    def __init__(self, batch: Batch, job: Callable[[Input], T], inputs: Sequence[Input]) -> None:
        self.batch, self.job, self.inputs = batch, job, inputs
        self.sizes = [1 + (e.path.stat().st_size if os.path.isfile(e.path) else 0) for e in inputs]  # noqa: PTH113
        self.done = [0.0] * len(inputs)
        self.outcomes: dict[int, Outcome[T]] = {}

    def advance(self, index: int, share: float) -> None:
        self.done[index] = share * self.sizes[index]
        if self.batch.on_progress:
            self.batch.on_progress(sum(self.done) / sum(self.sizes))

    def finish(self, index: int, outcome: Outcome[T]) -> None:
        self.outcomes[index] = outcome
        self.advance(index, 1.0)
        self.batch.on_outcome(outcome)

    def fail(self, index: int, why: str) -> None:
        self.finish(index, Outcome(self.inputs[index], error=f"{self.inputs[index].path}: {why}"))

    def waiting(self) -> list[int]:
        """The largest go first, so that no core waits on one long file at the end."""
        left = set(range(len(self.inputs))) - self.outcomes.keys()
        return sorted(left, key=lambda index: (-self.sizes[index], index))

    def in_workers(self, workers: int) -> None:
        """After a crash, the inputs in hand are retried one at a time, to find the one to blame."""
        while self.waiting() and not self._pool_survives(self.waiting(), workers):
            for index in self.waiting()[:workers]:
                if not self._pool_survives([index], 1):
                    self.fail(index, "the worker process crashed, or ran out of memory")

    def _pool_survives(self, indices: list[int], workers: int) -> bool:
        progress = loky.backend.get_context().SimpleQueue()
        pool = loky.ProcessPoolExecutor(
            workers, initializer=_start, initargs=(progress, os.getpid())
        )
        attempt = partial(_attempt_in_worker, self.job, max(1, loky.cpu_count() // workers))
        try:
            running = {pool.submit(attempt, self.inputs[index], index): index for index in indices}
            while running:
                finished = wait(running, timeout=0.5, return_when="FIRST_COMPLETED").done
                while not progress.empty():
                    self.advance(*progress.get())
                for future in finished:
                    self.finish(running.pop(future), future.result())
        except BrokenExecutor:
            return False
        finally:
            # Ctrl-C must not wait for a long video, nor a finished run for interpreters to unload.
            pool.shutdown(kill_workers=True)
        return True

    def on_cluster(self, address: str) -> None:
        distributed = require("distributed", extra="cluster")
        try:
            client = distributed.Client(address, timeout=20, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UsageError(f"no Dask scheduler answers at {address}") from error
        with client:
            submit = partial(client.get_executor(pure=False).submit, _attempt_on_cluster, self.job)
            absolute = [replace(entry, path=entry.path.absolute()) for entry in self.inputs]
            running = {submit(absolute[index]): index for index in self.waiting()}
            for future in as_completed(running):
                if lost := future.exception():
                    self.fail(running[future], f"failed on the cluster: {lost}")
                else:
                    self.finish(running[future], future.result())


def report_progress(share: float) -> None:
    """For jobs: say how much of the current input is done."""
    getattr(_job, "report", lambda share: None)(share)


def worker_threads() -> int:
    """For jobs: how many threads to decode with; 0 means all cores."""
    return getattr(_job, "threads", 0)


def use_one_thread() -> None:
    """Keep numerical libraries to one thread: their work here is too small to share out."""
    import cv2
    from threadpoolctl import threadpool_limits

    cv2.setNumThreads(1)
    threadpool_limits(1)


def _attempt(
    job: Callable[[Input], T], entry: Input, threads: int, report: Callable[[float], None]
) -> Outcome[T]:
    _job.threads, _job.report = threads, report
    try:
        with collecting_notices() as notes:
            return Outcome(entry, job(entry), notes=list(dict.fromkeys(notes)))
    except MienError as error:
        message = str(error)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(place.filename).name}:{place.lineno}"
        message = f"internal error ({type(error).__name__} at {where}): {error}"
    finally:
        vars(_job).clear()
    named = entry.path.name in message
    return Outcome(entry, error=message if named else f"{entry.path}: {message}")


def _start(progress: Any, parent: int) -> None:
    """Set a worker up. Ctrl-C is the parent's to handle, and a killed parent takes it along."""

    def exit_with_parent() -> None:
        try:
            psutil.Process(parent).wait()
        finally:
            os._exit(1)

    _worker.progress = progress
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    use_one_thread()


def _attempt_in_worker(
    job: Callable[[Input], T], threads: int, entry: Input, index: int
) -> Outcome[T]:
    return _attempt(job, entry, threads, lambda share: _worker.progress.put((index, share)))


def _attempt_on_cluster(job: Callable[[Input], T], entry: Input) -> Outcome[T]:
    use_one_thread()
    return _attempt(job, entry, 1, lambda share: None)
