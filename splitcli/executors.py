"""Where work on chunks runs: on threads here, or on a Dask cluster."""

import logging
import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from copy import copy
from functools import cache, partial
from itertools import islice
from threading import Semaphore
from typing import Any

lazy from distributed import KilledWorker
lazy from distributed.client import FutureCancelledError

from splitcli.errors import SplitError, UsageError, missing_extra

type Work[Item, Result] = Callable[[Item], Result]
Progress = Callable[[str, int, int], None]

MOST_THREADS = 8  # each holds a chunk in memory, and more would only wait for the disk
_POLL_SECONDS = 2  # how often a wait for a cluster's result checks that there are workers

_logger = logging.getLogger("splitcli")


def thread_count() -> int:
    """Return SPLITCLI_THREADS if it is set, or else the usable cores up to MOST_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("SPLITCLI_THREADS", "")
    return max(1, int(asked)) if asked.isdecimal() else min(cores or 1, MOST_THREADS)


@cache
def _background_pool(threads: int, process: int) -> tuple[ThreadPoolExecutor, Semaphore]:
    """Return a pool and a count of its free threads. `process` gives a fork a pool of its own."""
    return ThreadPoolExecutor(threads), Semaphore(threads)


def in_background[Result](work: Callable[[], Result]) -> Future[Result]:
    """Start work on a background thread. It waits for a free one, which bounds the memory held."""
    pool, free = _background_pool(thread_count(), os.getpid())
    free.acquire()
    future = pool.submit(work)
    future.add_done_callback(lambda _: free.release())
    return future


def _in_order[Result](
    futures: Iterator[Future[Result]], ahead: int, result_of: Callable[[Future[Result]], Result]
) -> Generator[Result]:
    """Yield the results in order, drawing at most `ahead` futures before their turn.

    So an early error stops the work and frees its memory.
    """
    running = deque(islice(futures, ahead))
    try:
        while running:
            result = result_of(running.popleft())
            running.extend(islice(futures, 1))
            yield result
    finally:
        for future in running:
            future.cancel()


class Threads:
    """Maps a function over items, a few at a time, and gives the results in order."""

    remote = False
    most = sys.maxsize

    def __init__(self, progress: Progress | None = None) -> None:
        self.progress = progress

    def at_most(self, threads: int) -> Threads:
        """Return a copy that runs no more than so many items at once."""
        limited = copy(self)
        limited.most = min(threads, self.most)
        return limited

    def each[Item, Result](
        self, work: Work[Item, Result], items: Sequence[Item], stage: str
    ) -> Generator[Result]:
        """Yield each item's result. Progress is reported under the name `stage`, if it has one."""
        with closing(self._results(work, items)) as results:
            for done, result in enumerate(results, 1):
                if self.progress and stage:
                    self.progress(stage, done, len(items))
                yield result

    def map[Item, Result](
        self, work: Work[Item, Result], items: Sequence[Item], stage: str = ""
    ) -> list[Result]:
        return list(self.each(work, items, stage))

    def _results[Item, Result](
        self, work: Work[Item, Result], items: Sequence[Item]
    ) -> Generator[Result]:
        if len(items) <= 1 or self.most == 1:
            yield from map(work, items)
            return
        threads = min(thread_count(), self.most)
        with ThreadPoolExecutor(threads) as pool:
            futures = (pool.submit(work, item) for item in items)
            yield from _in_order(futures, 8 * threads, Future.result)


class Cluster(Threads):
    """Maps a function over items on a Dask client's workers. Both must be picklable."""

    remote = True
    _AHEAD = 256  # tasks in flight: enough to fill a cluster, few enough to free results early

    def __init__(self, client: Any, progress: Progress | None = None) -> None:
        super().__init__(progress)
        self.client = client

    def _results[Item, Result](
        self, work: Work[Item, Result], items: Sequence[Item]
    ) -> Generator[Result]:
        # The partial hides the item from Dask, which would take tuples for tasks of its own.
        futures = (self.client.submit(partial(work, item), pure=False) for item in items)
        try:
            yield from _in_order(futures, self._AHEAD, self._result_of)
        except (KilledWorker, FutureCancelledError) as error:
            raise SplitError(f"The --cluster failed: {error}") from error

    def _result_of[Result](self, future: Future[Result]) -> Result:
        """Wait for a task. Having no workers is no error, since a cluster may scale on demand."""
        has_warned = False
        while not future.done():
            try:
                future.exception(timeout=_POLL_SECONDS)  # waits, and raises none of the task's
            except TimeoutError:
                if not has_warned and not self.client.nthreads():
                    _logger.warning("The cluster has no workers. Waiting for one; Ctrl-C stops.")
                    has_warned = True
        return future.result()


@contextmanager
def executor_for(address: str | None, progress: Progress | None = None) -> Iterator[Threads]:
    """Yield threads for no address, a new cluster for "local", or else the scheduler's cluster."""
    if address is None:
        yield Threads(progress)
        return
    try:
        import dask
        from distributed import Client
    except ImportError:
        raise UsageError(missing_extra("--cluster", "cluster")) from None
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        try:
            if address == "local":
                client = Client(n_workers=thread_count(), dashboard_address=None, silence_logs=50)
            else:
                client = Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UsageError(f"--cluster {address} can't be reached: {error}") from error
        with client:
            yield Cluster(client, progress)
