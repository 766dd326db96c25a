"""Rows that are JSON objects, whose keys are the columns, and JSON Lines, which has one a line.

Values are decoded no further than their JSON text, so that no number is rounded.
"""

import codecs
import json
import re
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cached_property, lru_cache, partial
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.hashing import combine, first_bytes, hash_values
from splitcli.arrays.interop import (
    from_bytes,
    from_spans,
    keep,
    map_columns,
    matches,
    offsets_of,
    replace_where,
    scalar,
    take,
    to_arrow,
    to_numpy,
)
from splitcli.arrays.sorting import row_slices
from splitcli.arrays.text import as_json
from splitcli.arrays.types import Hashes, RowIds
from splitcli.errors import InputError
from splitcli.executors import Threads
from splitcli.formats.base import Batch, Chunk, Flaw, Source
from splitcli.formats.file_source import FileSource, limit_columns
from splitcli.formats.files import File
from splitcli.formats.lines import (
    OPENING_FENCE,
    LineOutput,
    LineSource,
    fence_start,
    footer_notices,
    title_notice,
)
from splitcli.formats.records import RecordIndex, Syntax, count_lines
from splitcli.formats.writing import Columns, Output
from splitcli.inferred import TextLayout
from splitcli.recipe import Dialect

# Python writes NaN and Infinity bare. JSON has neither, so they pass the decoder as odd strings.
_WRAPPED = rb'"\u0000bare%s"'
_NON_FINITE = re.compile(rb'("(?:[^"\\]|\\.)*")|-?Infinity|NaN')
# So does half of a surrogate pair, which JSON allows and the decoder doesn't.
_ESCAPE = re.compile(rb"(?i)\\(?:ud[89ab]\w\w\\ud[c-f]\w\w|u(d[89a-f][0-9a-f]{2})|.)")
_WRAPPED_HALF = rb"\u0000half"
_ESCAPED_NUL = int.from_bytes(rb"\u0000", "little")  # with which both wrappings begin
_DECODED_ROWS = 1 << 10  # at a time, so that their objects stay in the CPU's cache
_TOO_DEEP = "a value is nested too deeply: keep it under 900 levels."
# The canonical spelling of a nested value. Ledgers store hashes of it, so it must never change.
_dump = json.JSONEncoder(sort_keys=True).encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode
_ASTRAL_ESCAPE = re.compile(rb"\\U([0-9a-f]{8})")
_WHOLE_NUMBERS = r"\[(0|-?[1-9]\d*)(, (0|-?[1-9]\d*))*\]"  # in that spelling already


class JsonSource(FileSource):
    """A file of JSON objects, which lie between the byte offsets `start` and `stop`."""

    object_end: str  # a pattern for the end of a record, before which new keys are put
    record_end: bytes  # what follows the closing brace in a record that is written anew

    def __init__(self, file: File, reading: Dialect, like: Source | None) -> None:
        super().__init__(file, reading, like)
        self.names = []
        self.text_layout = TextLayout(encoding=file.encoding)
        self.compares_kinds = reading.algorithm > 1  # whether 1 and "1" make rows differ
        self.bom = codecs.BOM_UTF8 if file.head.startswith(codecs.BOM_UTF8) else b""
        self.start = len(self.bom)
        self.stop = file.size
        if fence := OPENING_FENCE.match(file.head, self.start):
            self.start = fence.end()
            self.stop = fence_start(file, self.start)
            self.notices = [title_notice(file, fence[0]), *footer_notices(file, self.stop)]

    def learn_keys(self, chunk: Chunk, records: pa.Array) -> None:
        """Add the new keys of a chunk's records to `names`. Raise unless each is one object."""
        if _are_objects_with(tuple(self.names), records):  # which is faster than finding the keys
            return
        with suppress(ValueError, RecursionError):
            objects = _decode(_text_of(records), _decoder_for(None))
            if len(objects) == len(records):
                found = (key for row in objects for key in row)
                self.names = list(dict.fromkeys([*self.names, *found]))
                limit_columns(self.file, len(self.names))
                return
        for row, record in enumerate(records.to_pylist()):
            if fault := _fault(record):
                raise InputError(f"{self.name}, {chunk.position(row)}: {fault}")


def first_text(file: File) -> bytes:
    """The first bytes of a file, past any byte-order mark and Markdown fence."""
    head = file.head.removeprefix(codecs.BOM_UTF8)
    fence = OPENING_FENCE.match(head)
    return head[fence.end() :] if fence else head


