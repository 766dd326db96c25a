"""JSON Lines: an object on each line. Its keys are the columns."""

import codecs
import json
import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa

from splitcli.arrays import kernels as pc
from splitcli.arrays.bridge import (
    Array,
    from_bytes,
    from_spans,
    from_strings,
    keep,
    matches,
    offsets_of,
    replace_where,
    scalar,
    take,
    to_arrow,
)
from splitcli.arrays.stacks import by_stacks
from splitcli.arrays.written import as_json
from splitcli.errors import InputError
from splitcli.formats.base import Batch, Flaw, Source
from splitcli.formats.file_source import limit_columns
from splitcli.formats.files import File
from splitcli.formats.text.line_output import LineOutput
from splitcli.formats.text.lines import LineSource
from splitcli.formats.text.record_index import Dialect, RecordIndex
from splitcli.formats.writing import Columns, Output
from splitcli.recipe import Reading

_NON_FINITE = re.compile(rb'("(?:[^"\\]|\\.)*")|-?Infinity|NaN')
_dump = json.JSONEncoder(sort_keys=True).encode  # one spelling for each nested value
_WHOLE_NUMBERS = r"\[(0|-?[1-9]\d*)(, (0|-?[1-9]\d*))*\]"  # in that spelling already


@lru_cache(maxsize=16)
def _decoder(names: tuple[str, ...] | None, closed: bool = False) -> Any:
    """Decodes an object's values no further than their text, so that no number is rounded."""
    import msgspec

    if names is None:
        return msgspec.json.Decoder(dict[str, msgspec.Raw])
    keys = {f"key{at}": name for at, name in enumerate(names)}
    fields = [(field, msgspec.Raw, msgspec.Raw(b"null")) for field in keys]
    row = msgspec.defstruct("Row", fields, rename=keys, gc=False, forbid_unknown_fields=closed)
    return msgspec.json.Decoder(row)


def _decode(text: Any, decoder: Any) -> list[Any]:
    try:
        return list(decoder.decode_lines(text))
    except ValueError:
        if b"NaN" not in (text := bytes(text)) and b"Infinity" not in text:
            raise
        # Python writes NaN and Infinity bare, though JSON has neither.
        mended = _NON_FINITE.sub(lambda match: match[1] or b'"%s"' % match[0], text)
        return list(decoder.decode_lines(mended))


class JsonBatch(Batch):
    source: "JsonLines"

    def __init__(self, source: "JsonLines", index: RecordIndex, records: Array | slice) -> None:
        self.source, self.records = source, index.records()
        if not isinstance(records, slice):
            self.records = take(self.records, records)
        self.rows = len(self.records)

    @cached_property
    def _objects(self) -> list[dict[str, Any]]:
        return _decode(offsets_of(self.records)[0], _decoder(None))

    def tokens(self, names: Sequence[str]) -> list[pa.Array]:
        """Each value's JSON text."""
        if re.search(r'[\\"\x00-\x1f]', "".join(names)):  # no field can be so named
            return [from_bytes([row.get(name, b"null") for row in self._objects]) for name in names]
        fields = {name: f"key{at}" for at, name in enumerate(dict.fromkeys(names))}
        rows = _decode(offsets_of(self.records)[0], _decoder(tuple(fields)))
        return [from_bytes(list(map(attrgetter(fields[name]), rows))) for name in names]

    def stored(self, names: Sequence[str]) -> list[pa.Array]:
        return by_stacks(lambda tokens, _: _as_cells(tokens), self.tokens(names)) if names else []

    def rewritten(self, changes: Columns) -> pa.Array:
        records, added = self.records, dict(changes)
        if replaced := [name for name in changes if name in self.source.names]:
            import msgspec

            for name in replaced:
                values = added.pop(name)
                tokens = keep(as_json(values), valid := np.array(values.is_valid()))
                for row, token in zip(np.flatnonzero(valid), tokens.to_pylist(), strict=True):
                    self._objects[row][name] = msgspec.Raw(token)
            records = from_bytes([msgspec.json.encode(row) + b"\n" for row in self._objects])
        if not added:
            return records
        opened = pc.replace_substring_regex(records, r"\}\s*$", "")
        comma = pc.if_else(to_arrow(matches(opened, r"\s*\{\s*")), scalar(b""), scalar(b","))
        line_ends = pc.replace_substring_regex(records, r"(?s)^.*\}", "}")
        return pc.binary_join_element_wise(opened, comma, *_members(added), line_ends, scalar(b""))


