"""What a format provides for writing.

Rows travel as payloads: record batches in whatever form the format writes fastest, such as one
column of whole lines for CSV. A columnar format can also be copied a block of columns at a time.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from splitcli.arrays.types import RowIds
from splitcli.executors import Threads
from splitcli.formats.base import Batch, Chunk
from splitcli.limits import LIMITS
from splitcli.storage.checksums import HashingWriter

Columns = Mapping[str, pa.Array]
# Gives new values for some columns of a batch, from it and its first row's number in its chunk.
Edit = Callable[[Batch, int], Columns]


class Encoded(NamedTuple):
    """Some rows of a block, as a file will hold them."""

    pages: Iterable[pa.Buffer]
    metadata: Any  # what the format's writer needs to know of the pages


Encode = Callable[[RowIds], Encoded]
# A block in memory. Given the first rows to write, it returns an encoder that is tuned to them.
Decoded = Callable[[RowIds], Encode]


class Block(ABC):
    """Some whole columns that can be read and encoded on their own."""

    size: int  # in bytes, decoded
    peak: int  # the most memory that reading it takes

    @property
    def is_light(self) -> bool:
        """Whether it is work for one thread."""
        return self.size <= LIMITS.light_block_bytes

    @property
    def most_readers(self) -> int:
        """How many may be read at once. With its reader, a block takes three times its size."""
        return max(1, LIMITS.readers_bytes // (3 * self.size + 1))

    @abstractmethod
    def read(self, threads: Threads) -> Decoded:
        """Decode the block."""


class Writer(Protocol):
    """One open file. It takes what `Output.prepare` returns, or `Encoded` blocks."""

    def write(self, prepared: Any, /) -> object: ...

    def close(self) -> None: ...


class Output(ABC):
    """Turns chunks into payloads that can be reordered, and payloads into a file."""

    suffix: str
    is_columnar = False
    writer_bytes = 0  # the memory that writing takes

    @abstractmethod
    def payloads(self, chunk: Chunk, edit: Edit | None) -> Iterator[pa.RecordBatch]:
        """Yield the chunk's rows, with the columns that `edit` gives replaced or added."""

    @abstractmethod
    def writer(self, stream: HashingWriter) -> Writer:
        """Begin a file on `stream`."""

    def blocks(self, chunks: Sequence[Chunk], is_reordered: bool) -> Sequence[Block]:
        """Return the unedited table cut by columns, or no blocks if that does not pay."""
        return ()

    def prepare(self, payload: pa.RecordBatch) -> Any:
        """Do the share of writing that can run beside other writes to the same file."""
        return payload
