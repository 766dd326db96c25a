"""What CSV and JSON Lines share: records that end in a line end, and are copied as bytes.

A file is cut into chunks without being read, at line ends that probably end a record. If a cut
turns out to lie inside quotes, the chunk before it stops early and the next one is restarted.
"""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from splitcli.arrays.interop import from_offsets, offsets_of, running_total, take
from splitcli.arrays.types import Array, Counts, RowIds
from splitcli.errors import InputError, Notice, counted, quote
from splitcli.formats.base import Batch, Chunk, Flaw, Oddity
from splitcli.formats.file_source import FileSource
from splitcli.formats.files import File, compress, error_handler
from splitcli.formats.records import RecordIndex, Syntax, count_lines
from splitcli.formats.writing import Columns, Edit, Output, Writer
from splitcli.limits import LIMITS
from splitcli.storage.checksums import HashingWriter

_CHUNK_ROWS = 30_000
_REMOTE_CHUNK_BYTES = 16 << 20
_READER_BYTES_PER_BYTE = 8  # with a chunk's index, and the cells that are cut from it
_WINDOW_BYTES = 1 << 13
_SEEK_BYTES = 1 << 16  # a shorter gap is read, since that is cheaper than another request
_TAIL_BYTES = 1 << 16
MOST_FOOTER_LINES = 10
TOO_LONG = "a record is over the limit of 64 MiB. Is a quote left open?"
UNCLOSED = "a quote is opened and never closed. If quotes are plain text here, give --no-quotes."
_LINE_END = rb"(?:\r?\n|\r(?=[^\n]))"
_ANY_LINE_END = re.compile(_LINE_END)
# A lone quote in mid-cell leaves any reader outside quotes; the record's end is found from there.
_END_AFTER_QUOTE = re.compile(rb'(?<=[^"\r\n,;\t| ])"(?!")(?:[^"\r\n]++|"[^"]*+")*+' + _LINE_END)
FENCE = rb"(?:```+|~~~+)"  # Markdown's, as around a table that was pasted from a chat
_BREAK = rb"(?:\r\n?+|\n)"
# Any fence at the top of a file or, below a few lines of prose, one that names a table's format.
OPENING_FENCE = re.compile(
    rb'(?:\s*+%s[ \t]*\w*|(?:[^"\r\n]*+%s){1,6}?%s(?:csv|tsv|jsonl?))[ \t]*%s'
    % (FENCE, _BREAK, FENCE, _BREAK)
)
_CLOSING_FENCE = re.compile(rb"\s*%s\s*" % FENCE)


class LineSource(FileSource):
    """A file of text whose rows lie between the byte offsets `start` and `stop`."""

    syntax: Syntax
    start = 0
    stop: int
    first_line = 1  # the number of the line at `start`
    line_end = b"\n"

    @abstractmethod
    def batch(self, index: RecordIndex, records: RowIds | slice) -> Batch:
        """Some records of a block, as a batch."""

    @abstractmethod
    def odd_records(self, index: RecordIndex) -> dict[str, RowIds]:
        """The unusual records of a block, by kind. Kinds named "...-skipped" are not rows."""

    def chunks(self) -> list[Chunk]:
        # A chunk has a fixed cost, and a large one falls out of the cache. Rows set the balance.
        head = self.file.head
        row_bytes = len(head) // (head.count(self.line_end) + 1)
        longest = (4 if self.is_streamed else 6) * LIMITS.text_chunk_bytes
        step = max(LIMITS.text_chunk_bytes, min(row_bytes * _CHUNK_ROWS, longest))
        step = _REMOTE_CHUNK_BYTES if self.file.plain.remote else step
        cuts = [self.start]
        while cuts[-1] + step < self.stop:
            cuts.append(self.guess_record_start(cuts[-1] + step))
        spans = pairwise([*cuts, self.stop])
        return [LineChunk(self, start, stop) for start, stop in spans if start < stop]

    def guess_record_start(self, position: int) -> int:
        """The offset of a likely start of a record, at or after `position`."""
        size = _WINDOW_BYTES
        limit = position + LIMITS.most_record_bytes
        while position <= limit:
            stop = min(position + size, self.stop)
            window = self.file.read(position, stop)
            quoted = self.syntax.quotes and b'"' in window
            if end := (quoted and _END_AFTER_QUOTE.search(window)) or _ANY_LINE_END.search(window):
                return position + end.end()
            if stop == self.stop:
                return stop
            position = stop - 1
            size = min(size * 8, _REMOTE_CHUNK_BYTES)
        starts = range(0, limit - LIMITS.most_record_bytes, LIMITS.text_chunk_bytes)
        line = 1 + sum(
            count_lines(self.file.read(at, at + LIMITS.text_chunk_bytes)) for at in starts
        )
        raise InputError(f"{self.name}, line {line}: {TOO_LONG}")


