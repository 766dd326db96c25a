"""Prefetching the inputs' checksums, on the core that the engine leaves idle."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from splitcli.formats.table import Table
from splitcli.recipe import Recipe


@contextmanager
def working_ahead(table: Table, recipe: Recipe, will_copy: bool) -> Iterator[Callable[[], None]]:
    """Yield a function that starts the prefetch. Call it once the scan is over."""
    pool = ThreadPoolExecutor(1)

    def start() -> None:
        for file in table.files:
            if not (file.origin.remote or table.executor.remote):
                pool.submit(file.checksummed)

    try:
        yield start
    finally:
        pool.shutdown(cancel_futures=True)
