"""Work for the copy that can be done early, on the core that the decision leaves idle."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from splitcli.formats.files import File
from splitcli.formats.table import Table
from splitcli.recipe import Recipe
from splitcli.route.memory import headroom


@contextmanager
def working_ahead(table: Table, recipe: Recipe, will_copy: bool) -> Iterator[Callable[[], None]]:
    """Gives what to call once the scan is over."""
    near = [file for file in table.files if not (file.origin.remote or table.executor.remote)]
    spare = headroom(table.pieces) if will_copy and not table.executor.remote else 0
    for piece in table.pieces:
        piece.headroom = spare
    idle = ThreadPoolExecutor(1)

    def start() -> None:
        idle.submit(lambda: list(map(File.checksummed, near)))

    try:
        yield start
    finally:
        idle.shutdown(cancel_futures=True)
