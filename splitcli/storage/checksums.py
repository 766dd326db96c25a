"""Checksums of files, as `xxhsum -H2` gives them."""

import io
from typing import IO, Any, NamedTuple

import xxhash
from msgspec import Struct

from splitcli.storage.locations import Location

_BLOCK = 1 << 19  # stays in the cache between the read and the hash
_REMOTE_BLOCK = 1 << 24


class Digest(NamedTuple):
    """A file's size and checksum."""

    bytes: int
    checksum: str


class HashingWriter(io.RawIOBase):
    """A stream that sums what is read from it or written to it."""

    def __init__(self, stream: IO[bytes] | None) -> None:
        self.stream = stream
        self.size = 0
        self._state = xxhash.xxh3_128()

    def _count(self, data: Any) -> int:
        self._state.update(data)
        self.size += len(data)
        return len(data)

    def read(self, size: int = -1) -> bytes:
        assert self.stream
        self._count(data := self.stream.read(size))
        return data

    def write(self, data: Any) -> int:
        if self.stream:
            self.stream.write(data)
        return self._count(data)

    def tell(self) -> int:
        return self.size

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def digest(self) -> Digest:
        return Digest(self.size, f"xxh3-128:{self._state.hexdigest()}")


def digest_of(file: Location, copy_to: IO[bytes] | None = None) -> Digest:
    """Read a file for its digest, and on the way copy it if asked."""
    hashing = HashingWriter(copy_to)
    with file.open() as stream:
        while block := stream.read(_REMOTE_BLOCK if file.remote else _BLOCK):
            hashing.write(block)
    return hashing.digest()


class FileEntry(Struct, frozen=True, omit_defaults=True):
    """A file as a manifest lists it."""

    path: str
    bytes: int
    checksum: str
    columns: dict[str, str] = {}  # those that an input's Hive folders give


def differs(file: Location, entry: FileEntry) -> bool:
    """Whether the file is not the one that a manifest's entry describes."""
    return file.stamp().size != entry.bytes or digest_of(file).checksum != entry.checksum
