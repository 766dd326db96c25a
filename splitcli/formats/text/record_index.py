"""Where the records and cells of a block of text are. Both come from one reading of it."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays import bitmaps
from splitcli.arrays.bridge import (
    from_bytes,
    from_offsets,
    from_spans,
    keep,
    offsets_of,
    replace_where,
)
from splitcli.arrays.sorting import chunks
from splitcli.arrays.types import Array
from splitcli.formats.text.quotes import CR, LF, QUOTE, SPACE, outside_quotes

CACHED_BYTES = 1 << 20
TAB = ord("\t")
_QUOTED_THEN_MORE = re.compile(rb'((?:[^"]|"")*+)"?(.*)', re.DOTALL)


class Dialect(NamedTuple):
    delimiter: int | None  # None: a record is one line, with no cells
    spaced: bool = False  # spaces follow the delimiter
    quotes: bool = True
    doubled: bool = False  # the delimiter is written twice, as in `::`
    aligned: bool = (
        False  # any run of spaces and tabs parts cells, and those at a line's ends don't
    )

    @property
    def separator(self) -> bytes:
        """What is written between two cells."""
        byte = bytes([self.delimiter or 0])
        return byte + byte if self.doubled else byte

    @property
    def name(self) -> str:
        """As `--delimiter` takes it."""
        if self.aligned:
            return "whitespace"
        return self.separator.decode() + (" " if self.spaced else "")


WHITESPACE = Dialect(SPACE, aligned=True)


def count_lines(text: bytes) -> int:
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")


class RecordIndex:
    """Indexes the whole records of a block that starts with one. An unfinished last is left."""

    def __init__(self, raw: bytes, dialect: Dialect, width: int = 1) -> None:
        self.raw, self.dialect = raw, dialect
        self.data = np.frombuffer(raw, np.uint8)
        self.has_returns = b"\r" in raw
        self.has_quotes = dialect.quotes and b'"' in raw
        self.has_long_separators = dialect.aligned or dialect.doubled
        # Each cell is just the bytes between two marks.
        self.is_bare = not (self.has_quotes or dialect.spaced or self.has_long_separators)
        self.left_open: int | None = None
        self.lines, width = 0, width if dialect.delimiter else 1
        if self.has_long_separators:
            marks, records = self._marks_of_long_separators()
        elif self.has_quotes:
            marks, records = self._marks_outside_quotes()
        else:
            marks, records = self._all_marks()
        self.marks = marks  # after each cell, the last byte of its separator or line end
        line_ends = np.ascontiguousarray(marks[width - 1 :: width])
        is_grid = len(marks) == records * width and self._end_records(line_ends).all()
        self.stride = width if is_grid else None  # every record has that many cells
        if is_grid:
            self.last = np.arange(width - 1, len(marks), width)
            self.widths = np.full(records, width, np.int32)
        else:
            self.last = np.flatnonzero(self._end_records(marks))
            self.widths, line_ends = np.diff(self.last, prepend=-1), marks[self.last]
        self.offsets = np.zeros(records + 1, np.int32)
        self.offsets[1:] = line_ends + 1
        if self.offsets[-1] < len(raw):
            self.lines -= count_lines(raw[self.offsets[-1] :])

    def _line_ends(self, span: slice) -> Array:
        is_end: Array = self.data[span] == LF
        if self.has_returns:
            lone, following = self.data[span] == CR, self.data[span.start + 1 : span.stop + 1]
            lone[: len(following)] &= following != LF
            is_end |= lone
        return is_end

    def _marks_outside_quotes(self) -> tuple[Array, int]:
        """The separators and line ends, and how many of them are line ends."""
        ends = bitmaps.pack(self._line_ends(slice(0, len(self.data))))
        marks = ends | bitmaps.pack(self.data == self.dialect.delimiter)
        outside, self.left_open = outside_quotes(self.data, marks, self.dialect.spaced)
        self.lines = bitmaps.count(ends)
        return bitmaps.positions(marks & outside), bitmaps.count(ends & outside)

    def _marks_of_long_separators(self) -> tuple[Array, int]:
        """As `_marks_outside_quotes`, for separators that may take several bytes."""
        is_mark = self._line_ends(slice(0, len(self.data)))
        ends = bitmaps.pack(is_mark)
        self.lines = bitmaps.count(ends)
        starts, stops = self._runs
        if self.dialect.aligned:
            follows_cell = (starts > 0) & ~is_mark[starts - 1]
            precedes_cell = ~np.isin(self.data.take(stops, mode="clip"), (CR, LF))
            is_mark[stops[follows_cell & precedes_cell] - 1] = True
        else:
            # A run is paired off from the left, so an odd one's last byte belongs to the cell.
            pairs = (stops - starts) // 2
            nth_in_run = np.arange(pairs.sum()) - np.repeat(np.cumsum(pairs) - pairs, pairs)
            is_mark[np.repeat(starts, pairs) + 2 * nth_in_run + 1] = True
        marks = bitmaps.pack(is_mark)
        if self.has_quotes:
            bounds = ends | bitmaps.pack(self._is_separator(self.data))
            if self.dialect.doubled:  # a lone colon bounds no cell
                bounds = marks | bitmaps.pack(np.roll(is_mark, -1) & self._is_separator(self.data))
            outside, self.left_open = outside_quotes(self.data, bounds, spaced=False)
            marks, ends = marks & outside, ends & outside
        return bitmaps.positions(marks), bitmaps.count(ends)

    def _is_separator(self, data: Array) -> Array:
        found: Array = data == (self.dialect.delimiter or 0)
        return found | (data == TAB) if self.dialect.aligned else found

    @cached_property
    def _runs(self) -> tuple[Array, Array]:
        """Where each run of separator bytes starts and stops, as two arrays of shape (runs,)."""
        edges = np.flatnonzero(np.diff(self._is_separator(self.data), prepend=False, append=False))
        return edges[::2].copy(), edges[1::2].copy()

    def _run_at(self, positions: Array) -> Array:
        return np.searchsorted(self._runs[0], positions, "right") - 1

    def _all_marks(self) -> tuple[Array, int]:
        marks, found = np.empty(len(self.data), np.int32), 0
        for span in chunks(len(self.data), CACHED_BYTES):
            is_mark = self._line_ends(span)
            self.lines += int(np.count_nonzero(is_mark))
            if self.dialect.delimiter is not None:
                is_mark |= self.data[span] == self.dialect.delimiter
            some = np.flatnonzero(is_mark)
            marks[found : found + len(some)] = some
            marks[found : (found := found + len(some))] += span.start
        return marks[:found], self.lines

    def _end_records(self, marks: Array) -> Array:
        return ~self._is_separator(self.data.take(marks))

    def records(self) -> pa.Array:
        return from_offsets(self.data, self.offsets)

    def content_ends(self, ends: Array) -> Array:
        """Move marks back to the first byte of their CRLF or separator."""
        if self.has_returns:
            ends = ends - ((self.data[ends] == LF) & (self.data[ends - 1] == CR) & (ends > 0))
        if self.dialect.doubled:
            ends = ends - self._is_separator(self.data[ends])
        if self.dialect.aligned:
            padded = self._is_separator(self.data[ends - 1]) & (ends > 0)
            ends = ends.copy()
            ends[padded] = self._runs[0][self._run_at(ends[padded] - 1)]
        return ends

    def spans(
        self, records: Array | slice, columns: Sequence[int], by_row: bool = False
    ) -> tuple[Array, Array]:
        """Each cell's bounds, quotes included, column after column or row after row."""
        if self.stride and isinstance(records, slice) and len(columns) == 1:
            at = columns[0]
            starts = self.marks[at - 1 :: self.stride] + 1 if at else self.offsets[:-1].copy()
            return starts, self.content_ends(self.marks[at :: self.stride])
        last = self.last[records]
        first, wanted = last - self.widths[records] + 1, np.array(columns, np.intp)
        cells = first[:, None] + wanted if by_row else wanted[:, None] + first
        is_short = len(last) and self.widths[records].min() <= max(columns)
        if is_short:
            last = last[:, None] if by_row else last
            absent, cells = (cells > last).ravel(), np.minimum(cells, last)
        cells = cells.ravel()
        starts, ends = self.marks[cells - 1] + 1, self.content_ends(self.marks[cells])
        if len(last) and first[0] == 0:
            starts[cells == 0] = 0
        return (np.where(absent, ends, starts) if is_short else starts), ends

    def cells(
        self,
        records: Array | slice,
        columns: Sequence[int],
        by_row: bool = False,
        most: int | None = None,
    ) -> pa.Array:
        """The cells, unquoted: those that a short record lacks are empty.

        With `most`, only that many bytes of each are sure to be there and right.
        """
        data, (starts, ends) = self.data, self.spans(records, columns, by_row)
        if self.dialect.spaced:
            padded = np.arange(len(starts))
            while len(padded := padded[(data[starts[padded]] == SPACE)]):
                starts[padded] += 1
        if self.dialect.aligned:
            indented = self._is_separator(data[starts])
            starts[indented] = self._runs[1][self._run_at(starts[indented])]
            starts = np.minimum(starts, ends)
        if most:
            ends = np.minimum(ends, starts + 2 * most + 4)  # enough even if each is a quote
        if not self.has_quotes:
            return from_spans(data, starts, ends)
        quoted = data[starts] == QUOTE
        closed = quoted & (data[ends - 1] == QUOTE)
        cells = from_spans(data, starts + quoted, ends - closed)
        text, offsets = offsets_of(cells)
        if not quoted.any() or not len(quotes := np.flatnonzero(text == QUOTE)):
            return cells
        inner = np.diff(np.searchsorted(quotes, offsets)) * quoted
        escaped = keep(cells, inner > 0)
        plain = pc.replace_substring(escaped, '""', '"')
        cells = replace_where(cells, inner > 0, plain)
        # A quote without a twin closed the cell early, and what follows it is taken as it is.
        odd = inner > 0
        odd[odd] = inner[odd] != 2 * (np.diff(offsets_of(escaped)[1] - offsets_of(plain)[1]))
        bounds = zip(starts[odd].tolist(), ends[odd].tolist(), strict=True)
        mended = [_unquote(self.raw[start + 1 : end]) for start, end in bounds]
        return replace_where(cells, odd, from_bytes(mended)) if mended else cells


def _unquote(cell: bytes) -> bytes:
    match = _QUOTED_THEN_MORE.match(cell)
    assert match
    return match[1].replace(b'""', b'"') + match[2]
