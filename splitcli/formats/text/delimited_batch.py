"""The cells of some delimited records: reading, hashing and writing them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.bridge import (
    encode,
    from_offsets,
    from_spans,
    joined_runs,
    running_total,
    scalar,
    to_arrow,
    to_numpy,
)
from splitcli.arrays.hashing import combine, first_bytes, hash_spans, hash_values
from splitcli.arrays.stacks import by_stacks
from splitcli.arrays.types import Array
from splitcli.arrays.written import as_written, has_any
from splitcli.formats.base import Batch
from splitcli.formats.text.quotes import LF
from splitcli.formats.text.record_index import RecordIndex
from splitcli.formats.writing import Columns

if TYPE_CHECKING:
    from splitcli.formats.text.delimited import Delimited


_JOINER = 0xFF  # never part of UTF-8 text
_LINE_FEEDS_FROM = np.frombuffer(b"".join(bytes(n).ljust(8, b"\n") for n in range(9)), "<u8")


class DelimitedBatch(Batch):
    source: "Delimited"

    def __init__(self, source: "Delimited", index: RecordIndex, records: Array | slice) -> None:
        self.source, self.index, self.records = source, index, records
        self.rows = len(index.last[records])

    def _by_column(self, cells: pa.Array) -> list[pa.Array]:
        return [cells.slice(start, self.rows) for start in range(0, len(cells), self.rows)]

    def stored(self, names: Sequence[str]) -> list[pa.Array]:
        positions = [self.source.positions[name] for name in names]
        return self._by_column(self.index.cells(self.records, positions)) if names else []

    def encoded(self, name: str) -> tuple[Array, pa.Array] | None:
        """A cell of up to eight bytes is read as one number, with line feeds after its end."""
        if not self.index.is_bare or name not in self.source.positions:
            return None
        starts, ends = self.index.spans(self.records, [self.source.positions[name]])
        if (lengths := ends - starts).max() > 8:
            return None
        words = first_bytes(self.index.data, starts, lengths)
        words |= _LINE_FEEDS_FROM.take(lengths)
        codes, distinct = encode(to_arrow(words))
        cells = to_numpy(distinct).view(np.uint8).reshape(-1, 8)
        return codes, from_offsets(cells[cells != LF], running_total((cells != LF).sum(axis=1)))

    def _is_regular(self) -> bool:
        return bool((self.index.widths[self.records] == len(self.source.names)).all())

    def _contents(self) -> tuple[Array, Array]:
        """Each record's bounds without its line end."""
        offsets = self.index.offsets
        return offsets[:-1][self.records], self.index.content_ends(offsets[1:][self.records] - 1)

    def stored_hashes(self, names: Sequence[str], lanes: int, most: int | None) -> Array:
        """A few cells are hashed where they lie. Many are faster joined into one value."""
        index, positions = self.index, [self.source.positions[name] for name in names]
        if most or len(names) <= 2:
            if not index.is_bare:
                cells = (index.cells(self.records, [at], most=most) for at in positions)
                return combine(hash_values(column, lanes, most) for column in cells)
            spans = (index.spans(self.records, [position]) for position in positions)
            return combine(hash_spans(index.data, at, ends - at, lanes, most) for at, ends in spans)
        if index.is_bare and list(names) == self.source.names and self._is_regular():
            joined, (starts, ends) = index.data.copy(), self._contents()
            joined[index.marks] = _JOINER
            return hash_spans(joined, starts, ends - starts, lanes)
        cells = index.cells(self.records, positions, by_row=True)
        rows = joined_runs(cells, np.full(self.rows, len(names)), bytes([_JOINER]))
        return hash_values(rows, lanes)

    def rewritten(self, changes: Columns) -> pa.Array:
        """The records with cells replaced or added. Where a change is null, the old cell stays."""
        source, index = self.source, self.index
        starts, ends = self._contents()
        cells = {"": from_spans(index.data, starts, ends)}
        if not self._is_regular() or changes.keys() & source.positions.keys():
            spans = index.spans(self.records, range(len(source.names)))
            cells = dict(
                zip(source.names, self._by_column(from_spans(index.data, *spans)), strict=True)
            )
        are_first = [source.positions.get(name) == 0 for name in changes]
        spelled = by_stacks(
            lambda values, at: source.spelled(values, are_first[at]), [*changes.values()], are_first
        )
        for name, written in zip(changes, spelled, strict=True):
            old = cells.get(name, scalar(b""))
            cells[name] = pc.coalesce(written, old) if written.null_count else written
        line_ends = from_spans(index.data, ends, index.offsets[1:][self.records])
        return _joined(list(cells.values()), source.delimiter, line_ends)


def as_cells(values: pa.Array, delimiter: bytes) -> pa.Array:
    """Values as cells, quoted where they hold any byte of `delimiter`. Nulls stay null."""
    cells = as_written(values).view(pa.binary())
    is_number = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    if is_number or not has_any(cells, b'"\r\n ' + delimiter):
        return cells
    escaped = "".join(f"\\x{byte:02x}" for byte in delimiter)
    needs_quotes = pc.match_substring_regex(cells, f'["\\r\\n{escaped}]|^ ')
    if not needs_quotes.true_count:
        return cells
    mark, doubled = scalar(b'"'), pc.replace_substring(cells, '"', '""')
    quoted = pc.binary_join_element_wise(mark, doubled, mark, scalar(b""))
    return pc.if_else(needs_quotes, quoted, cells)


def _joined(cells: list[pa.Array], delimiter: bytes, line_ends: pa.Array | pa.Scalar) -> pa.Array:
    last = pc.binary_join_element_wise(cells[-1], line_ends, scalar(b""), null_handling="replace")
    return pc.binary_join_element_wise(
        *cells[:-1], last, scalar(delimiter), null_handling="replace"
    )


def converted(delimiter: bytes, _: Batch, columns: Columns) -> pa.Array:
    cells = by_stacks(lambda values, _: as_cells(values, delimiter), [*columns.values()])
    if len(cells) == 1:  # an empty line would be no row to most readers
        cells = [pc.replace_substring_regex(pc.coalesce(cells[0], scalar(b"")), "^$", '""')]
    return _joined(cells, delimiter, scalar(b"\n"))