class TextChunk(Chunk):
    """A chunk whose rows can be copied as bytes."""

    @abstractmethod
    def records(self) -> pa.Array:
        """Every row's bytes, as a binary array."""


class LineChunk(TextChunk):
    """The records between two byte offsets. The first reading finds where each one starts."""

    source: LineSource
    joins_rows = True

    def __init__(self, source: LineSource, start: int, stop: int) -> None:
        self.source = source
        self.start = start
        self.stop = stop
        self.size = stop - start
        self.rows = self.lines = self.first_line = 0
        self.offsets: Array | None = None  # int32 of shape (records + 1,), counted from `start`
        self.kept: RowIds | None = None  # the records that are rows, unless all are
        self.odd: dict[str, Oddity] = {}  # with lines counted from `first_line`

    def _load(self, begin: int = 0, end: int | None = None) -> bytes:
        """The chunk's bytes, or some records' bytes. A last line that lacks its end gets one."""
        stop = self.stop if end is None else min(self.start + end, self.stop)
        raw = self.source.file.read(self.start + begin, stop)
        return raw + self.source.line_end if raw and raw[-1] not in b"\r\n" else raw

    def most_readers(self, names: Sequence[str] | None = None) -> int:
        budget = LIMITS.stream_readers_bytes if self.source.is_streamed else LIMITS.readers_bytes
        return max(2, budget // (_READER_BYTES_PER_BYTE * self.size + 1))

    def _index(self, raw: bytes) -> RecordIndex:
        return RecordIndex(raw, self.source.syntax, len(self.source.names))

    def batches(self, names: Sequence[str], rows: RowIds | None = None) -> Iterator[Batch]:
        if rows is not None:
            yield from self.rows_with([], names, [rows])
            return
        index = self._index(self._load())
        if self.offsets is None:
            self._learn_records(index)
        if self.rows:
            yield self.source.batch(index, slice(None) if self.kept is None else self.kept)

    def rows_with(
        self, others: Sequence[Chunk], names: Sequence[str], rows: Sequence[RowIds]
    ) -> Iterator[Batch]:
        chunks = [chunk for chunk in (self, *others) if isinstance(chunk, LineChunk)]
        raw = b"".join(map(LineChunk._load_rows, chunks, rows, strict=True))
        yield self.source.batch(self._index(raw), slice(None))

    def _load_rows(self, rows: RowIds) -> bytes:
        """The bytes of some ascending rows. Long stretches between them are not read."""
        assert self.offsets is not None
        records = rows if self.kept is None else self.kept[rows]
        gaps = self.offsets[records[1:]] - self.offsets[records[:-1] + 1]
        longest = _REMOTE_CHUNK_BYTES if self.source.file.plain.remote else _SEEK_BYTES
        texts = []
        for run in np.split(records, np.flatnonzero(gaps > longest) + 1):
            stretch = self._records_between(self.offsets[run[0] : run[-1] + 2])
            texts.append(offsets_of(take(stretch, run - run[0]))[0].data)
        return b"".join(texts)

    def _records_between(self, offsets: Array) -> pa.Array:
        begin, end = int(offsets[0]), int(offsets[-1])
        if self.start + end <= self.stop:
            raw = self.source.file.read_buffer(self.start + begin, self.start + end)
        else:  # the last line lacks its end
            raw = self._load(begin, end)
        if len(raw) != end - begin:
            raise self.source.file.changed()
        return from_offsets(raw, offsets - begin if begin else offsets)

    def records(self) -> pa.Array:
        """Every row's bytes with its line end, as a binary array."""
        assert self.offsets is not None
        records = self._records_between(self.offsets)
        return records if self.kept is None else take(records, self.kept)

    def batch_with(self, others: Sequence[Chunk], names: Sequence[str]) -> Batch | None:
        chunks = [chunk for chunk in (self, *others) if isinstance(chunk, LineChunk)]
        raws = [chunk._load() for chunk in chunks]
        index = self._index(b"".join(raws))
        bounds = running_total(np.array([len(raw) for raw in raws]))
        firsts = np.searchsorted(index.offsets, bounds)
        # Anything odd is left to the reading of each chunk alone, which knows its lines.
        if index.left_open is not None or (index.offsets.take(firsts, mode="clip") != bounds).any():
            return None
        if any(map(len, self.source.odd_records(index).values())):
            return None
        for chunk, raw, first, last in zip(chunks, raws, firsts, firsts[1:], strict=False):
            chunk.offsets = index.offsets[first : last + 1] - index.offsets[first]
            chunk.rows = chunk.lines = int(last - first)
            if index.lines != len(index.last):
                chunk.lines = count_lines(raw)
        return self.source.batch(index, slice(None))

    @property
    def head_size(self) -> int:
        if self.size <= 2 * LIMITS.text_chunk_bytes:
            return self.size
        stop = self.source.guess_record_start(self.start + LIMITS.text_chunk_bytes)
        return min(stop - self.start, self.size)

    def head(self, rows: int) -> Batch | None:
        head = LineChunk(self.source, self.start, self.start + self.head_size)
        return next(head.batches([]), None)

    def _learn_records(self, index: RecordIndex) -> None:
        """Check the chunk's records, and note where they are and which of them are rows."""
        if index.left_open is not None:
            raise Flaw(count_lines(index.raw[: index.left_open]), UNCLOSED)
        if len(index.raw) > LIMITS.most_record_bytes:
            lengths = np.diff(index.offsets, append=len(index.raw))
            if lengths.max() > LIMITS.most_record_bytes:
                raise Flaw(index.line_of(int(lengths.argmax())), TOO_LONG)
        odd = {kind: found for kind, found in self.source.odd_records(index).items() if len(found)}
        end = int(index.offsets[-1])
        if end < len(index.raw):
            if fault := self._never_closed(self.start + end):
                last_cell = index.marks[-1] + 1 if len(index.marks) else 0
                raise Flaw(count_lines(index.raw[: max(end, last_cell)]), fault)
            self.stop = self.start + end  # the cut fell inside quotes; the next chunk takes over
        self.odd = {kind: Oddity(len(at), index.line_of(at[0])) for kind, at in odd.items()}
        self.offsets = index.offsets
        self.lines = index.lines
        self.rows = len(index.last)
        if skipped := [found for kind, found in odd.items() if kind.endswith("skipped")]:
            self.kept = np.delete(np.arange(self.rows, dtype=np.int32), np.concatenate(skipped))
            self.rows = len(self.kept)

    def _never_closed(self, record_start: int) -> str | None:
        """What is wrong, if no quote that could close the last record comes within the limit."""
        file = self.source.file
        step = LIMITS.text_chunk_bytes // 4
        stop = min(self.source.stop, record_start + LIMITS.most_record_bytes)
        if any(b'"' in file.read(at, min(at + step, stop)) for at in range(self.stop, stop, step)):
            return None
        return UNCLOSED if stop == self.source.stop else TOO_LONG

    def follows(self, previous: Chunk | None) -> bool:
        if not isinstance(previous, LineChunk):
            self.first_line = self.source.first_line
            return True
        self.first_line = previous.first_line + previous.lines
        return previous.stop == self.start

    def restarted(self, previous: Chunk) -> Chunk:
        assert isinstance(previous, LineChunk)
        return LineChunk(self.source, previous.stop, self.start + self.size)

    def blame(self, flaw: Flaw) -> InputError:
        return InputError(f"{self.source.name}, line {self.first_line + flaw.line}: {flaw.message}")

    def oddities(self) -> dict[str, Oddity]:
        return {
            kind: Oddity(odd.records, self.first_line + odd.line) for kind, odd in self.odd.items()
        }

    def position(self, row: int) -> str:
        return f"line {self.line_numbers(np.array([row]))[0]}"

    def line_numbers(self, rows: RowIds) -> Counts:
        assert self.offsets is not None
        offsets = self.offsets[rows if self.kept is None else self.kept[rows]]
        data = np.frombuffer(self._load()[: offsets.max() + 1], np.uint8)
        is_line_end = data == ord("\n")
        is_line_end[:-1] |= (data[:-1] == ord("\r")) & ~is_line_end[1:]
        return np.asarray(self.first_line + np.searchsorted(np.flatnonzero(is_line_end), offsets))


class LineOutput(Output):
    """Writes records as the bytes that they were, below a `header`.

    If there is an edit, `encode` makes the records from a batch and its new columns.
    """

    def __init__(
        self,
        extension: str,
        header: bytes,
        encode: Callable[[Any, Columns], pa.Array],
        compression: str | None,
        encoding: str = "utf-8",
    ) -> None:
        self.suffix = f".{extension}.{compression}" if compression else f".{extension}"
        self.header = header
        self.encode = encode
        self.compression = compression
        self.encoding = encoding

    def payloads(self, chunk: Chunk, edit: Edit | None) -> Iterator[pa.RecordBatch]:
        if edit is None:
            assert isinstance(chunk, TextChunk)
            yield _payload(chunk.records())
            return
        done = 0
        for batch in chunk.batches(chunk.source.columns):
            yield _payload(self.encode(batch, edit(batch, done)))
            done += batch.rows

    def prepare(self, payload: pa.RecordBatch) -> Any:
        return self.stored(offsets_of(payload.column(0))[0].data)

    def stored(self, text: Any) -> Any:
        """UTF-8 bytes in the output's encoding and compression."""
        if self.encoding != "utf-8":
            errors = error_handler(self.encoding)
            text = str(text, "utf-8", errors).encode(self.encoding, errors)
        return compress(text, self.compression)

    def writer(self, stream: HashingWriter) -> Writer:
        stream.write(self.stored(self.header))
        return stream


def _payload(records: pa.Array) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([records], ["record"])


def last_lines(file: File, start: int, stop: int) -> Iterator[tuple[int, bytes]]:
    """The last whole lines between two offsets, from the end backwards, each with its offset."""
    begin = max(start, stop - _TAIL_BYTES)
    tail = file.head[begin:stop] if stop <= len(file.head) else file.read(begin, stop)
    lines = tail.splitlines(keepends=True)
    for line in reversed(lines if begin == start else lines[1:]):
        stop -= len(line)
        yield stop, line


def fence_start(file: File, start: int) -> int:
    """The offset of the line that closes a fence around the rows at `start`, else the size."""
    filled = [(at, line) for at, line in last_lines(file, start, file.size) if line.strip()]
    for offset, line in filled[:MOST_FOOTER_LINES]:
        if _CLOSING_FENCE.fullmatch(line):
            return offset
    return file.size


def title_notice(file: File, skipped: bytes) -> Notice:
    """Say that the lines `skipped`, which are not all blank, were left out above the table."""
    first = skipped.strip().splitlines()[0].decode("utf-8", "replace")
    lines = counted(count_lines(skipped), "line")
    message = f"Left out {lines} above the table in {file.origin.name}: {quote(first)}."
    return Notice("title-skipped", message)


def footer_notices(file: File, stop: int) -> list[Notice]:
    """Say what lies below the last row, which ends at `stop`."""
    if stop == file.size:
        return []
    lines = [line.strip() for line in file.read(stop, file.size).splitlines()]
    lines = [line for line in lines if line.strip(b',;|" \t')] or lines
    message = (
        f"Left out {counted(len(lines), 'line')} below the table in {file.origin.name}: "
        f"{quote(lines[0].decode('utf-8', 'replace'))}."
    )
    return [Notice("footer-skipped", message)]