class JsonLines(JsonSource, LineSource):
    """A JSON Lines file. Opening it reads every line, since any may bring a new key."""

    formats = ("jsonl",)
    format = "jsonl"
    syntax = Syntax(None, quotes=False)
    object_end = r"\}\s*$"
    record_end = b"\n"

    @staticmethod
    def claims(file: File) -> bool:
        head = first_text(file)
        if re.match(rb'\s*\{\s*\n\s*"', head):
            raise InputError(
                f"{file.name} starts with a JSON object of several lines. Save the rows as one "
                "array of objects, or as JSON Lines: an object a line."
            )
        is_named = re.search(r"\.(jsonl|ndjson)(\.\w+)?$", file.origin.name.lower())
        return bool(is_named or re.match(rb'\s*\{\s*("[^"\n]*"\s*:|\})', head))

    def __init__(self, file: File, reading: Dialect, like: Source | None) -> None:
        super().__init__(file, reading, like)
        self.first_line = 1 + count_lines(file.head[: self.start])
        self.line_end = b"\r\n" if b"\r\n" in file.head else b"\n"
        chunks, previous = self.chunks(), None
        for chunk in chunks[:1]:
            self._learn_from(chunk, previous)
            previous = chunk
        # Most files have no other keys than their first lines, which threads can confirm.
        threads = Threads().at_most(chunks[0].most_readers() if chunks else 1)
        confirm = partial(_has_only, tuple(self.names))
        with closing(threads.each(confirm, chunks[1:], "")) as confirmations:
            for chunk, is_confirmed in zip(chunks[1:], confirmations, strict=True):
                if is_confirmed:
                    chunk.follows(previous)
                else:
                    self._learn_from(chunk, previous)
                previous = chunk

    def _learn_from(self, chunk: Chunk, previous: Chunk | None) -> None:
        chunk.follows(previous)
        try:
            for records in _records_of(chunk):
                self.learn_keys(chunk, records)
        except Flaw as flaw:
            raise chunk.blame(flaw) from None

    def batch(self, index: RecordIndex, records: RowIds | slice) -> Batch:
        lines = index.records()
        return JsonBatch(self, lines if isinstance(records, slice) else take(lines, records))

    def odd_records(self, index: RecordIndex) -> dict[str, RowIds]:
        found = np.flatnonzero(index.data[index.offsets[:-1]] != ord("{"))
        return {"blank-skipped": found[matches(take(index.records(), found), r"\s*")]}

    def output(self, sources: Sequence[Source], changed: pa.Schema) -> Output:
        file = self.file
        return LineOutput("jsonl", self.bom, JsonBatch.rewritten, file.compression, file.encoding)

    @classmethod
    def conversion(cls, name: str, schema: pa.Schema, compression: str | None) -> Output:
        return LineOutput(name, b"", partial(converted_records, cls.record_end), compression)


def _records_of(chunk: Chunk) -> list[pa.Array]:
    return [batch.records for batch in chunk.batches([]) if isinstance(batch, JsonBatch)]


def _has_only(keys: tuple[str, ...], chunk: Chunk) -> bool:
    """Whether each of a chunk's lines is one object, with no other keys than these."""
    try:
        return all(_are_objects_with(keys, records) for records in _records_of(chunk))
    except Flaw:
        return False


def _are_objects_with(keys: tuple[str, ...], records: pa.Array) -> bool:
    """Whether each record is one object, with no other keys than these."""
    try:
        decoder = _decoder_for(keys, closed=True)
        slices = (records[rows] for rows in row_slices(len(records), _DECODED_ROWS))
        return all(len(_decode(_text_of(some), decoder)) == len(some) for some in slices)
    except (ValueError, RecursionError):
        return False


def _text_of(records: pa.Array) -> memoryview:
    """The records' bytes. Each decoded value takes a view, which an array is slow to give."""
    return offsets_of(records)[0].data


