"""The one batch runner: a job for each input, here, in worker processes or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from mien.batch.inputs import Input
from mien.core.errors import MienError, UsageError, collecting_notices, require

T = TypeVar("T")

# Starting a worker takes a second or two; less input than this is done sooner without.
WORTH_WORKERS_BYTES, WORTH_WORKERS_FILES = 30_000_000, 12

_job_state = threading.local()


@dataclass(frozen=True)
class Outcome(Generic[T]):
    """A job's value, or else its error in one line. `notes` are warnings."""

    entry: Input
    value: T | None = None
    error: str | None = None
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Batch:
    """Where jobs run, and who is told. `jobs` defaults to the number of cores."""

    jobs: int | None = None
    scheduler: str | None = None
    on_progress: Callable[[float], None] = lambda share: None
    on_outcome: Callable[[Outcome[Any]], None] = lambda outcome: None

    def run(self, job: Callable[[Input], T], inputs: Sequence[Input]) -> list[Outcome[T]]:
        """Outcomes in the inputs' order. One input's failure never stops the others.

        `job` must be a module-level function, or a `functools.partial` of one.
        """
        if self.jobs is not None and self.jobs < 1:
            raise UsageError(f"jobs must be 1 or more, not {self.jobs}")
        sizes = [_size(entry.path) for entry in inputs]
        shares = [0.0] * len(inputs)
        outcomes: dict[int, Outcome[T]] = {}

        def progress(index: int, share: float) -> None:
            shares[index] = share * sizes[index]
            self.on_progress(sum(shares) / sum(sizes))

        for index, outcome in self._finished(job, inputs, sizes, progress):
            outcomes[index] = outcome
            progress(index, 1.0)
            self.on_outcome(outcome)
        return [outcomes[index] for index in range(len(inputs))]

    def _finished(
        self,
        job: Callable[[Input], T],
        inputs: Sequence[Input],
        sizes: list[int],
        progress: Callable[[int, float], None],
    ) -> Iterator[tuple[int, Outcome[T]]]:
        # The largest go first, so that no core waits on one long file at the end.
        queued = {i: inputs[i] for i in sorted(range(len(inputs)), key=lambda i: -sizes[i])}
        worthwhile = sum(sizes) > WORTH_WORKERS_BYTES or len(inputs) >= WORTH_WORKERS_FILES
        workers = min(len(inputs), self.jobs or (available_cores() if worthwhile else 1))
        if self.scheduler:
            yield from _on_cluster(job, queued, self.scheduler)
        elif workers > 1:
            yield from _in_workers(job, queued, workers, progress)
        else:
            threads = 1 if self.jobs == 1 else 0
            for i, entry in enumerate(inputs):
                yield i, _attempt(job, entry, threads, lambda share, i=i: progress(i, share))  # type: ignore[misc]


def available_cores() -> int:
    """Cores that this process may use, which on a cluster node is fewer than the node has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def report_progress(share: float) -> None:
    """For jobs: say how much of the current input is done."""
    getattr(_job_state, "report", lambda share: None)(share)


def worker_threads() -> int:
    """For jobs: how many threads to decode with; 0 means all cores."""
    return getattr(_job_state, "threads", 0)


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size + 1
    return 1


def _attempt(
    job: Callable[[Input], T],
    entry: Input,
    threads: int,
    report: Callable[[float], None] = lambda share: None,
) -> Outcome[T]:
    _job_state.threads, _job_state.report = threads, report
    try:
        with collecting_notices() as notes:
            return Outcome(entry, job(entry), notes=notes)
    except MienError as error:
        message = str(error)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(place.filename).name}:{place.lineno}"
        message = f"internal error ({type(error).__name__} at {where}): {error}"
    finally:
        vars(_job_state).clear()
    return Outcome(
        entry, error=message if entry.path.name in message else f"{entry.path}: {message}"
    )


_shared_progress: Any = None


def _start_worker(shared_progress: Any) -> None:
    global _shared_progress
    _shared_progress = shared_progress
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    use_one_thread()


def use_one_thread() -> None:
    """Keep numerical libraries to one thread: their work here is too small to share out."""
    import cv2
    from threadpoolctl import threadpool_limits

    cv2.setNumThreads(1)
    threadpool_limits(1)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent:
        parent.join()
        os._exit(1)


def _attempt_in_worker(
    job: Callable[[Input], T], entry: Input, index: int, threads: int
) -> Outcome[T]:
    _shared_progress[index] = 0.0
    return _attempt(job, entry, threads, lambda share: _shared_progress.__setitem__(index, share))


def _in_workers(
    job: Callable[[Input], T],
    queued: dict[int, Input],
    workers: int,
    progress: Callable[[int, float], None],
) -> Iterator[tuple[int, Outcome[T]]]:
    """After a crash, the inputs in hand are retried one at a time, to find the one to blame."""
    while queued:
        try:
            yield from _in_pool(job, queued, workers, progress)
        except BrokenProcessPool:
            for index in list(queued)[: 2 * workers]:
                entry = queued.pop(index)
                try:
                    yield from _in_pool(job, {index: entry}, 1, progress)
                except BrokenProcessPool:
                    crash = f"{entry.path}: the worker process crashed, or ran out of memory"
                    yield index, Outcome(entry, error=crash)


def _in_pool(
    job: Callable[[Input], T],
    queued: dict[int, Input],
    workers: int,
    progress: Callable[[int, float], None],
) -> Iterator[tuple[int, Outcome[T]]]:
    """Run the inputs, removing each from `queued` as it finishes."""
    context = multiprocessing.get_context("spawn")
    shares = context.RawArray("d", max(queued) + 1)
    threads = max(1, available_cores() // workers)
    others = set(multiprocessing.active_children())
    waiting = iter(list(queued.items()))
    running: dict[Future[Outcome[T]], int] = {}
    with ProcessPoolExecutor(workers, context, _start_worker, (shares,)) as pool:
        try:
            while queued:
                for _, (index, entry) in zip(
                    range(2 * workers - len(running)), waiting, strict=False
                ):
                    running[pool.submit(_attempt_in_worker, job, entry, index, threads)] = index
                for future in wait(running, timeout=0.5, return_when="FIRST_COMPLETED").done:
                    outcome, index = future.result(), running.pop(future)
                    del queued[index]
                    yield index, outcome
                for index in running.values():
                    progress(index, shares[index])
        finally:
            # Ctrl-C must not wait for a long video, nor a finished run for interpreters to unload.
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()


def _attempt_on_cluster(job: Callable[[Input], T], entry: Input) -> Outcome[T]:
    use_one_thread()
    return _attempt(job, entry, threads=1)


def _on_cluster(
    job: Callable[[Input], T], queued: dict[int, Input], address: str
) -> Iterator[tuple[int, Outcome[T]]]:
    distributed = require("distributed", extra="cluster")
    try:
        client = distributed.Client(address, timeout=20, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"no Dask scheduler answers at {address}") from error
    with client:
        futures = {
            client.submit(_attempt_on_cluster, job, Input(e.path.absolute(), e.name), pure=False): i
            for i, e in queued.items()
        }
        for future in distributed.as_completed(futures, loop=client.loop):
            index = futures[future]
            try:
                yield index, future.result()
            except Exception as error:
                lost = f"{queued[index].path}: failed on the cluster: {error}"
                yield index, Outcome(queued[index], error=lost)
            future.release()
