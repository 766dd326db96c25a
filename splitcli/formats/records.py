"""Where the records and cells of a block of text are.

The index is a list of marks: the position of each separator and line end that is outside quotes.
It is found as in simdjson, with bitmaps and a prefix XOR, in time linear in the block's bytes.
Quotes are read as Python's `csv` module reads them.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from splitcli.arrays import bitmaps
from splitcli.arrays.interop import (
    from_bytes,
    from_offsets,
    from_spans,
    offsets_of,
    ranges,
    replace_where,
    running_total,
)
from splitcli.arrays.types import Array, Mask, RowIds
from splitcli.limits import LIMITS

QUOTE, SPACE, TAB, CR, LF = b'" \t\r\n'
_QUOTED_THEN_MORE = re.compile(rb'((?:[^"]|"")*+)"?(.*)', re.DOTALL)


class Syntax(NamedTuple):
    """How cells are separated and quoted."""

    delimiter: int | None  # None: a record is one line, with no cells
    spaced: bool = False  # spaces follow the delimiter
    quotes: bool = True
    doubled: bool = False  # the delimiter is written twice, as in `::`
    aligned: bool = False  # any run of spaces and tabs separates, except at the ends of a line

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


WHITESPACE = Syntax(SPACE, aligned=True)


def count_lines(text: bytes) -> int:
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")


class RecordIndex:
    """The whole records in `raw`, which starts with one. An unfinished last record is left out.

    `width` is the expected number of cells in a record, and affects only the speed.

    marks: (cells,), the last byte of the separator or line end after each cell
    last: (records,), the index in `marks` of each record's line end
    widths: (records,), each record's number of cells
    offsets: int32 of shape (records + 1,), where each record starts and the last one ends
    lines: the number of lines in the records, with those inside quotes
    left_open: the position of a quote that was probably never meant to run over its line
    """

    def __init__(self, raw: bytes, syntax: Syntax, width: int = 1) -> None:
        self.raw = raw
        self.syntax = syntax
        self.data = np.frombuffer(raw, np.uint8)
        self.has_returns = b"\r" in raw
        self.has_quotes = syntax.quotes and b'"' in raw
        self.has_long_separators = syntax.aligned or syntax.doubled
        # Each cell is just the bytes between two marks.
        self.is_bare = not (self.has_quotes or syntax.spaced or self.has_long_separators)
        self.left_open: int | None = None
        self.lines = 0
        if not syntax.delimiter:
            width = 1
        if self.has_long_separators:
            marks, records = self._marks_of_long_separators()
        elif self.has_quotes:
            marks, records = self._marks_outside_quotes()
        else:
            marks, records = self._all_marks()
        self.marks = marks
        line_ends = np.ascontiguousarray(marks[width - 1 :: width])
        is_grid = len(marks) == records * width and self._is_line_end(line_ends).all()
        self.stride = width if is_grid else None  # every record has that many cells
        if is_grid:
            self.last = np.arange(width - 1, len(marks), width)
            self.widths = np.full(records, width, np.int32)
        else:
            self.last = np.flatnonzero(self._is_line_end(marks))
            self.widths = np.diff(self.last, prepend=-1)
            line_ends = marks[self.last]
        self.offsets = np.zeros(records + 1, np.int32)
        self.offsets[1:] = line_ends + 1
        if self.offsets[-1] < len(raw):
            self.lines -= count_lines(raw[self.offsets[-1] :])

    def _line_ends(self, span: slice) -> Mask:
        """Which bytes of a span end a line: an LF, or a CR with no LF after it."""
        is_end: Mask = self.data[span] == LF
        if self.has_returns:
            lone = self.data[span] == CR
            following = self.data[span.start + 1 : span.stop + 1]
            lone[: len(following)] &= following != LF
            is_end |= lone
        return is_end

    def _marks_outside_quotes(self) -> tuple[Array, int]:
        """The separators and line ends, and how many of them are line ends."""
        ends = bitmaps.pack(self.data == LF)
        followers = ends  # the bytes that may follow a closing quote
        if self.has_returns:
            returns = bitmaps.pack(self.data == CR)
            ends, followers = ends | returns & ~bitmaps.before(ends), ends | returns
        separators = bitmaps.pack(self.data == self.syntax.delimiter)
        marks = ends | separators
        outside, self.left_open = _outside_quotes(
            self.data, followers | separators, self.syntax.spaced
        )
        self.lines = bitmaps.count(ends)
        return bitmaps.positions(marks & outside), bitmaps.count(ends & outside)

    def _marks_of_long_separators(self) -> tuple[Array, int]:
        """As `_marks_outside_quotes`, for separators that may take several bytes."""
        is_mark = self._line_ends(slice(0, len(self.data)))
        ends = bitmaps.pack(is_mark)
        self.lines = bitmaps.count(ends)
        starts, stops = self._runs
        if self.syntax.aligned:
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
            if self.syntax.doubled:  # a lone colon bounds no cell
                bounds = marks | bitmaps.pack(np.roll(is_mark, -1) & self._is_separator(self.data))
            outside, self.left_open = _outside_quotes(self.data, bounds, spaced=False)
            marks &= outside
            ends &= outside
        return bitmaps.positions(marks), bitmaps.count(ends)

    def _is_separator(self, data: Array) -> Array:
        found: Array = data == (self.syntax.delimiter or 0)
        return found | (data == TAB) if self.syntax.aligned else found

    @cached_property
    def _runs(self) -> tuple[Array, Array]:
        """Where each run of separator bytes starts and stops, as two arrays of shape (runs,)."""
        edges = np.flatnonzero(np.diff(self._is_separator(self.data), prepend=False, append=False))
        return edges[::2].copy(), edges[1::2].copy()

    def _run_at(self, positions: Array) -> Array:
        return np.searchsorted(self._runs[0], positions, "right") - 1

    def _all_marks(self) -> tuple[Array, int]:
        """As `_marks_outside_quotes`, for text with no quotes, in steps that fit the CPU cache."""
        marks = np.empty(len(self.data), np.int32)
        count = 0
        for start in range(0, len(self.data), LIMITS.index_slice_bytes):
            span = slice(start, start + LIMITS.index_slice_bytes)
            is_mark = self._line_ends(span)
            self.lines += int(np.count_nonzero(is_mark))
            if self.syntax.delimiter is not None:
                is_mark |= self.data[span] == self.syntax.delimiter
            found = np.flatnonzero(is_mark)
            np.add(found, start, out=marks[count : count + len(found)], casting="unsafe")
            count += len(found)
        return marks[:count], self.lines

    def _is_line_end(self, marks: Array) -> Mask:
        return ~self._is_separator(self.data.take(marks))

    def records(self) -> pa.Array:
        """Each record with its line end, as a binary array."""
        return from_offsets(self.data, self.offsets)

    def line_of(self, record: int) -> int:
        """The number of lines before a record."""
        return count_lines(self.raw[: self.offsets[record]])

    def content_ends(self, ends: Array) -> Array:
        """Move marks back to the first byte of their CRLF or separator."""
        if self.has_returns:
            ends = ends - ((self.data[ends] == LF) & (self.data[ends - 1] == CR) & (ends > 0))
        if self.syntax.doubled:
            ends = ends - self._is_separator(self.data[ends])
        if self.syntax.aligned:
            padded = self._is_separator(self.data[ends - 1]) & (ends > 0)
            ends = ends.copy()
            ends[padded] = self._runs[0][self._run_at(ends[padded] - 1)]
        return ends

    def spans(
        self, records: RowIds | slice, columns: Sequence[int], by_row: bool = False
    ) -> tuple[Array, Array]:
        """Where the cells start and end, quotes included: two arrays of (records * columns,).

        The cells come column after column, or with `by_row` row after row.
        """
        if self.stride and isinstance(records, slice) and not by_row:
            by_column = self.marks.reshape(-1, self.stride).T
            starts = by_column[np.array(columns) - 1]
            starts += 1
            starts[np.array(columns) == 0] = self.offsets[:-1]
            return starts.ravel(), self.content_ends(by_column[list(columns)].ravel())
        last = self.last[records]
        first = last - self.widths[records] + 1
        wanted = np.array(columns, np.intp)
        cells = first[:, None] + wanted if by_row else wanted[:, None] + first
        is_short = len(last) and self.widths[records].min() <= max(columns)
        if is_short:
            last = last[:, None] if by_row else last
            absent = (cells > last).ravel()
            cells = np.minimum(cells, last)
        cells = cells.ravel()
        starts = self.marks[cells - 1] + 1
        ends = self.content_ends(self.marks[cells])
        if len(last) and first[0] == 0:
            starts[cells == 0] = 0
        return (np.where(absent, ends, starts) if is_short else starts), ends

    def cells(
        self,
        records: RowIds | slice,
        columns: Sequence[int],
        by_row: bool = False,
        most: int | None = None,
    ) -> pa.Array:
        """The cells, unquoted, in the order of `spans`. Those that a record lacks are empty.

        With `most`, only that many bytes of each are sure to be there and right.
        """
        data = self.data
        starts, ends = self.spans(records, columns, by_row)
        if self.syntax.spaced:
            padded = np.flatnonzero(data[starts] == SPACE)
            while len(padded):
                starts[padded] += 1
                padded = padded[data[starts[padded]] == SPACE]
        if self.syntax.aligned:
            indented = self._is_separator(data[starts])
            starts[indented] = self._runs[1][self._run_at(starts[indented])]
            starts = np.minimum(starts, ends)
        if most:
            ends = np.minimum(ends, starts + 2 * most + 4)  # enough even if each is a quote
        return self._unquoted(starts, ends) if self.has_quotes else from_spans(data, starts, ends)

    def _unquoted(self, starts: Array, ends: Array) -> pa.Array:
        """The cells in these spans, without their outer quotes and with doubled ones halved."""
        data = self.data
        quoted = data[starts] == QUOTE
        closed = quoted & (data[ends - 1] == QUOTE)
        cells = from_spans(data, starts + quoted, ends - closed)
        if not quoted.any():
            return cells
        text, offsets = offsets_of(cells)
        quotes = np.flatnonzero(text == QUOTE)
        if not len(quotes):
            return cells
        counts = np.diff(np.searchsorted(quotes, offsets))
        quotes = quotes[np.repeat(quoted, counts)]
        counts *= quoted
        owners = np.repeat(np.arange(len(counts)), counts)
        seconds = np.flatnonzero(ranges(np.zeros_like(counts), counts) & 1)
        twins = quotes[seconds]
        kept = from_spans(text, np.r_[0, twins + 1], np.r_[twins, len(text)])
        cells = from_offsets(offsets_of(kept)[0], offsets - running_total(counts // 2))
        # A quote without a twin closed the cell early, and what follows it is taken as it is.
        odd = counts % 2 == 1
        odd[owners[seconds[twins != quotes[seconds - 1] + 1]]] = True
        bounds = zip(starts[odd].tolist(), ends[odd].tolist(), strict=True)
        repaired = [_unquote(self.raw[start + 1 : end]) for start, end in bounds]
        return replace_where(cells, odd, from_bytes(repaired)) if repaired else cells


def _unquote(cell: bytes) -> bytes:
    match = _QUOTED_THEN_MORE.match(cell)
    assert match
    return match[1].replace(b'""', b'"') + match[2]


def _outside_quotes(data: Array, marks: Array, spaced: bool) -> tuple[Array, int | None]:
    """A bitmap of the bytes outside quotes, and the first quote that was probably left open.

    `marks` is a bitmap of the separators and line ends, wherever they are.
    """
    quotes = bitmaps.pack(data == QUOTE)
    starts = bitmaps.after(marks)  # of cells
    starts[0] |= 1
    if spaced:
        spaces = bitmaps.pack(data == SPACE)
        reached = bitmaps.after(starts & spaces)
        while reached.any():
            starts |= reached
            reached = bitmaps.after(reached & spaces)
    toggles = quotes  # those that open or close a cell
    inside = bitmaps.between(toggles)
    if (quotes & inside & ~(starts | bitmaps.after(quotes))).any():
        toggles = _toggles_among_strays(bitmaps.positions(quotes), bitmaps.unpack(starts))
        inside = bitmaps.between(toggles)
    outside = ~inside
    runs_on = bitmaps.after(toggles & outside) & ~(marks | quotes)
    if not runs_on.any():
        return outside, None
    followers = bitmaps.positions(runs_on)
    openers = bitmaps.positions(toggles & inside & starts)
    return outside, _left_open(data, openers, followers[followers < len(data)])


def _toggles_among_strays(quotes: Array, starts_cell: Array) -> Array:
    """A bitmap of the quotes that open or close a cell, if some are plain text, as in `5" disk`.

    An even run of quotes changes nothing. An odd run at the start of a cell flips inside and
    outside. Any other odd run leaves the reader outside.
    """
    firsts = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
    lengths = np.diff(firsts, append=len(quotes))
    odd = lengths % 2 == 1
    runs = quotes[firsts[odd]]
    lengths = lengths[odd]
    flips = starts_cell[runs]
    flipped = np.cumsum(flips)
    inside = (flipped - np.maximum.accumulate(flipped * ~flips)) % 2 == 1
    changes = np.diff(inside, prepend=False)
    toggles = np.zeros(len(starts_cell), bool)
    toggles[np.where(inside, runs, runs + lengths - 1)[changes]] = True
    return bitmaps.pack(toggles)[:-1]


def _left_open(data: Array, openers: Array, followers: Array) -> int | None:
    """The first quote that runs over a line end, and is closed by a later cell's opening quote."""
    followers = followers[(data[followers] != CR) & (data[followers] != SPACE)]
    if not len(followers):
        return None
    opener = openers[np.maximum(np.searchsorted(openers, followers) - 1, 0)]
    line_ends = np.flatnonzero((data == LF) | (data == CR))
    spans_lines = np.searchsorted(line_ends, opener) < np.searchsorted(line_ends, followers)
    return int(opener[spans_lines][0]) if spans_lines.any() else None
