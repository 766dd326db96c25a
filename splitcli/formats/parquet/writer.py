"""Writing Parquet with several threads.

Arrow encodes a file on one thread. So each row group, or each block of its columns, is encoded
in memory as a file of its own, and `footer` joins their pages into one file.
"""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
lazy import pyarrow.parquet as pq

from splitcli.arrays.chunked_take import ChunkedTake, as_views, is_text
from splitcli.arrays.hashing import hash_values
from splitcli.arrays.interop import present, to_arrow, to_numpy
from splitcli.arrays.sorting import run_starts
from splitcli.arrays.types import Array, RowIds
from splitcli.errors import InputError
from splitcli.executors import Threads, in_background
from splitcli.formats.arrow import leaf_count, leaves
from splitcli.formats.base import Chunk
from splitcli.formats.parquet.footer import MAGIC, Annotations, Footer, annotate, split_file
from splitcli.formats.parquet.metadata import range_index
from splitcli.formats.parquet.reader import ParquetChunk, compact
from splitcli.formats.writing import Block, Decoded, Edit, Encode, Encoded, Output, Writer
from splitcli.limits import LIMITS
from splitcli.storage.checksums import HashingWriter

_USUAL_BLOCK_BYTES = 16 << 20
_LEAST_STREAMED_CHUNKS = 4
_PAGE_ROWS = 1 << 16
_PAGE_BYTES = 1 << 19
_SAMPLE_ROWS = 1 << 13
_MOST_DICTIONARY_VALUES = 1 << 17  # Arrow gives up on a dictionary at 1 MiB
_FIXED_ARGUMENTS = {
    "data_page_version": "1.0",
    "use_compliant_nested_type": False,
    "write_page_index": False,  # it would hold offsets that `footer` does not move
}


@dataclass(frozen=True)
class WriterOptions:
    """How a part's columns and footer are stored."""

    arguments: Mapping[str, Any] = field(default_factory=dict)  # for `pq.ParquetWriter`
    casts: Mapping[str, pa.DataType] = field(default_factory=dict)  # by column, just before writing
    metadata: Mapping[bytes, bytes] = field(default_factory=dict)
    annotations: Annotations = field(default_factory=dict)

    def cast_schema(self, schema: pa.Schema) -> pa.Schema:
        if not self.casts:
            return schema
        return pa.schema(one.with_type(self.casts.get(one.name, one.type)) for one in schema)

    def empty_file(self, schema: pa.Schema) -> pa.Buffer:
        """Return a file with this schema and the metadata, and no rows."""
        file = pa.BufferOutputStream()
        arguments = {**_FIXED_ARGUMENTS, **self.arguments}
        with pq.ParquetWriter(file, self.cast_schema(schema), **arguments) as writer:
            writer.add_key_value_metadata(self.metadata)
        return file.getvalue()

    def leaf_columns(self, schema: pa.Schema) -> list[pq.ColumnSchema]:
        """Return the columns that Parquet would store for an Arrow schema."""
        return list(pq.read_metadata(self.empty_file(schema)).schema)


