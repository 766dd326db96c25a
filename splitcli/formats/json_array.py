"""A file that is one JSON array of objects. Each element is a row, and is copied as bytes.

Elements are found without parsing them: a running sum of the brackets outside strings returns to
zero at the end of each. That takes linear time, and memory for one block of the file.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from splitcli.arrays.interop import from_spans, join_string_runs, matches, offsets_of
from splitcli.arrays.json_index import JsonIndex
from splitcli.arrays.types import Array, RowIds
from splitcli.errors import InputError
from splitcli.formats.base import Batch, Chunk, Source
from splitcli.formats.files import File
from splitcli.formats.json import JsonBatch, JsonSource, converted_records, first_text
from splitcli.formats.lines import LineOutput, TextChunk
from splitcli.formats.writing import Columns, Output, Writer
from splitcli.limits import LIMITS
from splitcli.recipe import Dialect
from splitcli.storage.checksums import HashingWriter

_SPACE = r"[ \t\r\n]*"
_WHITESPACE = b" \t\r\n"
_OPENING = re.compile(rb"\s*+(\[\s*+)")
_CUT_OFF = "the array is cut off, or a quote or bracket is left open."
_TOO_LONG = "it is over the limit of 64 MiB. Is a quote or bracket left open?"
_NO_ELEMENT = "expected a comma and an object, or the end of the array and of the file."


class _Punctuation(NamedTuple):
    """What an array has around its elements, with the spaces and line ends."""

    opening: bytes = b"[\n"
    separator: bytes = b",\n"
    closing: bytes = b"\n]\n"


class _Stretch(NamedTuple):
    """Some whole elements: their byte offsets in the file, and their rows."""

    start: int
    stop: int
    first_row: int
    rows: int


class JsonArray(JsonSource):
    """An array of objects. Opening it reads every element, since any may bring a new key."""

    formats = ("json",)
    format = "json"
    # An added key goes before the line end and indent that precede the closing brace.
    object_end = r"\s*\}$"
    record_end = b""

    @staticmethod
    def claims(file: File) -> bool:
        return bool(re.match(rb"\s*\[\s*([{\[]|\]\s*$)", first_text(file)))

    def __init__(self, file: File, reading: Dialect, like: Source | None) -> None:
        super().__init__(file, reading, like)
        opening = _OPENING.match(file.head, self.start)
        assert opening
        self.punctuation = _Punctuation(opening[1], b"," + opening[1][1:])
        self.stretches: list[_Stretch] = []
        self._read_elements(opening.end())

    def _read_elements(self, position: int) -> None:
        """Cut the array into stretches, check it and learn its keys, from its first element on."""
        rows = 0
        size = LIMITS.text_chunk_bytes
        while True:
            raw = self.file.read(position, min(position + size, self.stop))
            starts, ends, is_open = _element_spans(raw)
            if len(starts):
                self._add_stretch(raw, starts, ends, position, rows)
                position += int(ends[-1])
                rows += len(starts)
                size = LIMITS.text_chunk_bytes
            elif position + size >= self.stop:
                break
            elif size > LIMITS.most_record_bytes:
                raise self._error(rows, _TOO_LONG if is_open else _NO_ELEMENT)
            else:
                size = min(2 * size, LIMITS.most_record_bytes + LIMITS.text_chunk_bytes)
        if raw.strip(_WHITESPACE) != b"]":
            is_cut_off = is_open or b"]" not in raw
            raise self._error(rows, _CUT_OFF if is_cut_off else _NO_ELEMENT)
        self.punctuation = self.punctuation._replace(closing=raw)

    def _add_stretch(self, raw: bytes, starts: Array, ends: Array, offset: int, row: int) -> None:
        """Take in the elements of `raw`, a block that begins at `offset`, after `row` elements."""
        data = np.frombuffer(raw, np.uint8)
        gaps = from_spans(data, np.r_[0, ends[:-1]], starts)
        is_comma = matches(gaps, f"{_SPACE},{_SPACE}").copy()
        if row == 0:
            is_comma[0] = starts[0] == 0
        if not is_comma.all():
            raise self._error(row + int(is_comma.argmin()), _NO_ELEMENT)
        if row <= 1 < row + len(gaps):
            self.punctuation = self.punctuation._replace(separator=gaps[1 - row].as_py())
        stretch = _Stretch(offset + int(starts[0]), offset + int(ends[-1]), row, len(starts))
        self.learn_keys(ArrayChunk(self, stretch), from_spans(data, starts, ends))
        self.stretches.append(stretch)

    def _error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.name}, element {row + 1}: {message}")

    def chunks(self) -> list[Chunk]:
        return [ArrayChunk(self, stretch) for stretch in self.stretches]

    def output(self, sources: Sequence[Source], changed: pa.Schema) -> Output:
        file = self.file
        punctuation = self.punctuation._replace(opening=self.bom + self.punctuation.opening)
        return _ArrayOutput(punctuation, JsonBatch.rewritten, file.compression, file.encoding)

    @classmethod
    def conversion(cls, name: str, schema: pa.Schema, compression: str | None) -> Output:
        return _ArrayOutput(_Punctuation(), partial(converted_records, b""), compression)


class ArrayChunk(TextChunk):
    """A stretch of an array. The first reading finds where each element lies in it."""

    source: JsonArray

    def __init__(self, source: JsonArray, stretch: _Stretch) -> None:
        self.source = source
        self.stretch = stretch
        self.rows = stretch.rows
        self.size = stretch.stop - stretch.start
        self.spans: Array | None = None  # int32 of shape (2, rows): starts and ends

    def records(self, rows: RowIds | None = None) -> pa.Array:
        """The bytes of all elements, or of the ascending `rows`, as a binary array."""
        file = self.source.file
        offset = self.stretch.start
        if self.spans is None:
            raw = file.read(offset, self.stretch.stop)
            starts, ends, _ = _element_spans(raw)
            if len(starts) != self.rows:
                raise file.changed()
            self.spans = np.array([starts, ends], np.int32)
            if rows is None:
                return from_spans(np.frombuffer(raw, np.uint8), starts, ends)
        starts, ends = self.spans if rows is None else self.spans[:, rows]
        raw = file.read(offset + int(starts[0]), offset + int(ends[-1]))
        return from_spans(np.frombuffer(raw, np.uint8), starts - starts[0], ends - starts[0])

    def batches(self, names: Sequence[str], rows: RowIds | None = None) -> Iterator[Batch]:
        yield JsonBatch(self.source, self.records(rows))

    def position(self, row: int) -> str:
        return f"element {self.stretch.first_row + row + 1}"


def _element_spans(raw: bytes) -> tuple[Array, Array, bool]:
    """Where the whole objects and arrays of a block start and end, and whether another is open.

    The block must begin between two elements. Both arrays have shape (elements,).
    """
    brackets, opens, depths = JsonIndex(np.frombuffer(raw, np.uint8)).brackets
    in_array = np.minimum.accumulate(depths) >= 0
    starts = brackets[in_array & opens & (depths == 1)]
    ends = brackets[in_array & (depths == 0)] + 1
    return starts[: len(ends)], ends, len(starts) > len(ends)


class _ArrayOutput(LineOutput):
    """Writes records as the elements of an array."""

    def __init__(
        self,
        punctuation: _Punctuation,
        encode: Callable[[Any, Columns], pa.Array],
        compression: str | None,
        encoding: str = "utf-8",
    ) -> None:
        super().__init__("json", b"", encode, compression, encoding)
        self.punctuation = punctuation

    def prepare(self, payload: pa.RecordBatch) -> Any:
        records = payload.column(0)
        joined = join_string_runs(records, np.array([len(records)]), self.punctuation.separator)
        return self.stored(offsets_of(joined)[0].data)

    def writer(self, stream: HashingWriter) -> Writer:
        return _ArrayWriter(stream, _Punctuation(*map(self.stored, self.punctuation)))


class _ArrayWriter:
    """Puts punctuation, already encoded and compressed, around runs of elements."""

    def __init__(self, stream: HashingWriter, punctuation: _Punctuation) -> None:
        self.stream = stream
        self.punctuation = punctuation
        self.is_empty = True
        stream.write(punctuation.opening)

    def write(self, elements: Any) -> None:
        if not self.is_empty:
            self.stream.write(self.punctuation.separator)
        self.stream.write(elements)
        self.is_empty = False

    def close(self) -> None:
        self.stream.write(self.punctuation.closing)
