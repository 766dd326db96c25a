"""The copy of a table to its parts: what is read, what is changed on the way, and which route."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from splitcli.arrays.interop import running_total, take
from splitcli.arrays.types import Array
from splitcli.executors import Threads
from splitcli.formats.base import Batch, Piece
from splitcli.formats.writing import Columns, Edit, Output
from splitcli.route.buckets import Chunks
from splitcli.route.by_columns import ByColumns, fits_by_columns
from splitcli.route.by_rows import shuffle, stream
from splitcli.route.memory import room_for
from splitcli.route.order import Order
from splitcli.route.sinks import Destination, Selection, Write, Written, write_selections
from splitcli.storage.places import Place

SHARD_BYTES = 256 << 20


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

    def apply(self, piece_start: int, batch: Batch, offset: int) -> Columns:
        """Return the new columns for a batch that starts `offset` rows into its piece."""
        first_row = piece_start + offset
        columns: dict[str, pa.Array] = {}
        for step in self.steps:
            columns.update(step(batch, first_row))
        if self.mark:
            codes = np.maximum(self.mark.codes[first_row : first_row + batch.rows], 0)
            columns[self.mark.column] = take(self.mark.values, codes)
        return columns

    def within(self, rows: slice) -> "Edits":
        """Return the edits for a range of the rows alone, which number them from 0."""
        if self.mark is None:
            return self
        return replace(self, mark=self.mark._replace(codes=self.mark.codes[rows]))


@dataclass
class Copy:
    """The rows of `pieces`, to be written to `folder` in the format of `output`."""

    pieces: Sequence[Piece]
    output: Output
    edits: Edits | None
    order: Order | None  # None: the input's
    folder: Place | None  # None: standard output
    first_shard: int | None = None  # None: a part is one file, and not a folder of shards
    is_one_shard: bool = False  # however many rows a part has

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)

    @property
    def size(self) -> int:
        """About how many bytes the rows take in memory."""
        return sum(piece.size for piece in self.pieces)

    @property
    def shard_rows(self) -> int:
        return self.rows * SHARD_BYTES // self.size

    def run(self, selections: Iterable[Selection], scratch: Place, threads: Threads) -> Written:
        """Write the parts, and return their files. `scratch` is a local folder to spill to."""
        return self.write(self.route(scratch, threads), selections, threads)

    def write(self, route: Write, selections: Iterable[Selection], threads: Threads) -> Written:
        shard_rows = None if self.is_one_shard else self.shard_rows
        destination = Destination(self.output, self.folder, self.first_shard, shard_rows)
        return write_selections(route, selections, destination, threads)

    def route(self, scratch: Place, threads: Threads) -> Write:
        """Choose the route, and do all that needs no plan: a shuffle fills its buckets."""
        pieces, order, shard_rows = self.pieces, self.order, self.shard_rows
        blocks = () if self.edits else self.output.blocks(pieces, is_reordered=order is not None)
        if fits_by_columns(blocks, self.rows):
            return partial(ByColumns(pieces, blocks, shard_rows, threads).write, order, scratch)
        threads = threads.at_most(min(piece.most_readers for piece in pieces))
        if order is None:
            return stream(self.chunks(), threads)
        return shuffle(self.chunks(), order, self.output, room_for(pieces), scratch, threads)

    def chunks(self) -> Chunks:
        """Return the pieces as chunks whose rows are edited, and in the output's format."""
        rows = [piece.rows for piece in self.pieces]
        starts = running_total(np.array(rows))
        return Chunks(
            rows,
            [piece.size for piece in self.pieces],
            lambda number: self._read(self.pieces[number], int(starts[number])),
        )

    def _read(self, piece: Piece, first_row: int) -> Iterator[pa.RecordBatch]:
        if piece.rows:
            edit = partial(self.edits.apply, first_row) if self.edits else None
            rows_read = 0
            for payload in self.output.payloads(piece, edit):
                rows_read += payload.num_rows
                if rows_read > piece.rows:
                    break
                yield payload
            if rows_read != piece.rows:
                raise piece.source.file.changed()
        piece.release()
