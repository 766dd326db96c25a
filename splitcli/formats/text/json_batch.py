"""The values of some lines of JSON: reading and writing them."""

import json
import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.bridge import (
    from_bytes,
    from_spans,
    keep,
    matches,
    offsets_of,
    replace_where,
    scalar,
    take,
    to_arrow,
)
from splitcli.arrays.hashing import combine, hash_values
from splitcli.arrays.stacks import by_stacks
from splitcli.arrays.types import Array
from splitcli.arrays.written import as_json, has_any
from splitcli.errors import InputError
from splitcli.formats.base import Batch
from splitcli.formats.text.record_index import RecordIndex
from splitcli.formats.writing import Columns

if TYPE_CHECKING:
    from splitcli.formats.text.jsonl import JsonLines

# Python writes NaN and Infinity bare. JSON has neither, so they pass the decoder as odd strings.
_WRAPPED = rb'"\u0000bare%s"'
_NON_FINITE = re.compile(rb'("(?:[^"\\]|\\.)*")|-?Infinity|NaN')
# So does half of a surrogate pair, which JSON allows and the decoder doesn't.
_ESCAPE = re.compile(rb"(?i)\\(?:ud[89ab]\w\w\\ud[c-f]\w\w|u(d[89a-f][0-9a-f]{2})|.)")
_WRAPPED_HALF = rb"\u0000half"
TOO_DEEP = "a value is nested too deeply: the limit is about 900 levels."
_dump = json.JSONEncoder(sort_keys=True).encode  # one spelling for each nested value
_WHOLE_NUMBERS = r"\[(0|-?[1-9]\d*)(, (0|-?[1-9]\d*))*\]"  # in that spelling already


@lru_cache(maxsize=16)
def decoder_for(names: tuple[str, ...] | None, closed: bool = False) -> Any:
    """Decodes an object's values no further than their text, so that no number is rounded."""
    import msgspec

    if names is None:
        return msgspec.json.Decoder(dict[str, msgspec.Raw])
    keys = {f"key{at}": name for at, name in enumerate(names)}
    fields = [(field, msgspec.Raw, msgspec.Raw(b"null")) for field in keys]
    row = msgspec.defstruct("Row", fields, rename=keys, gc=False, forbid_unknown_fields=closed)
    return msgspec.json.Decoder(row)


def _unwrapped(values: Sequence[Any]) -> pa.Array:
    text = from_bytes(values)
    if not has_any(text, [rb"\u0000"]):
        return text
    text = pc.replace_substring(text, _WRAPPED_HALF.decode(), r"\u")
    return pc.replace_substring_regex(text, re.escape(_WRAPPED.decode()) % r"([-\w]+)", r"\1")


def decode(text: Any, decoder: Any) -> list[Any]:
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


class JsonBatch(Batch):
    source: "JsonLines"

    def __init__(self, source: "JsonLines", index: RecordIndex, records: Array | slice) -> None:
        self.source, self.records = source, index.records()
        if not isinstance(records, slice):
            self.records = take(self.records, records)
        self.rows = len(self.records)

    @cached_property
    def _objects(self) -> list[dict[str, Any]]:
        return decode(offsets_of(self.records)[0], decoder_for(None))

    def tokens(self, names: Sequence[str]) -> list[pa.Array]:
        """Each value's JSON text."""
        if re.search(r'[\\"\x00-\x1f]', "".join(names)):  # no field can be so named
            return [_unwrapped([row.get(name, b"null") for row in self._objects]) for name in names]
        fields = {name: f"key{at}" for at, name in enumerate(dict.fromkeys(names))}
        rows = decode(offsets_of(self.records)[0], decoder_for(tuple(fields)))
        return [_unwrapped(list(map(attrgetter(fields[name]), rows))) for name in names]

    def stored(self, names: Sequence[str]) -> list[pa.Array]:
        return self._cells(names, marks_strings=False)

    def stored_hashes(self, names: Sequence[str], lanes: int, most: int | None) -> Array:
        """As for any batch, but a string differs from the number or list that it spells."""
        cells = self._cells(names, marks_strings=self.source.compares_kinds)
        parts = by_stacks(lambda values, _: hash_values(values, lanes, most).T, cells)
        return combine(part.T for part in parts)

    def _cells(self, names: Sequence[str], marks_strings: bool) -> list[pa.Array]:
        if not names:
            return []
        try:
            return by_stacks(lambda tokens, _: _as_cells(tokens, marks_strings), self.tokens(names))
        except RecursionError:
            raise InputError(f"{self.source.name}: {TOO_DEEP}") from None

    def rewritten(self, changes: Columns) -> pa.Array:
        records, added = self.records, dict(changes)
        if replaced := [name for name in changes if name in self.source.names]:
            import msgspec

            for name in replaced:
                values = added.pop(name)
                tokens = keep(as_json(values), valid := np.array(values.is_valid()))
                for row, token in zip(np.flatnonzero(valid), tokens.to_pylist(), strict=True):
                    self._objects[row][name] = msgspec.Raw(token)
            records = _unwrapped([msgspec.json.encode(row) + b"\n" for row in self._objects])
        if not added:
            return records
        opened = pc.replace_substring_regex(records, r"\}\s*$", "")
        comma = pc.if_else(to_arrow(matches(opened, r"\s*\{\s*")), scalar(b""), scalar(b","))
        line_ends = pc.replace_substring_regex(records, r"(?s)^.*\}", "}")
        return pc.binary_join_element_wise(opened, comma, *_members(added), line_ends, scalar(b""))


def _as_cells(tokens: pa.Array, marks_strings: bool) -> pa.Array:
    """JSON values in one spelling each. With `marks_strings`, a string keeps its opening quote."""
    data, offsets = offsets_of(tokens)
    first = data[offsets[:-1]]
    is_string = first == ord('"')
    starts = offsets[:-1] if marks_strings else offsets[:-1] + is_string
    cells = from_spans(data, starts, offsets[1:] - is_string)
    involved = np.isin(first, tuple(b"[{"))
    if has_any(tokens, b"\\"):
        involved |= matches(tokens, r"(?s).*\\.*")
    if involved.any():
        involved &= ~matches(tokens, _WHOLE_NUMBERS, among=involved)
        array = b"[%s]" % b",".join(keep(tokens, involved).to_pylist())
        values = json.loads(array.decode("utf-8", "surrogateescape"))
        mark = '"' if marks_strings else ""
        texts = [mark + value if isinstance(value, str) else _dump(value) for value in values]
        # Half of a surrogate pair becomes bytes that aren't UTF-8, so it is never converted.
        encoded = from_bytes([text.encode("utf-8", "surrogatepass") for text in texts])
        cells = replace_where(cells, involved, encoded)
    return pc.if_else(to_arrow(first == ord("n")), pa.nulls(len(cells), pa.binary()), cells)


def _members(columns: Columns) -> list[Any]:
    """Keys and values in turn, ready to be joined."""
    members = []
    for at, (name, values) in enumerate(columns.items()):
        key = ("," if at else "") + json.dumps(name, ensure_ascii=False) + ":"
        members += [scalar(key.encode()), as_json(values, name).view(pa.binary())]
    return members


def converted(_: Batch, columns: Columns) -> pa.Array:
    return pc.binary_join_element_wise(
        scalar(b"{"), *_members(columns), scalar(b"}\n"), scalar(b"")
    )