class JsonBatch(Batch):
    """Some rows, given as a binary array of `records` that each hold one JSON object."""

    source: JsonSource

    def __init__(self, source: JsonSource, records: pa.Array) -> None:
        self.source = source
        self.records = records
        self.rows = len(records)
        self._cells: dict[str, pa.Array] = {}  # from `_as_cells`, as several readers may ask
        self._without_strings: set[str] = set()  # among the columns of `raw_columns`

    @cached_property
    def _objects(self) -> list[dict[str, Any]]:
        return _decode(_text_of(self.records), _decoder_for(None))

    def tokens(self, names: Sequence[str]) -> list[pa.Array]:
        """Each column's values as the file spells them, with `null` where a row lacks the key."""
        if re.search(r'[\\"\x00-\x1f]', "".join(names)):  # no field can be so named
            return [_unwrapped([row.get(name, b"null") for row in self._objects]) for name in names]
        fields = {name: f"key{at}" for at, name in enumerate(dict.fromkeys(names))}
        text, decoder = _text_of(self.records), _decoder_for(tuple(fields))
        try:
            rows, as_array = decoder.decode_lines(text), from_bytes
        except ValueError:
            rows, as_array = _decode(text, decoder), _unwrapped
        return [as_array(list(map(attrgetter(fields[name]), rows))) for name in names]

    def stored(self, names: Sequence[str]) -> list[pa.Array]:
        return map_columns(lambda cells, _: _unmarked(cells), self._marked_cells(names))

    def raw_columns(self, names: Sequence[str]) -> list[pa.Array]:
        if not names or not all(name in self.source.positions for name in names):
            return self.columns(names)
        tokens = self.tokens(names)
        for name, own in zip(names, tokens, strict=True):
            if not pc.starts_with(own, '"').true_count:
                self._without_strings.add(name)
        return map_columns(lambda own, _: _unmarked(_as_cells(own, is_canonical=False)), tokens)

    def has_valid_json(self, name: str) -> bool:
        return name in self._without_strings

    def stored_hashes(self, names: Sequence[str], lanes: int, most: int | None) -> Hashes:
        """As for any batch, but a string differs from the number or list that it spells."""
        cells = self._marked_cells(names) if self.source.compares_kinds else self.stored(names)
        parts = map_columns(lambda values, _: hash_values(values, lanes, most).T, cells)
        return combine(part.T for part in parts)

    def _marked_cells(self, names: Sequence[str]) -> list[pa.Array]:
        if unread := [name for name in names if name not in self._cells]:
            try:
                cells = map_columns(lambda tokens, _: _as_cells(tokens), self.tokens(unread))
            except RecursionError:
                raise InputError(f"{self.source.name}: {_TOO_DEEP}") from None
            self._cells.update(zip(unread, cells, strict=True))
        return [self._cells[name] for name in names]

    def rewritten(self, changes: Columns) -> pa.Array:
        """The records with values replaced or added. A null change leaves the old value."""
        records = self.records
        added = dict(changes)
        if replaced := [name for name in changes if name in self.source.names]:
            for name in replaced:
                values = added.pop(name)
                valid = np.array(values.is_valid())
                tokens = keep(as_json(values), valid)
                for row, token in zip(np.flatnonzero(valid), tokens.to_pylist(), strict=True):
                    self._objects[row][name] = msgspec.Raw(token)
            end = self.source.record_end
            records = _unwrapped([msgspec.json.encode(row) + end for row in self._objects])
        if not added:
            return records
        opened = pc.replace_substring_regex(records, self.source.object_end, "")
        comma = pc.if_else(to_arrow(matches(opened, r"\s*\{\s*")), scalar(b""), scalar(b","))
        data, offsets = offsets_of(records)
        endings = from_spans(data, offsets[:-1] + np.diff(offsets_of(opened)[1]), offsets[1:])
        return pc.binary_join_element_wise(opened, comma, *_members(added), endings, scalar(b""))


@lru_cache(maxsize=16)
def _decoder_for(names: tuple[str, ...] | None, closed: bool = False) -> Any:
    """A decoder of objects to structs with the keys `names`, or to dicts if that is None.

    Each value stays JSON text. A `closed` decoder refuses any other key.
    """
    if names is None:
        return msgspec.json.Decoder(dict[str, msgspec.Raw])
    keys = {f"key{at}": name for at, name in enumerate(names)}
    fields = [(field, msgspec.Raw, msgspec.Raw(b"null")) for field in keys]
    row = msgspec.defstruct("Row", fields, rename=keys, gc=False, forbid_unknown_fields=closed)
    return msgspec.json.Decoder(row)


def _decode(text: Any, decoder: Any) -> list[Any]:
    """Decode the objects in `text`, wrapping what Python writes but the decoder refuses."""
    try:
        return list(decoder.decode_lines(text))
    except ValueError:
        wrapped = text = bytes(text)
        if b"NaN" in text or b"Infinity" in text:
            wrapped = _NON_FINITE.sub(lambda match: match[1] or _WRAPPED % match[0], wrapped)
        if b"\\ud" in text or b"\\uD" in text:
            wrapped = _ESCAPE.sub(_wrap_half, wrapped)
        if wrapped == text:
            raise
        return list(decoder.decode_lines(wrapped))


def _wrap_half(escape: re.Match[bytes]) -> bytes:
    return _WRAPPED_HALF + escape[1] if escape[1] else escape[0]


