"""Reading a Parquet file: its footer when it is opened, then a few row groups at a time."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, pairwise, starmap
from typing import NamedTuple

import numpy as np
import pyarrow as pa
lazy import pyarrow.parquet as pq

from splitcli.arrays.interop import encode, present, to_numpy
from splitcli.arrays.types import Array, RowIds
from splitcli.errors import InputError
from splitcli.executors import thread_count
from splitcli.formats.arrow import ArrowBatch, leaf_count, leaves, selected, takeable, takeable_type
from splitcli.formats.base import Batch, Chunk, Source, distinct_names
from splitcli.formats.file_source import FileSource, limit_columns
from splitcli.formats.files import File
from splitcli.formats.table import MOST_ROWS
from splitcli.limits import LIMITS
from splitcli.recipe import Dialect

CACHE_BYTES = 640 << 20
_LEAST_CACHED_ROW_BYTES = 256
_MOST_BATCH_ROWS = 1 << 18
_SAMPLED_BATCH_ROWS = 1 << 14
_SAMPLE_ROWS = 1 << 12
_HEAD_BYTES = 2 << 20
_BATCH_BYTES = 48 << 20  # a batch, and what a scan makes of it
_MILLISECONDS_IN_RANGE = {"ns": 2**63 // 10**6 - 1, "us": 2**63 // 10**3 - 1}


class RowGroup(NamedTuple):
    rows: int
    size: int  # in bytes, uncompressed


class SchemaLayout:
    """What follows from an Arrow schema. Shards with equal schemas share one."""

    def __init__(self, schema: pa.Schema) -> None:
        kinds = schema.types
        self.written_names = schema.names
        self.names = distinct_names(self.written_names)
        self.types = dict(zip(self.names, kinds, strict=True))
        self.is_takeable = kinds == list(map(takeable_type, kinds))
        # Arrow can't join nested dictionaries from several row groups.
        self.joins_groups = not any(kind.num_fields and "dictionary" in str(kind) for kind in kinds)
        # The positions of each column's leaves in the file. A nested column has several.
        ends = list(accumulate(map(leaf_count, kinds), initial=0))
        self.leaf_positions = dict(zip(self.names, starmap(range, pairwise(ends)), strict=True))


@dataclass
class _Totals:
    """Sums over the files of a table that have been opened so far."""

    rows: int = 0
    column_chunks: int = 0
    size: int = 0  # in bytes, decoded


class ParquetSource(FileSource):
    """An opened Parquet file. `like` is its table's first file, whose findings it reuses."""

    layout: SchemaLayout
    _footer: pq.FileMetaData | None = None
    int96_unit = "ns"
    dictionary_columns: Sequence[str] = ()  # text of few values, which is cheaper to move as codes
    widths: Sequence[int] = ()  # each column's decoded bytes per row

    def __init__(self, file: File, reading: Dialect, like: Source | None) -> None:
        super().__init__(file, reading, like)
        first = like if isinstance(like, ParquetSource) else None
        self._totals: _Totals = first._totals if first else _Totals()
        with self.reader() as reader:
            self._footer = footer = reader.metadata
            self.schema = reader.schema_arrow
        self._set_layout(first)
        groups = map(footer.row_group, range(footer.num_row_groups))
        self.groups = [RowGroup(group.num_rows, group.total_byte_size) for group in groups]
        self.rows: int = footer.num_rows
        self.leaf_count: int = footer.num_columns
        self._limit_rows(is_first=first is None)
        # Some writers keep their entries only in the Arrow schema.
        self.metadata: dict[bytes, bytes] = (self.schema.metadata or {}) | (footer.metadata or {})
        if first and first.metadata == self.metadata:
            self.metadata = first.metadata  # one copy serves a thousand shards
        stored = pq.ParquetSchema(footer)  # `footer.schema` makes a cycle, which keeps it in memory
        self.geometry_types = _geometry_types(stored)
        self.int96 = [at for at in range(len(stored)) if stored.column(at).physical_type == "INT96"]
        if self.int96:
            self.int96_unit = self._exact_int96_unit()
            with self.reader() as reader:
                self.schema = reader.schema_arrow
        if not self.widths and (chunks := self.chunks()):
            self._measure_columns(chunks[0])
        self._totals.size += sum(self._decoded_sizes())
        if first:
            self._totals.column_chunks += self.leaf_count * (1 + len(self.groups))
            if self._totals.column_chunks > LIMITS.most_kept_column_chunks:
                self._footer = None

    def _set_layout(self, first: ParquetSource | None) -> None:
        if first and first.schema == self.schema:
            self.layout = first.layout
            self.positions = first.positions
            self.dictionary_columns = first.dictionary_columns
            self.widths = first.widths
            if self.schema.equals(first.schema, check_metadata=True):
                self.schema = first.schema
        else:
            limit_columns(self.file, len(self.schema))
            self.layout = SchemaLayout(self.schema)
        self.names = self.layout.names
        self.written_names = self.layout.written_names
        self.types = self.layout.types

    def _limit_rows(self, is_first: bool) -> None:
        """Refuse too many rows from the footer alone, before any memory is taken for them."""
        counts = [group.rows for group in self.groups]
        if min(counts, default=0) < 0:
            raise InputError(f"{self.name} is damaged: its footer gives a negative number of rows.")
        self._totals.rows += max(self.rows, sum(counts))
        if self._totals.rows > MOST_ROWS:
            subject = f"{self.name} has" if is_first else f"With {self.name}, the table has"
            raise InputError(f"{subject} {self._totals.rows:,} rows; the limit is {MOST_ROWS:,}.")

    def _int96_times(self, unit: str) -> Iterator[Array]:
        """Yield all INT96 times that aren't null, as int64 arrays in this unit."""
        with self.reader(unit) as reader:
            for batch in reader.iter_batches(_MOST_BATCH_ROWS, range(len(self.groups)), self.int96):
                for column in batch.columns:
                    yield from (to_numpy(leaf)[present(leaf)] for leaf in leaves(column))

    def _exact_int96_unit(self) -> str:
        """Return the unit in which every one of Spark's INT96 times can be read unchanged.

        pyarrow silently wraps a time that overflows its unit, and truncates a finer one.
        """
        extremes = [np.abs(times).max(initial=0) for times in self._int96_times("ms")]
        farthest = max(extremes, default=0)
        if farthest <= _MILLISECONDS_IN_RANGE["ns"]:
            return "ns"
        pairs = zip(self._int96_times("us"), self._int96_times("ns"), strict=True)
        is_whole = ((micro * 1000 == nano).all() for micro, nano in pairs)
        if farthest <= _MILLISECONDS_IN_RANGE["us"] and all(is_whole):
            return "us"
        raise InputError(
            f"{self.name} has an INT96 time that can't be carried exactly: it fits neither "
            "nanoseconds nor microseconds. Write the file again with INT64 timestamps."
        )

    def _measure_columns(self, chunk: ParquetChunk) -> None:
        """Set `dictionary_columns` and `widths` from the first rows."""
        varied = [name for name, kind in self.types.items() if not pa.types.is_primitive(kind)]
        head = chunk.head(_SAMPLE_ROWS)
        has_long_groups = chunk.rows >= LIMITS.least_coded_rows * len(chunk.groups)
        may_encode = has_long_groups and self.names == self.schema.names
        encoded, widths = [], {}
        for name, values in zip(varied, head.stored(varied), strict=True):
            is_text = self.types[name] in (pa.string(), pa.large_string()) and "." not in name
            if may_encode and is_text and _has_few_values(values):
                encoded.append(name)
                widths[name] = 4
            else:
                widths[name] = values.nbytes // head.rows + 1
        self.dictionary_columns = encoded
        self.widths = [
            widths.get(name) or (kind.bit_width + 7) // 8 for name, kind in self.types.items()
        ]

    @property
    def footer(self) -> pq.FileMetaData:
        if self._footer is not None:
            return self._footer
        with self.reader(is_head=True) as reader:
            return reader.metadata

    @property
    def may_cache(self) -> bool:
        """Whether the whole table fits in the cache."""
        return self._totals.size <= CACHE_BYTES

    @contextmanager
    def reader(
        self, int96_unit: str | None = None, is_head: bool = False
    ) -> Iterator[pq.ParquetReader]:
        """Open the file. `is_head` says that little will be read, so little is buffered."""
        place = self.file.plain
        reader = pq.ParquetReader()
        try:
            with place.open() if place.remote else pa.OSFile(place.path) as stream:
                reader.open(
                    stream,
                    metadata=self._footer,
                    read_dictionary=self.dictionary_columns,
                    coerce_int96_timestamp_unit=int96_unit or self.int96_unit,
                    pre_buffer=False,
                    buffer_size=4 << 20 if place.remote and not is_head else 64 << 10,
                    page_checksum_verification=True,
                    arrow_extensions_enabled=True,
                )
                yield reader
        except (OSError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(f"{self.name} can't be read as Parquet: {error}") from error

    def column_sizes(self) -> list[int]:
        """Return about how many bytes each column takes once it is decoded."""
        stored = [0] * self.leaf_count
        for group in map(self.footer.row_group, range(len(self.groups))):
            for at in range(len(stored)):
                stored[at] += group.column(at).total_uncompressed_size
        return [
            max(sum(stored[own.start : own.stop]), self.rows * width)
            for own, width in zip(self.layout.leaf_positions.values(), self.widths, strict=True)
        ]

    def types_as_read(self) -> list[pa.DataType]:
        """Return each column's type in a decoded batch, where some text is a dictionary."""
        with self.reader() as reader:
            return list(map(takeable_type, reader.schema_arrow.types))

    def _decoded_sizes(self) -> list[int]:
        """Return about how many bytes each row group takes once it is decoded."""
        row_bytes = sum(self.widths)
        return [max(group.size, group.rows * row_bytes, 1) for group in self.groups]

    def chunks(self) -> Sequence[ParquetChunk]:
        chunks: list[ParquetChunk] = []
        first_row = 0
        for number, size in enumerate(self._decoded_sizes()):
            if not (
                self.layout.joins_groups and chunks and chunks[-1].size < LIMITS.parquet_chunk_bytes
            ):
                chunks.append(ParquetChunk(self, first_row))
            chunks[-1].add_group(number, size)
            first_row += self.groups[number].rows
        return [chunk for chunk in chunks if chunk.rows]


def _geometry_types(stored: pq.ParquetSchema) -> dict[str, str]:
    """Return the geometry columns' logical types, with their reference systems, by path."""
    if "(Geo" not in str(stored):
        return {}
    kinds = {column.path: str(column.logical_type) for column in stored}
    return {path: kind for path, kind in kinds.items() if kind.startswith("Geo")}


def _has_few_values(sample: pa.Array) -> bool:
    """Return whether values repeat and, unlike sorted ids, most appear in the first half."""
    codes, values = encode(sample)
    early = int(codes[: len(codes) // 2].max(initial=0)) + 1
    return 8 * len(values) <= len(sample) and 2 * len(values) <= 3 * early


def compact(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Copy a batch. As decoded, long values take up to twice the memory that they need."""
    return pa.concat_batches([batch])


class ParquetChunk(Chunk):
    """Consecutive row groups of a file.

    Long values are slow to decode. If the table is small enough, they are cached from their first
    reading until `release`, so that the scan and the copy decode them once between them.
    """

    source: ParquetSource

    def __init__(self, source: ParquetSource, first_row: int) -> None:
        self.source = source
        self.first_row = first_row
        self.groups: list[int] = []
        self.rows = self.size = 0
        self._cache: pa.Table | None = None
        self._head: _Head | None = None
        self._is_released = False

    def __getstate__(self) -> dict[str, object]:
        """Leave the cache behind when a cluster's worker sends the chunk back."""
        return {**vars(self), "_cache": None, "_head": None}

    @classmethod
    def concatenate(cls, chunks: Sequence[ParquetChunk]) -> ParquetChunk:
        """Join consecutive chunks of one file, to read them with one reader."""
        whole = cls(chunks[0].source, chunks[0].first_row)
        whole.groups = [group for chunk in chunks for group in chunk.groups]
        whole.rows = sum(chunk.rows for chunk in chunks)
        whole.size = sum(chunk.size for chunk in chunks)
        return whole

    def add_group(self, number: int, decoded_size: int) -> None:
        group = self.source.groups[number]
        self.groups.append(number)
        self.rows += group.rows
        self.size += decoded_size
        # A reader holds a dictionary and a page of every column, compressed and not.
        pages = min(group.size // 2, self.source.leaf_count << 20)
        self.reader_bytes = max(self.reader_bytes, 3 * pages)

    def most_readers(self, names: Sequence[str] | None = None) -> int:
        if names is None:
            return super().most_readers()
        positions = self.source.layout.leaf_positions
        leaves_read = sum(len(positions.get(name, ())) for name in names)
        taken = min(self.reader_bytes, 3 * leaves_read << 20) + min(self.size, _BATCH_BYTES)
        return max(super().most_readers(), LIMITS.readers_bytes // taken)

    def _rows_within(self, size: int, most: int) -> int:
        return max(1, min(most, self.rows, self.rows * size // self.size))

    def _in_file_order(self, names: Sequence[str]) -> list[str]:
        positions = self.source.positions
        return sorted(positions.keys() & names, key=positions.__getitem__)

    def decode(
        self, names: Sequence[str], rows: int | None = None, is_head: bool = False
    ) -> Iterator[pa.RecordBatch]:
        """Read from the file those of the columns that it has, in batches of `rows` rows."""
        source = self.source
        if not rows:
            # A small batch stays in the CPU's cache, but each of its columns has a fixed cost.
            width = len(source.names)
            megabytes = min(max(4, min(width, 16), width // 16), 96)
            rows = self._rows_within(megabytes << 20, _MOST_BATCH_ROWS)
        names = self._in_file_order(names)
        positions = [at for name in names for at in source.layout.leaf_positions[name]]
        # Few wide chunks are read at once, so the threads share the columns of each.
        use_threads = self.most_readers(names) < thread_count()
        found = 0
        with source.reader(is_head=is_head) as reader:
            for batch in reader.iter_batches(rows, self.groups, positions, use_threads=use_threads):
                if source.names != source.written_names:
                    batch = batch.rename_columns(names)
                found += batch.num_rows
                yield batch if source.layout.is_takeable else takeable(batch)
        if found != self.rows:
            raise InputError(
                f"{source.name} is damaged: it holds {found:,} rows where its footer promises "
                f"{self.rows:,}."
            )

    def cached_batches(self, names: Sequence[str]) -> list[pa.RecordBatch]:
        """Return the columns from the cache, or no batches unless it has them all."""
        names = self._in_file_order(names)
        cache = self._cache
        if cache is None or not set(names) <= set(cache.column_names):
            return []
        return list(cache.select(names).to_batches())

    def _read(self, names: Sequence[str]) -> Iterable[pa.RecordBatch]:
        if (cache := self._cache) is not None:
            return self.cached_batches(names) or self._decode_missing(cache, names)
        # Arrow's own count keeps several open tables within one limit.
        has_room = pa.total_allocated_bytes() + self.size <= CACHE_BYTES
        if self.source.may_cache and has_room and not self._is_released:
            return self._decode_and_cache(names)
        return self.decode(names)

    def _decode_and_cache(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        kept = []
        for batch in self.decode(names):
            if batch.get_total_buffer_size() >= _LEAST_CACHED_ROW_BYTES * batch.num_rows:
                batch = compact(batch)
                kept.append(batch)
            yield batch
        if sum(map(len, kept)) == self.rows:
            self._cache = pa.Table.from_batches(kept)

    def _decode_missing(self, cache: pa.Table, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Decode the columns that the cache lacks, and yield them beside those that it has."""
        known = set(cache.column_names)
        done = 0
        for batch in self.decode([name for name in names if name not in known]):
            cached = cache.slice(done, batch.num_rows)
            done += batch.num_rows
            all_names = batch.column_names + cached.column_names
            yield from pa.Table.from_arrays(batch.columns + cached.columns, all_names).to_batches()

    @property
    def is_cached(self) -> bool:
        return self._cache is not None

    def release(self) -> None:
        self._cache = self._head = None
        self._is_released = True

    def batches(self, names: Sequence[str], rows: RowIds | None = None) -> Iterator[Batch]:
        own = self._in_file_order(names)
        head = self._head  # another thread may release it
        if own and rows is not None and head and rows[-1] < head.rows:
            # The survey looks at the first rows several times, and each look would fetch pages.
            batches: Iterable[pa.RecordBatch] = [pa.record_batch(head.stored(own), own)]
        elif own and rows is not None and self._cache is None:
            batches, rows = self._groups_with(own, rows)
        else:
            batches = self._read(names)
        return (ArrowBatch(self.source, batch) for batch in selected(batches, rows))

    def _groups_with(
        self, names: Sequence[str], rows: RowIds
    ) -> tuple[Iterator[pa.RecordBatch], RowIds]:
        """Decode only the row groups that hold some ascending rows, and number those anew."""
        sizes = np.array([self.source.groups[number].rows for number in self.groups])
        owners = np.searchsorted(np.cumsum(sizes), rows, "right")
        is_read = np.bincount(owners, minlength=len(sizes)) > 0
        part = ParquetChunk(self.source, self.first_row)
        for at in np.flatnonzero(is_read).tolist():
            part.add_group(self.groups[at], max(1, self.size * int(sizes[at]) // self.rows))
        # Small batches, since the reading stops after the last of the rows.
        batches = part.decode(names, part._rows_within(_HEAD_BYTES, _SAMPLED_BATCH_ROWS))
        return batches, rows - np.cumsum(sizes * ~is_read)[owners]

    def batch_with(self, others: Sequence[Chunk], names: Sequence[str]) -> Batch | None:
        chunks = [chunk for chunk in (self, *others) if isinstance(chunk, ParquetChunk)]
        batches = [batch for chunk in chunks for batch in chunk._read(names)]
        schema = batches[0].schema
        if not len(schema) or any(batch.schema != schema for batch in batches):
            return None
        return ArrowBatch(self.source, pa.concat_batches(batches))

    def head(self, rows: int) -> Batch:
        self._head = head = _Head(self, self._rows_within(_HEAD_BYTES, rows))
        return head

    def position(self, row: int) -> str:
        return f"row {self.first_row + row + 1}"


class _Head(Batch):
    """The first rows. A column is decoded when it is asked for, since each costs a page or two."""

    def __init__(self, chunk: ParquetChunk, rows: int) -> None:
        self.source = chunk.source
        self.chunk = chunk
        self.rows = rows
        self._decoded: dict[str, pa.Array] = {}

    def stored(self, names: Sequence[str]) -> list[pa.Array]:
        if missing := [name for name in names if name not in self._decoded]:
            batches = self.chunk.decode(missing, self.rows, is_head=True)
            head = pa.concat_batches(list(selected(batches, np.arange(self.rows))))
            self._decoded.update(zip(head.column_names, head.columns, strict=True))
        return [self._decoded[name] for name in names]
