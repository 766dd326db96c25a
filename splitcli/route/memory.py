"""How much of a table may wait in memory while it is reordered. The rest waits on disk."""

import os
from collections.abc import Iterator, Sequence
from threading import Lock

from splitcli.formats.base import Piece
from splitcli.storage.places import Place

MEMORY_BUDGET = 640 << 20
_READ_BYTES = 1 << 19


def room_beside(taken: int) -> int:
    return MEMORY_BUDGET - taken


def room_for(pieces: Sequence[Piece]) -> int:
    return room_beside(max((piece.reader_bytes for piece in pieces), default=0))


def headroom(pieces: Sequence[Piece]) -> int:
    """How many times the rows fit in memory."""
    return max(0, room_for(pieces)) // max(1, sum(piece.size for piece in pieces))


class Room:
    """Memory that threads share, and a folder for what finds no place in it."""

    def __init__(self, size: int, scratch: Place) -> None:
        self._left, self._lock, self._scratch = size, Lock(), scratch

    def take(self, size: int) -> bool:
        with self._lock:
            fits = size <= self._left
            self._left -= size * fits
        return fits

    def new_file(self) -> Place:
        self._scratch.make_folder()
        return self._scratch / os.urandom(8).hex()

    def keep(self, pages: Sequence[bytes]) -> Iterator[bytes]:
        """The bytes, to be read once. That frees their place."""
        if self.take(size := sum(map(len, pages))):
            return self._from_memory(pages, size)
        with (file := self.new_file()).open("wb") as stream:
            stream.writelines(pages)
        return _from_disk(file)

    def _from_memory(self, pages: Sequence[bytes], size: int) -> Iterator[bytes]:
        yield from pages
        with self._lock:
            self._left += size


def _from_disk(file: Place) -> Iterator[bytes]:
    with file.open() as stream:
        while page := stream.read(_READ_BYTES):
            yield page
    file.remove()
