"""What CSV and JSON Lines share: records that end in a line end, and are copied as bytes."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from splitcli.arrays.bridge import from_offsets, offsets_of, running_total, take
from splitcli.arrays.types import Array
from splitcli.errors import InputError
from splitcli.formats.base import Batch, Flaw, Piece
from splitcli.formats.file_source import FileSource
from splitcli.formats.files import MOST_RECORD_BYTES
from splitcli.formats.text.record_index import Dialect, RecordIndex, count_lines

PIECE_BYTES, _PIECE_ROWS = 1 << 20, 30_000
_REMOTE_PIECE_BYTES = 16 << 20
_WINDOW = 1 << 13
TOO_LONG = "a record is over the limit of 64 MiB. Is a quote left open?"
UNCLOSED = "a quote is opened and never closed. If quotes are plain text here, give --no-quotes."
_LINE_END = rb"(?:\r?\n|\r(?=[^\n]))"
_ANY_LINE_END = re.compile(_LINE_END)
# A lone quote in mid-cell leaves any reader outside quotes; the record's end is found from there.
_END_AFTER_QUOTE = re.compile(rb'(?<=[^"\r\n,;\t| ])"(?!")(?:[^"\r\n]++|"[^"]*+")*+' + _LINE_END)


class LineSource(FileSource):
    dialect: Dialect
    start = 0  # where the rows begin
    stop: int  # and where they end
    first_line = 1
    line_end = b"\n"

    @abstractmethod
    def batch(self, index: RecordIndex, records: Array | slice) -> Batch: ...

    @abstractmethod
    def sift(self, index: RecordIndex) -> dict[str, Array]:
        """The odd records of a block, by kind. Kinds named "...-skipped" are not rows."""

    def pieces(self) -> list[Piece]:
        # A piece has a fixed cost, and a large one falls out of the cache. Rows set the balance.
        head = self.file.head
        row_bytes = len(head) // (head.count(self.line_end) + 1)
        step = max(PIECE_BYTES, min(row_bytes * _PIECE_ROWS, 4 * PIECE_BYTES))
        step = _REMOTE_PIECE_BYTES if self.file.plain.remote else step
        cuts = [self.start]
        while cuts[-1] + step < self.stop:
            cuts.append(self._guess_record_start(cuts[-1] + step))
        stops = [*cuts[1:], self.stop]
        return [
            LinePiece(self, *span) for span in zip(cuts, stops, strict=True) if span[0] < span[1]
        ]

    def _guess_record_start(self, position: int) -> int:
        """A wrong guess costs time only: the piece before finds it out."""
        size, limit = _WINDOW, position + MOST_RECORD_BYTES
        while position <= limit:
            window = self.file.read(position, stop := min(position + size, self.stop))
            quoted = self.dialect.quotes and b'"' in window
            if end := (quoted and _END_AFTER_QUOTE.search(window)) or _ANY_LINE_END.search(window):
                return position + end.end()
            if stop == self.stop:
                return stop
            position, size = stop - 1, min(size * 8, _REMOTE_PIECE_BYTES)
        starts = range(0, limit - MOST_RECORD_BYTES, PIECE_BYTES)
        line = 1 + sum(count_lines(self.file.read(at, at + PIECE_BYTES)) for at in starts)
        raise InputError(f"{self.name}, line {line}: {TOO_LONG}")


class LinePiece(Piece):
    source: LineSource

    def __init__(self, source: LineSource, start: int, stop: int) -> None:
        self.source, self.start, self.stop, self.size = source, start, stop, stop - start
        self.rows = self.lines = self.first_line = 0
        self.offsets: Array | None = None  # of every record, known after the first reading
        self.kept: Array | None = None  # the records that are rows, unless all are
        self.odd: dict[str, tuple[int, int]] = {}

    def _load(self) -> bytes:
        raw = self.source.file.read(self.start, self.stop)
        return raw + self.source.line_end if raw and raw[-1] not in b"\r\n" else raw

    def batches(self, names: Sequence[str], rows: Array | None = None) -> Iterator[Batch]:
        raw = self._load() if rows is None else offsets_of(self.records(rows))[0].tobytes()
        index = RecordIndex(raw, self.source.dialect, len(self.source.names))
        if self.offsets is None:
            self._survey(index)
        if self.rows:
            kept = self.kept if rows is None else None
            yield self.source.batch(index, slice(None) if kept is None else kept)

    def batch_with(self, others: Sequence[Piece], names: Sequence[str]) -> Batch | None:
        pieces = [piece for piece in (self, *others) if isinstance(piece, LinePiece)]
        raws = [piece._load() for piece in pieces]
        index = RecordIndex(b"".join(raws), self.source.dialect, len(self.source.names))
        bounds = running_total(np.array([len(raw) for raw in raws]))
        firsts = np.searchsorted(index.offsets, bounds)
        # Anything odd is left to the reading of each piece alone, which knows its lines.
        if index.left_open is not None or (index.offsets.take(firsts, mode="clip") != bounds).any():
            return None
        if any(map(len, self.source.sift(index).values())):
            return None
        for piece, raw, first, last in zip(pieces, raws, firsts, firsts[1:], strict=False):
            piece.offsets = index.offsets[first : last + 1] - index.offsets[first]
            piece.rows = piece.lines = int(last - first)
            if index.lines != len(index.last):
                piece.lines = count_lines(raw)
        return self.source.batch(index, slice(None))

    def head(self, rows: int) -> Batch | None:
        return next(LinePiece(self.source, self.start, self.start + self.size).batches([]), None)

    def _survey(self, index: RecordIndex) -> None:
        def line_at(offset: int) -> int:
            return count_lines(index.raw[:offset])

        end = int(index.offsets[-1])
        if index.left_open is not None:
            raise Flaw(line_at(index.left_open), UNCLOSED)
        if len(index.raw) > MOST_RECORD_BYTES:
            lengths = np.diff(index.offsets, append=len(index.raw))
            if lengths.max() > MOST_RECORD_BYTES:
                raise Flaw(line_at(index.offsets[lengths.argmax()]), TOO_LONG)
        odd = {kind: found for kind, found in self.source.sift(index).items() if len(found)}
        if end < len(index.raw):
            if fault := self._never_closed(self.start + end):
                raise Flaw(line_at(max(end, index.marks[-1:].sum() + 1)), fault)
            self.stop = self.start + end  # the cut fell inside quotes; the next piece takes over
        self.odd = {kind: (len(at), line_at(index.offsets[at[0]])) for kind, at in odd.items()}
        self.offsets, self.lines, self.rows = index.offsets, index.lines, len(index.last)
        if skipped := [found for kind, found in odd.items() if kind.endswith("skipped")]:
            self.kept = np.delete(np.arange(self.rows, dtype=np.int32), np.concatenate(skipped))
            self.rows = len(self.kept)

    def _never_closed(self, record_start: int) -> str | None:
        """What is wrong, if no quote that could close the last record comes within the limit."""
        file, step = self.source.file, PIECE_BYTES // 4
        stop = min(self.source.stop, record_start + MOST_RECORD_BYTES)
        if any(b'"' in file.read(at, min(at + step, stop)) for at in range(self.stop, stop, step)):
            return None
        return UNCLOSED if stop == self.source.stop else TOO_LONG

    def records(self, rows: Array | None = None) -> pa.Array:
        assert self.offsets is not None
        raw = self._load()
        if len(raw) != self.offsets[-1]:
            raise self.source.file.changed()
        if self.kept is not None:
            rows = self.kept if rows is None else self.kept[rows]
        records = from_offsets(raw, self.offsets)
        return records if rows is None else take(records, rows)

    def follows(self, previous: Piece | None) -> bool:
        if not isinstance(previous, LinePiece):
            self.first_line = self.source.first_line
            return True
        self.first_line = previous.first_line + previous.lines
        return previous.stop == self.start

    def restarted(self, previous: Piece) -> Piece:
        assert isinstance(previous, LinePiece)
        return LinePiece(self.source, previous.stop, self.start + self.size)

    def blame(self, flaw: Flaw) -> InputError:
        return InputError(f"{self.source.name}, line {self.first_line + flaw.line}: {flaw.message}")

    def oddities(self) -> dict[str, tuple[int, int]]:
        return {kind: (count, self.first_line + line) for kind, (count, line) in self.odd.items()}

    def position(self, row: int) -> str:
        assert self.offsets is not None
        offset = self.offsets[row if self.kept is None else self.kept[row]]
        return f"line {self.first_line + count_lines(self._load()[:offset])}"
