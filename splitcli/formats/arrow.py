"""Rows that are Arrow arrays already: batches of Parquet, and tables in memory."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from splitcli.arrays.bridge import Array, take
from splitcli.arrays.hashing import list_items
from splitcli.formats.base import Batch, Piece, Source, distinct_names

_PIECE_ROWS = 1 << 18


class ArrowBatch(Batch):
    def __init__(self, source: Source, batch: pa.RecordBatch) -> None:
        self.source, self.batch, self.rows = source, batch, batch.num_rows

    def stored(self, names: Sequence[str]) -> list[pa.Array]:
        return [takeable(self.batch.column(name)) for name in names]


def takeable(array: pa.Array) -> pa.Array:
    """Most of Arrow's kernels don't know the view types."""
    if pa.types.is_string_view(array.type):
        return array.cast(pa.string())
    return array.cast(pa.binary()) if pa.types.is_binary_view(array.type) else array


def selected(batches: Iterable[pa.RecordBatch], rows: Array | None) -> Iterator[pa.RecordBatch]:
    done = 0
    for batch in batches:
        if rows is None:
            yield batch
            continue
        first, last = np.searchsorted(rows, [done, done + batch.num_rows])
        if first < last:
            yield take(batch, rows[first:last] - done)
        if last == len(rows):
            return
        done += batch.num_rows


def leaves(array: pa.Array) -> Iterator[pa.Array]:
    """The values of each column that Parquet stores for an array, in its order."""
    if isinstance(array.type, pa.BaseExtensionType):
        yield from leaves(array.storage)
    elif pa.types.is_struct(array.type):
        for child in array.flatten():
            yield from leaves(child)
    elif pa.types.is_nested(array.type):
        yield from leaves(list_items(array)[0])
    else:
        yield array


class Memory(Source):
    """An Arrow table. It can be scanned, but its parts are taken by position, not written."""

    format = "memory"

    def __init__(self, table: pa.Table, name: str) -> None:
        self.name, self.names = name, distinct_names(table.column_names)
        self.table = table.rename_columns(self.names)
        self.types = dict(zip(self.names, table.schema.types, strict=True))

    def pieces(self) -> list[Piece]:
        return [MemoryPiece(self, first) for first in range(0, len(self.table), _PIECE_ROWS)]


class MemoryPiece(Piece):
    source: Memory

    def __init__(self, source: Memory, first_row: int) -> None:
        self.source, self.first_row = source, first_row
        self.table = source.table.slice(first_row, _PIECE_ROWS)
        self.rows, self.size = len(self.table), self.table.nbytes

    def batches(self, names: Sequence[str], rows: Array | None = None) -> Iterator[Batch]:
        own = [name for name in dict.fromkeys(names) if name in self.source.positions]
        batches = selected(
            self.table.select(own or self.source.names[:1]).combine_chunks().to_batches(), rows
        )
        return (ArrowBatch(self.source, batch) for batch in batches)

    def position(self, row: int) -> str:
        return f"position {self.first_row + row}"
