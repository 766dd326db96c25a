"""How a format writes rows: a payload at a time or, if it is columnar, a block of columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from splitcli.arrays.types import Array
from splitcli.executors import Threads
from splitcli.formats.base import READERS_BYTES, Batch, Piece
from splitcli.storage.checksums import Tap

LIGHT_BLOCK_BYTES = 48 << 20
Columns = Mapping[str, pa.Array]
# New values for some columns of a batch, given its first row's number within the piece.
Edit = Callable[[Batch, int], Columns]


class Encoded(NamedTuple):
    """Some rows of a block, as a file will hold them."""

    pages: Iterable[bytes]
    notes: Any  # for the writer


Encode = Callable[[Array], Encoded]  # from positions


class Block(ABC):
    """Some columns that can be read and encoded on their own."""

    size: int  # once decoded
    peak: int  # the most memory that reading it takes

    @property
    def is_light(self) -> bool:
        """Whether it is work for one thread."""
        return self.size <= LIGHT_BLOCK_BYTES

    @property
    def most_readers(self) -> int:
        """With its reader, a light block takes about three times its size."""
        return max(1, READERS_BYTES // (3 * self.size + 1))

    @abstractmethod
    def read(self, threads: Threads, first_rows: Array) -> Encode:
        """Gives a way to encode any of its rows, as suits the first."""


class Writer(Protocol):
    def write(self, prepared: Any, /) -> object: ...

    def close(self) -> None: ...


class Output(ABC):
    """Turns pieces into payloads that can be reordered, and payloads into a file."""

    suffix: str
    is_columnar = False
    writer_bytes = 0  # the memory that writing takes

    @abstractmethod
    def payloads(self, piece: Piece, edit: Edit | None) -> Iterator[pa.RecordBatch]: ...

    @abstractmethod
    def writer(self, stream: Tap) -> Writer: ...

    def blocks(self, pieces: Sequence[Piece], is_reordered: bool) -> Sequence[Block]:
        """The unedited table cut by columns, if that pays. A writer takes an `Encoded` of each."""
        return ()

    def prepare(self, payload: pa.RecordBatch) -> Any:
        """The share of writing that can run beside other writes to the same file."""
        return payload
