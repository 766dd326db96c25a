"""How much of a table may wait in memory while it is reordered. The rest waits on disk."""

import os
from collections.abc import Iterator, Sequence
from threading import Lock

import pyarrow as pa

from splitcli.formats.base import Chunk
from splitcli.limits import LIMITS
from splitcli.storage.locations import Location

_READ_BYTES = 1 << 19


def room_beside(taken: int) -> int:
    """Return the bytes of the budget that are left after `taken`. It may be negative."""
    return LIMITS.memory_budget - taken


def room_for(chunks: Sequence[Chunk]) -> int:
    """Return the bytes of the budget that are left while any one of the chunks is read."""
    return room_beside(max((chunk.reader_bytes for chunk in chunks), default=0))


class Budget:
    """`size` bytes of memory that threads share."""

    def __init__(self, size: int) -> None:
        self._free = size
        self._lock = Lock()

    def reserve(self, size: int) -> bool:
        """Take `size` bytes from the budget if they are free, and return whether they were."""
        with self._lock:
            if size > self._free:
                return False
            self._free -= size
            return True


class Room(Budget):
    """A budget, and a folder for what does not fit in it."""

    def __init__(self, size: int, scratch: Location) -> None:
        super().__init__(size)
        self._scratch = scratch

    def new_file(self) -> Location:
        return scratch_file(self._scratch)

    def keep(self, pages: Sequence[pa.Buffer]) -> Iterator[pa.Buffer]:
        """Store bytes in memory or on disk. Reading the returned iterator frees their place."""
        size = sum(map(len, pages))
        if self.reserve(size):
            return self._from_memory(pages, size)
        file = self.new_file()
        with file.open("wb") as stream:
            stream.writelines(pages)
        return _from_disk(file)

    def _from_memory(self, pages: Sequence[pa.Buffer], size: int) -> Iterator[pa.Buffer]:
        yield from pages
        with self._lock:
            self._free += size


def scratch_file(scratch: Location) -> Location:
    """Return an unused name in the scratch folder, which is made if need be."""
    scratch.make_folder()
    return scratch / os.urandom(8).hex()


def _from_disk(file: Location) -> Iterator[pa.Buffer]:
    with file.open() as stream:
        while page := stream.read(_READ_BYTES):
            yield pa.py_buffer(page)
    file.remove()
