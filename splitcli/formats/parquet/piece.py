"""A few row groups of a Parquet file, read in batches."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from splitcli.arrays.types import Array
from splitcli.errors import InputError
from splitcli.executors import thread_count
from splitcli.formats.arrow import ArrowBatch, selected, takeable
from splitcli.formats.base import Batch, Piece

if TYPE_CHECKING:
    from splitcli.formats.parquet.source import Parquet

_MOST_BATCH_ROWS, _GLANCE_BYTES = 1 << 18, 2 << 20
_HELD_ROW_BYTES = 256
_HEADROOM_TO_HOLD_ALL = 3  # small arrays waste memory


def _batch_bytes(columns: int) -> int:
    """A small batch stays in the cache, but each of its columns has a fixed cost."""
    return min(max(4, min(columns, 16), columns // 16), 96) << 20


def compact(batch: pa.RecordBatch) -> pa.RecordBatch:
    """As decoded, long values take up to twice the memory that they need."""
    return pa.concat_batches([batch])


class ParquetPiece(Piece):
    source: "Parquet"

    def __init__(self, source: "Parquet", first_row: int) -> None:
        self.source, self.first_row = source, first_row
        self.groups: list[int] = []
        self.rows = self.size = 0
        self.held: pa.Table | None = None  # what is not worth reading twice

    def rows_within(self, size: int, most: int) -> int:
        return max(1, min(most, self.rows, self.rows * size // self.size))

    def _own(self, names: Sequence[str]) -> list[str]:
        positions = self.source.positions
        return sorted(positions.keys() & names, key=positions.__getitem__)

    def decode(
        self, names: Sequence[str], rows: int | None = None, is_glance: bool = False
    ) -> Iterator[pa.RecordBatch]:
        """In batches of so many rows. A glance reads little ahead of them."""
        source = self.source
        rows = rows or self.rows_within(_batch_bytes(len(source.names)), _MOST_BATCH_ROWS)
        own = self._own(names)
        stored = [at for name in own for at in source.shape.stored_columns[name]]
        # Few wide pieces are read at once, so the threads share the columns of each.
        is_shared = self.most_readers < thread_count()
        found = 0
        with source.reader(is_glance=is_glance) as reader:
            for batch in reader.iter_batches(rows, self.groups, stored, use_threads=is_shared):
                batch = batch if source.names == source.written_names else batch.rename_columns(own)
                found += batch.num_rows
                yield batch if source.shape.is_takeable else takeable(batch)
        if found != self.rows:
            raise InputError(
                f"{source.name} is damaged: it holds {found:,} rows where its footer promises "
                f"{self.rows:,}."
            )

    def held_batches(self, names: Sequence[str]) -> Iterable[pa.RecordBatch] | None:
        own = self._own(names)
        if self.held is None or not set(own) <= set(self.held.column_names):
            return None
        return list(self.held.select(own).to_batches())

    def _read(self, names: Sequence[str]) -> Iterable[pa.RecordBatch]:
        if self.held is not None:
            return self.held_batches(names) or self._beside(self.held, names)
        return self._holding(names) if self.headroom else self.decode(names)

    def _holding(self, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        heavy = []
        for batch in self.decode(names):
            if batch.get_total_buffer_size() >= _HELD_ROW_BYTES * batch.num_rows:
                heavy.append(batch := compact(batch))
            yield batch
        if sum(map(len, heavy)) == self.rows:
            self.held = pa.Table.from_batches(heavy)

    def _beside(self, held: pa.Table, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        done, known = 0, set(held.column_names)
        for batch in self.decode([name for name in names if name not in known]):
            own, done = held.slice(done, batch.num_rows), done + batch.num_rows
            columns = dict(zip(batch.column_names, batch.columns, strict=True))
            columns |= dict(zip(own.column_names, own.columns, strict=True))
            yield from pa.Table.from_arrays(list(columns.values()), list(columns)).to_batches()

    def release(self) -> None:
        self.held, self.headroom = None, 0

    def batches(self, names: Sequence[str], rows: Array | None = None) -> Iterator[Batch]:
        return (ArrowBatch(self.source, batch) for batch in selected(self._read(names), rows))

    def batch_with(self, others: Sequence[Piece], names: Sequence[str]) -> Batch | None:
        pieces = [piece for piece in (self, *others) if isinstance(piece, ParquetPiece)]
        for piece in pieces:  # opening a small file costs as much as decoding it
            if piece.headroom >= _HEADROOM_TO_HOLD_ALL and piece.held is None:
                piece.held = pa.Table.from_batches(piece.decode(piece.source.names))
        batches = [batch for piece in pieces for batch in piece._read(names)]
        if not batches[0].num_columns or any(b.schema != batches[0].schema for b in batches):
            return None
        return ArrowBatch(self.source, pa.concat_batches(batches))

    def head(self, rows: int) -> Batch:
        return _Head(self, self.rows_within(_GLANCE_BYTES, rows))

    def position(self, row: int) -> str:
        return f"row {self.first_row + row + 1}"


def as_one(pieces: Sequence[ParquetPiece]) -> ParquetPiece:
    """Consecutive pieces of a file, to read with one reader."""
    whole = ParquetPiece(pieces[0].source, pieces[0].first_row)
    whole.groups = [group for piece in pieces for group in piece.groups]
    whole.rows, whole.size = sum(one.rows for one in pieces), sum(one.size for one in pieces)
    return whole


class _Head(Batch):
    """The first rows. A column is decoded when it is asked for, since each costs a page or two."""

    def __init__(self, piece: ParquetPiece, rows: int) -> None:
        self.source, self.piece, self.rows = piece.source, piece, rows
        self.known: dict[str, pa.Array] = {}

    def stored(self, names: Sequence[str]) -> list[pa.Array]:
        if new := [name for name in names if name not in self.known]:
            batches = self.piece.decode(new, self.rows, is_glance=True)
            head = pa.concat_batches(list(selected(batches, np.arange(self.rows))))
            self.known |= zip(head.column_names, head.columns, strict=True)
        return [self.known[name] for name in names]
