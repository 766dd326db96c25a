"""Rows that are JSON objects, whose keys are the columns, and JSON Lines, which has one a line."""

import codecs
import json
import re
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cached_property, partial
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.hashing import combine, hash_values
from splitcli.arrays.interop import (
    from_spans,
    keep,
    map_columns,
    matches,
    offsets_of,
    scalar,
    take,
    to_arrow,
)
from splitcli.arrays.text import as_json
from splitcli.arrays.types import Hashes, RowIds
from splitcli.errors import InputError
from splitcli.executors import Threads
from splitcli.formats.base import Batch, Chunk, Flaw, Source
from splitcli.formats.file_source import FileSource, limit_columns
from splitcli.formats.files import File
from splitcli.formats.json_cells import (
    TOO_DEEP,
    are_objects_with,
    fault_of,
    marked_cells,
    objects_of,
    tokens_of,
    unmarked,
    unwrapped,
)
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
        if are_objects_with(tuple(self.names), records):  # which is faster than finding the keys
            return
        with suppress(ValueError, RecursionError):
            objects = objects_of(records)
            if len(objects) == len(records):
                found = (key for row in objects for key in row)
                self.names = list(dict.fromkeys([*self.names, *found]))
                limit_columns(self.file, len(self.names))
                return
        for row, record in enumerate(records.to_pylist()):
            if fault := fault_of(record):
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
        return all(are_objects_with(keys, records) for records in _records_of(chunk))
    except Flaw:
        return False


class JsonBatch(Batch):
    """Some rows, given as a binary array of `records` that each hold one JSON object."""

    source: JsonSource

    def __init__(self, source: JsonSource, records: pa.Array) -> None:
        self.source = source
        self.records = records
        self.rows = len(records)
        self._cells: dict[str, pa.Array] = {}  # from `marked_cells`, as several readers may ask
        self._without_strings: set[str] = set()  # among the columns of `raw_columns`

    @cached_property
    def _objects(self) -> list[dict[str, Any]]:
        return objects_of(self.records)

    def tokens(self, names: Sequence[str]) -> list[pa.Array]:
        """Each column's values as the file spells them, with `null` where a row lacks the key."""
        if re.search(r'[\\"\x00-\x1f]', "".join(names)):  # no field can be so named
            return [unwrapped([row.get(name, b"null") for row in self._objects]) for name in names]
        return tokens_of(self.records, names)

    def stored(self, names: Sequence[str]) -> list[pa.Array]:
        return map_columns(lambda cells, _: unmarked(cells), self._marked_cells(names))

    def raw_columns(self, names: Sequence[str]) -> list[pa.Array]:
        if not names or not all(name in self.source.positions for name in names):
            return self.columns(names)
        tokens = self.tokens(names)
        for name, own in zip(names, tokens, strict=True):
            if not pc.starts_with(own, '"').true_count:
                self._without_strings.add(name)
        return map_columns(lambda own, _: unmarked(marked_cells(own, is_canonical=False)), tokens)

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
                cells = map_columns(lambda tokens, _: marked_cells(tokens), self.tokens(unread))
            except RecursionError:
                raise InputError(f"{self.source.name}: {TOO_DEEP}") from None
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
            records = unwrapped([msgspec.json.encode(row) + end for row in self._objects])
        if not added:
            return records
        opened = pc.replace_substring_regex(records, self.source.object_end, "")
        comma = pc.if_else(to_arrow(matches(opened, r"\s*\{\s*")), scalar(b""), scalar(b","))
        data, offsets = offsets_of(records)
        endings = from_spans(data, offsets[:-1] + np.diff(offsets_of(opened)[1]), offsets[1:])
        return pc.binary_join_element_wise(opened, comma, *_members(added), endings, scalar(b""))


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