def _as_cells(tokens: pa.Array) -> pa.Array:
    data, offsets = offsets_of(tokens)
    first = data[offsets[:-1]]
    is_string = first == ord('"')
    cells = from_spans(data, offsets[:-1] + is_string, offsets[1:] - is_string)
    involved = np.isin(first, tuple(b"[{"))
    if (data == ord("\\")).any():
        involved |= matches(tokens, r"(?s).*\\.*")
    if involved.any():
        involved &= ~matches(tokens, _WHOLE_NUMBERS, among=involved)
        values = json.loads(b"[%s]" % b",".join(keep(tokens, involved).to_pylist()))
        texts = [value if isinstance(value, str) else _dump(value) for value in values]
        cells = replace_where(cells, involved, from_strings(texts).view(pa.binary()))
    return pc.if_else(to_arrow(first == ord("n")), pa.nulls(len(cells), pa.binary()), cells)


def _members(columns: Columns) -> list[Any]:
    """Keys and values in turn, ready to be joined."""
    members = []
    for at, (name, values) in enumerate(columns.items()):
        key = ("," if at else "") + json.dumps(name, ensure_ascii=False) + ":"
        members += [scalar(key.encode()), as_json(values, name).view(pa.binary())]
    return members


def _converted(_: Batch, columns: Columns) -> pa.Array:
    return pc.binary_join_element_wise(
        scalar(b"{"), *_members(columns), scalar(b"}\n"), scalar(b"")
    )


class JsonLines(LineSource):
    formats = ("jsonl",)
    format = "jsonl"
    dialect = Dialect(None, quotes=False)

    @staticmethod
    def claims(file: File) -> bool:
        head = file.head.removeprefix(codecs.BOM_UTF8)
        if re.match(rb'\s*(\[\s*[{\[]|\{\s*\n\s*")', head):
            raise InputError(f"{file.name} is one JSON document, not JSON Lines: an object a line.")
        is_named = re.search(r"\.(jsonl|ndjson)(\.\w+)?$", file.origin.name.lower())
        return bool(is_named or re.match(rb'\s*\{\s*("[^"\n]*"\s*:|\})', head))

    def __init__(self, file: File, reading: Reading, like: Source | None) -> None:
        super().__init__(file, reading, like)
        self.names, self.is_surveyed = [], False
        self.start = len(codecs.BOM_UTF8) * file.head.startswith(codecs.BOM_UTF8)
        self.line_end = b"\r\n" if b"\r\n" in file.head else b"\n"
        self.reading = {"encoding": file.encoding}
        # Any line may bring a new key, so the columns are known only from all of them.
        previous = None
        for piece in self.pieces():
            piece.follows(previous)
            try:
                list(piece.batches([]))
            except Flaw as flaw:
                raise piece.blame(flaw) from None
            previous = piece
        self.is_surveyed = True

    def batch(self, index: RecordIndex, records: Array | slice) -> Batch:
        return JsonBatch(self, index, records)

    def sift(self, index: RecordIndex) -> dict[str, Array]:
        blank = np.flatnonzero(index.data[index.offsets[:-1]] != ord("{"))
        blank = blank[matches(take(index.records(), blank), r"\s*")]
        if not self.is_surveyed:
            self._learn_keys(index, len(index.last) - len(blank))
        return {"blank-skipped": blank}

    def _learn_keys(self, index: RecordIndex, rows: int) -> None:
        for keys in (tuple(self.names), None):
            try:
                objects = _decode(index.raw, _decoder(keys, closed=True))
            except ValueError:
                continue
            if len(objects) == rows:
                new = (key for row in objects for key in row) if keys is None else ()
                self.names = list(dict.fromkeys([*self.names, *new]))
                return limit_columns(self.file, len(self.names))
        for line, record in enumerate(index.records().to_pylist()):
            try:
                if len(_decode(record, _decoder(None))) > 1:
                    raise ValueError("there are several")
            except ValueError as error:
                raise Flaw(line, f"this is not one JSON object: {error}.") from None
        return None

    def output(self, sources: Sequence[Source], changed: pa.Schema) -> Output:
        file, bom = self.file, codecs.BOM_UTF8[: self.start]
        return LineOutput("jsonl", bom, JsonBatch.rewritten, file.compression, file.encoding)

    @classmethod
    def conversion(cls, name: str, schema: pa.Schema, compression: str | None) -> Output:
        return LineOutput(name, b"", _converted, compression)
