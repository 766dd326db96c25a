"""Rows that are Arrow arrays already, from Parquet or in memory, and helpers for their types."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from splitcli.arrays.interop import list_items, take
from splitcli.arrays.types import RowIds
from splitcli.formats.base import Batch, Chunk, Source, distinct_names

_CHUNK_ROWS = 1 << 18
_CHUNK_BYTES = 64 << 20


class ArrowBatch(Batch):
    def __init__(self, source: Source, batch: pa.RecordBatch) -> None:
        self.source = source
        self.batch = batch
        self.rows = batch.num_rows

    def stored(self, names: Sequence[str]) -> list[pa.Array]:
        return [self.batch.column(name) for name in names]


def map_children(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """Return a struct, list or map with each child's type changed, in order. Other types stay."""

    def child(at: int) -> pa.Field:
        return kind.field(at).with_type(change(kind.field(at).type))

    if pa.types.is_struct(kind):
        return pa.struct(map(child, range(kind.num_fields)))
    if pa.types.is_list(kind):
        return pa.list_(child(0))
    if pa.types.is_large_list(kind):
        return pa.large_list(child(0))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(child(0), kind.list_size)
    if pa.types.is_map(kind):
        return pa.map_(*child(0).type, keys_sorted=kind.keys_sorted)
    return kind


def _without_views(kind: pa.DataType) -> pa.DataType:
    if kind.num_fields:
        return map_children(kind, _without_views)
    return {"string_view": pa.large_string(), "binary_view": pa.large_binary()}.get(str(kind), kind)


def with_wide_codes(kind: pa.DataType) -> pa.DataType:
    """Return a dictionary type with codes of at least 32 bits. Other types stay."""
    is_narrow = pa.types.is_dictionary(kind) and kind.bit_width < 32
    return pa.dictionary(pa.int32(), kind.value_type, kind.ordered) if is_narrow else kind


def takeable_type(kind: pa.DataType) -> pa.DataType:
    """Return the type without views, which few kernels know, or codes that could overflow."""
    return with_wide_codes(_without_views(kind))


def takeable(rows: pa.RecordBatch | pa.Table) -> Any:
    """Cast each column to its `takeable_type`."""
    schema = pa.schema(field.with_type(takeable_type(field.type)) for field in rows.schema)
    return rows if schema == rows.schema else rows.cast(schema)


def selected(batches: Iterable[pa.RecordBatch], rows: RowIds | None) -> Iterator[pa.RecordBatch]:
    """Yield the rows at these ascending positions among the batches, or all rows for None."""
    if rows is None:
        yield from batches
        return
    done = 0
    for batch in batches:
        first, last = np.searchsorted(rows, [done, done + batch.num_rows])
        if first < last:
            yield take(batch, rows[first:last] - done)
        if last == len(rows):
            return
        done += batch.num_rows


def leaves(array: pa.Array) -> Iterator[pa.Array]:
    """Yield the values of each column that Parquet stores for an array, in its order."""
    if isinstance(array.type, pa.BaseExtensionType):
        yield from leaves(array.storage)
    elif pa.types.is_struct(array.type):
        for child in array.flatten():
            yield from leaves(child)
    elif pa.types.is_nested(array.type):
        yield from leaves(list_items(array)[0])
    else:
        yield array


def leaf_count(kind: pa.DataType) -> int:
    """Return how many columns Parquet stores for a type."""
    count = 0
    pending = [kind]  # JSON may nest more deeply than Python recurses
    while pending:
        kind = pending.pop()
        if isinstance(kind, pa.BaseExtensionType):
            pending.append(kind.storage_type)
        elif kind.num_fields:
            pending += [kind.field(at).type for at in range(kind.num_fields)]
        else:
            count += 1
    return count


class Memory(Source):
    """An Arrow table. It can be scanned, but its parts are taken by position, not written."""

    format = "memory"

    def __init__(self, table: pa.Table, name: str) -> None:
        self.name = name
        self.names = distinct_names(table.column_names)
        self.table = takeable(table.rename_columns(self.names))
        self.types = dict(zip(self.names, table.schema.types, strict=True))

    def chunks(self) -> list[Chunk]:
        rows = len(self.table)
        step = max(1, min(_CHUNK_ROWS, rows * _CHUNK_BYTES // (self.table.nbytes + 1)))
        return [MemoryChunk(self, first, step) for first in range(0, rows, step)]


class MemoryChunk(Chunk):
    source: Memory

    def __init__(self, source: Memory, first_row: int, rows: int) -> None:
        self.source = source
        self.first_row = first_row
        self.table = source.table.slice(first_row, rows)
        self.rows = len(self.table)
        self.size = self.table.nbytes

    def batches(self, names: Sequence[str], rows: RowIds | None = None) -> Iterator[Batch]:
        own = [name for name in dict.fromkeys(names) if name in self.source.positions]
        table = self.table.select(own or self.source.names[:1]).combine_chunks()
        return (ArrowBatch(self.source, batch) for batch in selected(table.to_batches(), rows))

    def position(self, row: int) -> str:
        return f"position {self.first_row + row}"