def _unwrapped(values: Sequence[Any]) -> pa.Array:
    """JSON texts as a binary array, with what `_decode` wrapped put back as it was."""
    text = from_bytes(values)
    data = offsets_of(text)[0]
    escapes = np.flatnonzero(data[:-5] == ord("\\"))
    if not (first_bytes(data, escapes, np.full(len(escapes), 6)) == _ESCAPED_NUL).any():
        return text
    text = pc.replace_substring(text, _WRAPPED_HALF.decode(), r"\u")
    return pc.replace_substring_regex(text, re.escape(_WRAPPED.decode()) % r"([-\w]+)", r"\1")


def _fault(record: bytes) -> str | None:
    """Why a record is not one JSON object, if it is not."""
    try:
        if len(_decode(record, _decoder_for(None))) > 1:
            raise ValueError("there are several")
    except RecursionError:
        return _TOO_DEEP
    except ValueError as error:
        return f"this is not one JSON object: {error}."
    return None


def _as_cells(tokens: pa.Array, is_canonical: bool = True) -> pa.Array:
    """JSON values as cells. A string is unescaped, and keeps its opening quote as a mark."""
    data, offsets = offsets_of(tokens)
    first = data[offsets[:-1]]
    is_string = first == ord('"')
    cells = from_spans(data, offsets[:-1], offsets[1:] - is_string) if is_string.any() else tokens
    needs_decoding = np.zeros(len(tokens), bool)
    if is_canonical:
        is_nested = np.isin(first, tuple(b"[{"))
        needs_decoding = is_nested & ~matches(tokens, _WHOLE_NUMBERS, among=is_nested)
    if is_string.any():
        backslashes = np.flatnonzero(data == ord("\\"))
        needs_decoding |= is_string & (np.diff(np.searchsorted(backslashes, offsets)) > 0)
    if needs_decoding.any():
        array = b"[%s]" % b",".join(keep(tokens, needs_decoding).to_pylist())
        cells = replace_where(cells, needs_decoding, from_bytes(_decoded_cells(array)))
    is_null = first == ord("n")
    if not is_null.any():
        return cells
    return pc.if_else(to_arrow(is_null), pa.nulls(len(cells), pa.binary()), cells)


def _unmarked(cells: pa.Array) -> pa.Array:
    """Cells from `_as_cells` without the quotes that mark strings."""
    is_string = to_numpy(pc.starts_with(cells, '"'))
    if not is_string.any():
        return cells
    data, offsets = offsets_of(cells)
    plain = from_spans(data, offsets[:-1] + is_string, offsets[1:])
    return pc.if_else(cells.is_valid(), plain, cells) if cells.null_count else plain


def _decoded_cells(array: bytes) -> list[bytes]:
    """The cell for each string or nested value in a JSON array."""
    try:
        values = msgspec.json.Decoder(float_hook=_python_float).decode(array)
        return [
            b'"' + value.encode() if isinstance(value, str) else _canonical(value)
            for value in values
        ]
    except ValueError:  # NaN, infinity, half of a surrogate pair, or bytes that aren't UTF-8
        values = json.loads(array.decode("utf-8", "surrogateescape"))
        texts = ['"' + value if isinstance(value, str) else _dump(value) for value in values]
        # Half of a surrogate pair becomes bytes that aren't UTF-8, so it is never converted.
        return [text.encode("utf-8", "surrogatepass") for text in texts]


def _python_float(text: str) -> float | msgspec.Raw:
    """A number that msgspec will write as Python does. They differ only in exponents."""
    number = float(text)
    return number if 1e-4 <= abs(number) < 1e16 else msgspec.Raw(repr(number))


def _canonical(value: object) -> bytes:
    """What `_dump` gives, in less time."""
    text = msgspec.json.format(_encode_sorted(value), indent=0).replace(b"\x7f", rb"\u007f")
    if text.isascii():
        return text
    # Python's escapes are made into JSON's. Meanwhile NUL stands in for an escaped backslash.
    text = text.replace(rb"\\", b"\0").decode().encode("ascii", "backslashreplace")
    text = _ASTRAL_ESCAPE.sub(lambda code: _dump(chr(int(code[1], 16)))[1:-1].encode(), text)
    return text.replace(rb"\x", rb"\u00").replace(b"\0", rb"\\")


def _members(columns: Columns) -> list[Any]:
    """Keys and values in turn, ready to be joined."""
    members = []
    for at, (name, values) in enumerate(columns.items()):
        key = ("," if at else "") + json.dumps(name, ensure_ascii=False) + ":"
        members += [scalar(key.encode()), as_json(values, name).view(pa.binary())]
    return members


def converted_records(record_end: bytes, _: Batch, columns: Columns) -> pa.Array:
    """The objects for columns that come from another format."""
    return pc.binary_join_element_wise(
        scalar(b"{"), *_members(columns), scalar(b"}" + record_end), scalar(b"")
    )