class ParquetOutput(Output):
    """Parquet parts whose rows travel as record batches of `schema`.

    In a conversion, the edit gives every column. `index_column` names a last column that is
    filled from the input's pandas range index.
    """

    suffix = ".parquet"
    is_columnar = True

    def __init__(
        self,
        schema: pa.Schema,
        options: WriterOptions,
        is_conversion: bool = False,
        index_column: str | None = None,
    ) -> None:
        self.schema = schema
        self.options = options
        self.is_conversion = is_conversion
        self.index_column = index_column
        # Two row groups that are filling, and two that are being encoded, with their pages.
        self.writer_bytes = 7 * _group_bytes(len(schema))

    def payloads(self, chunk: Chunk, edit: Edit | None) -> Iterator[pa.RecordBatch]:
        names = [] if self.is_conversion else chunk.source.names
        done = 0
        for batch in chunk.batches(chunk.source.columns):
            columns = dict(zip(names, batch.stored(names), strict=True))
            if edit:
                columns.update(edit(batch, done))
            if self.index_column and isinstance(chunk, ParquetChunk):
                values = np.arange(batch.rows) + chunk.first_row + done
                if index := range_index(chunk.source):
                    values = index.start + index.step * values
                columns[self.index_column] = to_arrow(values)
            done += batch.rows
            yield _record_batch(chunk, list(columns.values()), self.schema)

    def blocks(self, chunks: Sequence[Chunk], is_reordered: bool) -> Sequence[Block]:
        is_narrow = len(self.schema) < LIMITS.least_wide_columns
        streams_well = not is_reordered and is_narrow and len(chunks) >= _LEAST_STREAMED_CHUNKS
        if streams_well or self.is_conversion or self.index_column:
            return ()
        own = [chunk for chunk in chunks if isinstance(chunk, ParquetChunk)]
        sources = dict.fromkeys(chunk.source for chunk in own)
        opening = len(sources) * _opening_bytes(len(self.schema))
        usual = min(sum(chunk.size for chunk in own) // 8, _USUAL_BLOCK_BYTES)
        limit = min(max(LIMITS.least_block_bytes, usual, 10 * opening), LIMITS.light_block_bytes)
        if 2 * opening > limit:  # opening so many files for each block costs more than it saves
            return ()
        sizes = np.sum([source.column_sizes() for source in sources], axis=0).tolist()
        blocks = []
        start = size = 0
        for at, column_size in enumerate(sizes):
            if size + column_size > limit and at > start:
                blocks.append(ParquetBlock(self, own, range(start, at), size))
                start = at
                size = 0
            size += column_size
        return [*blocks, ParquetBlock(self, own, range(start, len(sizes)), size)]

    @cached_property
    def _empty_file(self) -> bytes:
        return annotate(bytes(self.options.empty_file(self.schema)), self.options.annotations)

    def writer(self, stream: HashingWriter) -> Writer:
        footer = Footer(self._empty_file, sum(map(leaf_count, self.schema.types)))
        return ParquetWriter(stream, self.options, footer)


def _group_bytes(columns: int) -> int:
    """Return a row group's size. Small groups save memory, but short columns compress badly."""
    return min(max(12, columns // 8), 40) << 20


def _opening_bytes(columns: int) -> int:
    """Return how many bytes can be copied in the time that it takes to open a file."""
    return 600 * (columns + 100)


def _record_batch(chunk: Chunk, columns: list[pa.Array], schema: pa.Schema) -> pa.RecordBatch:
    try:
        return pa.RecordBatch.from_arrays(columns, schema=schema)
    except pa.ArrowInvalid as error:
        message = f"{chunk.source.name} holds a value that can't be carried: {error}"
        raise InputError(message) from error


class ParquetBlock(Block):
    """The neighbouring `columns` of a Parquet table, from its first row to its last."""

    def __init__(
        self, output: ParquetOutput, chunks: Sequence[ParquetChunk], columns: range, size: int
    ) -> None:
        self.options = output.options
        self.chunks = chunks
        self.names = [chunks[0].source.names[at] for at in columns]
        self.schema = pa.schema([output.schema.field(at) for at in columns])
        self.is_text = all(map(is_text, self.schema.types))
        self.size = size
        self.peak = size if self.is_text else 3 * size  # as decoded, with slack, and joined

    def _decode(self, chunk: ParquetChunk) -> list[list[pa.Array]]:
        """Return the columns of each batch of a chunk."""
        batches: Iterator[pa.RecordBatch]
        if cached := chunk.cached_batches(self.names):
            batches = iter(cached)
        elif self.is_light:
            batches = chunk.decode(self.names, chunk.rows)
        elif self.is_text:
            batches = map(compact, chunk.decode(self.names))
        else:
            batches = chunk.decode(self.names)
        return [as_views(_record_batch(chunk, batch.columns, self.schema)) for batch in batches]

    def _decode_all(self, threads: Threads) -> ChunkedTake:
        chunks = self.chunks
        is_cached = all(chunk.cached_batches(self.names) for chunk in chunks)
        if self.is_light and chunks[0].source.layout.joins_groups and not is_cached:
            by_file = groupby(chunks, lambda chunk: chunk.source)
            chunks = [ParquetChunk.concatenate(list(own)) for _, own in by_file]
        batches = [batch for own in threads.map(self._decode, chunks) for batch in own]
        return ChunkedTake(self.schema, batches)

    def read(self, threads: Threads) -> Decoded:
        return partial(self._encoder, self._decode_all(threads))

    def _encoder(self, decoded: ChunkedTake, first_rows: RowIds) -> Encode:
        def take_rows(rows: RowIds) -> pa.Table:
            return pa.Table.from_batches([decoded.take(rows)])

        sample = take_rows(first_rows[: _sample_rows(len(first_rows))])
        encoder = _Encoder(self.options, sample, len(first_rows))
        return lambda rows: encoder.encode(take_rows(rows))


class ParquetWriter:
    """One Parquet file, whose row groups are encoded in the background and written in order."""

    def __init__(self, stream: HashingWriter, options: WriterOptions, footer: Footer) -> None:
        self.stream = stream
        self.options = options
        self.footer = footer
        self._pending: list[pa.RecordBatch] = []
        self._pending_rows = self._pending_bytes = 0
        self._encoder: _Encoder | None = None
        self._last_write: Future[None] | None = None
        stream.write(MAGIC)

    def write(self, prepared: pa.RecordBatch | Encoded) -> None:
        """Take rows, or each row group's blocks of columns in turn. A file gets only one kind."""
        if not isinstance(prepared, pa.RecordBatch):
            self._append(prepared)
            return
        self._pending.append(prepared)
        self._pending_rows += prepared.num_rows
        self._pending_bytes += prepared.nbytes
        is_full = self._pending_bytes >= _group_bytes(prepared.num_columns)
        if is_full or self._pending_rows >= LIMITS.group_rows:
            previous = self._last_write
            if previous and previous.done():
                previous.result()  # a full disk stops the work now, not at the end
            self._last_write = in_background(partial(self._write, self._next_group(), previous))

    def close(self) -> None:
        if self._pending:
            self._write(self._next_group(), self._last_write)
        elif self._last_write:
            self._last_write.result()
        self.stream.write(self.footer.to_bytes())

    def _next_group(self) -> pa.Table:
        group = pa.Table.from_batches(self._pending)
        self._pending = []
        self._pending_rows = self._pending_bytes = 0
        if self._encoder is None:
            self._encoder = _Encoder(self.options, group[: _sample_rows(len(group))], len(group))
        return group

    def _write(self, group: pa.Table, previous: Future[None] | None) -> None:
        assert self._encoder
        encoded = self._encoder.encode(group)
        if previous:
            previous.result()
        self._append(encoded)

    def _append(self, block: Encoded) -> None:
        for page in block.pages:
            self.stream.write(page)
        self.footer.add(block.metadata)


class _Encoder:
    """Encodes row groups of about `group_rows` rows. A `sample` shows where dictionaries pay."""

    def __init__(self, options: WriterOptions, sample: pa.Table, group_rows: int) -> None:
        paths = sample.column_names
        kinds = sample.schema.types
        if any(kind.num_fields or isinstance(kind, pa.BaseExtensionType) for kind in kinds):
            paths = [column.path for column in options.leaf_columns(sample.schema)]
        columns = [
            column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
            for column in sample.columns
        ]
        samples = [leaf for column in columns for leaf in leaves(column)]
        use_dictionary = [
            path
            for path, values in zip(paths, samples, strict=False)
            if _suits_dictionary(values, scale=group_rows / len(sample))
        ]
        self.options = options
        self.arguments = {
            **_FIXED_ARGUMENTS,
            **options.arguments,
            "use_dictionary": use_dictionary,
            "store_schema": False,
            "max_rows_per_page": _PAGE_ROWS,
        }

    def encode(self, rows: pa.Table) -> Encoded:
        """Return the pages of one row group that holds `rows`."""
        if self.options.casts:
            rows = rows.cast(self.options.cast_schema(rows.schema))
        # One dictionary for the row group, or Arrow gives up on it and writes every value out.
        rows = rows.unify_dictionaries()
        # Arrow ends a page only between batches, and its small default batches cost time.
        heaviest = max(column.get_total_buffer_size() for column in rows.columns)
        batch_rows = max(1, min(len(rows) * _PAGE_BYTES // (heaviest + 1), _PAGE_ROWS))
        arguments = {**self.arguments, "write_batch_size": batch_rows}
        file = pa.BufferOutputStream()
        with pq.ParquetWriter(file, rows.schema, **arguments) as writer:
            writer.write_table(rows, row_group_size=len(rows))
        pages, metadata = split_file(file.getvalue())
        # The pages may have to wait, and the stream took up to twice the memory that they need.
        exact = pa.allocate_buffer(len(pages))
        pa.FixedSizeBufferWriter(exact).write(pages)
        return Encoded([exact], metadata)


def _sample_rows(group_rows: int) -> int:
    return min(max(group_rows // 8, 1024), _SAMPLE_ROWS)


def _suits_dictionary(sample: pa.Array, scale: float) -> bool:
    """Return whether a dictionary pays for `scale` times as many values as the sample has.

    Letting Arrow try one on every column doubles the time to write.
    """
    if pa.types.is_dictionary(sample.type):
        return True
    count = scale * (len(sample) - sample.null_count)
    sample = sample[: 8 * _SAMPLE_ROWS]  # of a list, these are its items
    is_number = pa.types.is_primitive(sample.type) and count > 0
    keys = to_numpy(sample) if is_number else hash_values(sample)[0]
    if sample.null_count:
        keys = keys.compress(present(sample))
    return _estimate_distinct(keys) <= min(count / 2, _MOST_DICTIONARY_VALUES)


def _estimate_distinct(sample: Array) -> float:
    """Return the Chao1 estimate of the distinct values in the population of a 1-D sample."""
    counts = np.diff(np.flatnonzero(run_starts(np.sort(sample))), append=len(sample))
    once = int(np.count_nonzero(counts == 1))
    twice = int(np.count_nonzero(counts == 2))
    return len(counts) + once * (once - 1) / (2 * twice + 2)
