"""The copy of a table to its parts: what is read, what is changed on the way, and which route."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from threading import Event
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from splitcli.arrays.interop import running_total, take
from splitcli.arrays.types import Array
from splitcli.executors import Threads, thread_count
from splitcli.formats.base import Batch, Chunk
from splitcli.formats.writing import Columns, Edit, Output
from splitcli.limits import LIMITS
from splitcli.storage.locations import Location
from splitcli.write.buckets import ChunkReader
from splitcli.write.by_columns import ByColumns, fits_by_columns
from splitcli.write.by_rows import shuffle, stream
from splitcli.write.in_memory import fits_in, preload
from splitcli.write.memory import room_for
from splitcli.write.order import Order
from splitcli.write.sinks import Destination, Selection, Write, Written, write_selections

# A thread that decodes or edits rows holds them in several forms. The budget allows for two.
_DECODING_THREAD_BYTES = 128 << 20
_MOST_DECODING_THREADS = 6


class Mark(NamedTuple):
    """The column that `--mark` adds."""

    column: str
    codes: Array  # integers of shape (rows,): positions in `values`, negative for a dropped row
    values: pa.Array


@dataclass
class Edits:
    """The columns that the copy converts, replaces or adds."""

    steps: Sequence[Edit]  # each is given a batch, and its first row's number in the table
    mark: Mark | None = None

    def apply(self, chunk_start: int, batch: Batch, offset: int) -> Columns:
        """Return the new columns for a batch that starts `offset` rows into its chunk."""
        first_row = chunk_start + offset
        columns: dict[str, pa.Array] = {}
        for step in self.steps:
            columns.update(step(batch, first_row))
        if self.mark:
            codes = np.maximum(self.mark.codes[first_row : first_row + batch.rows], 0)
            columns[self.mark.column] = take(self.mark.values, codes)
        return columns

    def within(self, rows: slice) -> Edits:
        """Return the edits for a range of the rows alone, which number them from 0."""
        if self.mark is None:
            return self
        return replace(self, mark=self.mark._replace(codes=self.mark.codes[rows]))


@dataclass
class Copy:
    """The rows of `chunks`, to be written to `folder` in the format of `output`."""

    chunks: Sequence[Chunk]
    output: Output
    edits: Edits | None
    order: Order | None  # None: the input's
    folder: Location | None  # None: standard output
    first_shard: int | None = None  # None: a part is one file, and not a folder of shards
    is_one_shard: bool = False  # however many rows a part has
    preloaded: ByColumns | ChunkReader | None = None

    @property
    def rows(self) -> int:
        return sum(chunk.rows for chunk in self.chunks)

    @property
    def size(self) -> int:
        """About how many bytes the rows take in memory."""
        return sum(chunk.size for chunk in self.chunks)

    @property
    def shard_rows(self) -> int:
        return self.rows * LIMITS.shard_bytes // self.size

    @property
    def room(self) -> int:
        """The bytes of memory for rows that wait to be reordered."""
        room = room_for(self.chunks) - self.output.writer_bytes
        if not self._decodes:
            return room
        threads = min(thread_count(), self._readers(Threads()).most)
        return room - max(0, threads - 2) * _DECODING_THREAD_BYTES

    @property
    def _decodes(self) -> bool:
        return bool(self.edits) or self.output.is_columnar

    def run(self, selections: Iterable[Selection], scratch: Location, threads: Threads) -> Written:
        """Write the parts, and return their files. `scratch` is a local folder to spill to."""
        shard_rows = None if self.is_one_shard else self.shard_rows
        destination = Destination(self.output, self.folder, self.first_shard, shard_rows)
        return write_selections(self._route(scratch, threads), selections, destination, threads)

    def preload(self, threads: Threads, stop: Event, has_plan: Event) -> Copy:
        """Return a copy that has read ahead for a reordering, which needs no plan.

        Rows are read whole if they fit in memory, unless `stop` is set. Blocks of columns are
        read only until `has_plan` is set, since from then on they can be written too.
        """
        if by_columns := self._by_columns(is_reordered=True):
            by_columns.preload(has_plan)
            return replace(self, preloaded=by_columns)
        if any(chunk.is_cached for chunk in self.chunks):  # reading would take it from the survey
            return self
        return replace(self, preloaded=self._preloaded_rows(threads, stop))

    def _preloaded_rows(self, threads: Threads, stop: Event) -> ChunkReader:
        reader = self.reader()
        if not fits_in(self.room, reader):
            return reader
        return preload(reader, self.output.is_columnar, self.room, self._readers(threads), stop)

    def _readers(self, threads: Threads) -> Threads:
        threads = threads.at_most(_MOST_DECODING_THREADS) if self._decodes else threads
        return threads.at_most(min(chunk.most_readers() for chunk in self.chunks))

    def _by_columns(self, is_reordered: bool) -> ByColumns | None:
        """Return the route by columns, unless the table must go by rows."""
        blocks = () if self.edits else self.output.blocks(self.chunks, is_reordered)
        if not fits_by_columns(blocks, self.rows):
            return None
        return ByColumns(self.chunks, blocks, self.shard_rows)

    def _route(self, scratch: Location, threads: Threads) -> Write:
        order = self.order
        source = self.preloaded or self._by_columns(is_reordered=order is not None)
        if isinstance(source, ByColumns):
            return partial(source.write, order, scratch, threads)
        if order is None:
            return stream(source or self.reader(), self._readers(threads))
        if source is None and not self.output.is_columnar:
            source = self._preloaded_rows(threads, Event())
        reader = source or self.reader()
        return shuffle(reader, order, self.output, self.room, scratch, self._readers(threads))

    def reader(self) -> ChunkReader:
        """Return the chunks as chunks whose rows are edited, and in the output's format."""
        rows = [chunk.rows for chunk in self.chunks]
        starts = running_total(np.array(rows))
        return ChunkReader(
            rows,
            [chunk.size for chunk in self.chunks],
            lambda number: self._read(self.chunks[number], int(starts[number])),
        )

    def _read(self, chunk: Chunk, first_row: int) -> Iterator[pa.RecordBatch]:
        if chunk.rows:
            edit = partial(self.edits.apply, first_row) if self.edits else None
            rows_read = 0
            for payload in self.output.payloads(chunk, edit):
                rows_read += payload.num_rows
                if rows_read > chunk.rows:
                    break
                yield payload
            if rows_read != chunk.rows:
                raise chunk.source.file.changed()
        chunk.release()
