"""From JSON objects to Arrow columns: first each value's text, its token, and then its cell.

Values are decoded no further than their JSON text, so that no number is rounded.
"""

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.hashing import first_bytes
from splitcli.arrays.interop import (
    from_bytes,
    from_spans,
    keep,
    matches,
    offsets_of,
    replace_where,
    to_arrow,
    to_numpy,
)
from splitcli.arrays.sorting import row_slices

# Python writes NaN and Infinity bare. JSON has neither, so they pass the decoder as odd strings.
_WRAPPED = rb'"\u0000bare%s"'
_NON_FINITE = re.compile(rb'("(?:[^"\\]|\\.)*")|-?Infinity|NaN')
# So does half of a surrogate pair, which JSON allows and the decoder doesn't.
_ESCAPE = re.compile(rb"(?i)\\(?:ud[89ab]\w\w\\ud[c-f]\w\w|u(d[89a-f][0-9a-f]{2})|.)")
_WRAPPED_HALF = rb"\u0000half"
_ESCAPED_NUL = int.from_bytes(rb"\u0000", "little")  # with which both wrappings begin
_NUL = b"\0"  # never part of JSON text
_DECODED_ROWS = 1 << 10
TOO_DEEP = "a value is nested too deeply: keep it under 900 levels."
# The canonical spelling of a nested value. Ledgers store hashes of it, so it must never change.
_dump = json.JSONEncoder(sort_keys=True).encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode
_ASTRAL_ESCAPE = re.compile(rb"\\U([0-9a-f]{8})")
_WHOLE_NUMBERS = r"\[(0|-?[1-9]\d*)(, (0|-?[1-9]\d*))*\]"  # in that spelling already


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


def objects_of(records: pa.Array) -> list[dict[str, Any]]:
    """The objects in a binary array of records, with each value as its JSON text."""
    return _decode(offsets_of(records)[0].data, _decoder_for(None))


def are_objects_with(keys: tuple[str, ...], records: pa.Array) -> bool:
    """Whether each record is one object, with no other keys than these."""
    try:
        decoder = _decoder_for(keys, closed=True)
        return all(len(_decode(text, decoder)) == rows for text, rows in _slices(records))
    except ValueError, RecursionError:
        return False


def _slices(records: pa.Array) -> Iterator[tuple[memoryview, int]]:
    """Yield the bytes and the number of a few records at a time, whose objects fit the CPU's cache.

    Each decoded value takes a view of the bytes, which an array would be slow to give.
    """
    data, offsets = offsets_of(records)
    for rows in row_slices(len(records), _DECODED_ROWS):
        yield data.data[offsets[rows.start] : offsets[rows.stop]], rows.stop - rows.start


def tokens_of(records: pa.Array, names: Sequence[str]) -> list[pa.Array]:
    """Each key's values as binary of shape (records,), with `null` where a record lacks it."""
    keys = tuple(dict.fromkeys(names))
    slices = [_joined_tokens(text, keys) for text, _ in _slices(records)]
    by_key = {key: _split_at_nuls([one[at] for one in slices]) for at, key in enumerate(keys)}
    return [by_key[name] for name in names]


def _joined_tokens(text: memoryview, keys: tuple[str, ...]) -> list[bytes]:
    """For each key, the JSON texts of its values in some objects, with NUL between them."""
    decoder, getters = _decoder_for(keys), [attrgetter(f"key{at}") for at in range(len(keys))]
    try:
        rows = decoder.decode_lines(text)
    except ValueError:
        rows = _decode(text, decoder)
        return [_NUL.join(unwrapped(list(map(get, rows))).to_pylist()) for get in getters]
    return [_NUL.join(map(get, rows)) for get in getters]


def _split_at_nuls(texts: Sequence[bytes]) -> pa.Array:
    """The values in some texts from `_joined_tokens`, as one binary array."""
    data = np.frombuffer(_NUL.join([b"", *texts, b""]), np.uint8)
    nuls = np.flatnonzero(data == 0)
    return from_spans(data, nuls[:-1] + 1, nuls[1:])


def _wrap_half(escape: re.Match[bytes]) -> bytes:
    return _WRAPPED_HALF + escape[1] if escape[1] else escape[0]


def unwrapped(values: Sequence[Any]) -> pa.Array:
    """JSON texts as a binary array, with what `_decode` wrapped put back as it was."""
    text = from_bytes(values)
    data = offsets_of(text)[0]
    escapes = np.flatnonzero(data[:-5] == ord("\\"))
    if not (first_bytes(data, escapes, np.full(len(escapes), 6)) == _ESCAPED_NUL).any():
        return text
    text = pc.replace_substring(text, _WRAPPED_HALF.decode(), r"\u")
    return pc.replace_substring_regex(text, re.escape(_WRAPPED.decode()) % r"([-\w]+)", r"\1")


def fault_of(record: bytes) -> str | None:
    """Why a record is not one JSON object, if it is not."""
    try:
        if len(_decode(record, _decoder_for(None))) > 1:
            raise ValueError("there are several")
    except RecursionError:
        return TOO_DEEP
    except ValueError as error:
        return f"this is not one JSON object: {error}."
    return None


def marked_cells(tokens: pa.Array, is_canonical: bool = True) -> pa.Array:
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


def unmarked(cells: pa.Array) -> pa.Array:
    """Cells from `marked_cells` without the quotes that mark strings."""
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
