"""Any Arrow value as text: for comparing, for writing to CSV, and encoded as JSON.

Nested values are spelled exactly as by `json.dumps`, since ledgers store hashes of that text.
Arrow kernels do the encoding, and Python only the values that Arrow would spell differently.
"""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays import bitmaps
from splitcli.arrays.hashing import hash_values
from splitcli.arrays.interop import (
    encode,
    from_offsets,
    from_strings,
    join_string_runs,
    keep,
    list_items,
    matches,
    offsets_of,
    present,
    replace_where,
    scalar,
    take,
    to_arrow,
    to_numpy,
)
from splitcli.arrays.types import Mask
from splitcli.errors import InputError, quote

MISSING = r"(?i:|na|n/a|nan|null|none|<na>|-|\?|#n/a|\\n)"
_LONGEST_MISSING = 4
_BEGINS_MISSING = np.isin(np.arange(256), tuple(b"nN<-?#\\"))
_ESCAPED_BYTE = re.compile(r"\\x[89a-f][0-9a-f]")
_FIRST_ACCENT_BYTE = 0xCC  # with which U+0300 begins in UTF-8
_PLAIN_FLOATS = 1e-4, 1e10  # in between, neither Arrow nor Python gives an exponent


def plain(array: pa.Array) -> pa.Array:
    """The values without a dictionary or an extension type around them."""
    if isinstance(array.type, pa.BaseExtensionType):
        return plain(array.storage)
    is_coded = pa.types.is_dictionary(array.type)
    return plain(pc.take(array.dictionary, array.indices)) if is_coded else array


def is_bytes(kind: pa.DataType) -> bool:
    return "binary" in str(kind) and not pa.types.is_nested(kind)


def is_ascii(array: pa.Array) -> bool:
    return bool(offsets_of(array)[0].max(initial=0) < 128)


def are_missing(text: pa.Array) -> Mask:
    """Flag the cells that are null, empty, or a word for a missing value such as `NA`.

    `text` holds strings or bytes, which are not trimmed here. Returns bool of shape (cells,).
    """
    data, offsets = offsets_of(text)
    lengths = np.diff(offsets)
    is_missing: Mask = lengths == 0
    # The pattern is slow, so a cell's length and first byte rule out most, and negative numbers.
    short = np.flatnonzero((lengths <= _LONGEST_MISSING) & ~is_missing)
    first = data.take(offsets.take(short))
    maybe = short[_BEGINS_MISSING.take(first) & ((first != ord("-")) | (lengths.take(short) == 1))]
    if len(maybe):
        is_missing[maybe] = matches(take(text, maybe), MISSING)
    return is_missing | ~present(text) if text.null_count else is_missing


def as_text(array: pa.Array) -> pa.Array:
    """Strings to compare, with nulls kept. Values that differ get different strings.

    Bytes that aren't UTF-8 become `\\xNN`, and times in an unknown zone are spelled in UTC. Any
    other value with no spelling, such as a list with a date past the year 9999, becomes its hash.
    """
    try:
        return _spelled(array)
    except InputError:
        array = plain(array)
        if pa.types.is_timestamp(array.type) and array.type.tz:
            return _spelled(array.cast(pa.timestamp(array.type.unit)))
        return pa.concat_arrays(
            [_spelled_or_hashed(array[at : at + 1]) for at in range(len(array))]
        )


def _spelled_or_hashed(cell: pa.Array) -> pa.Array:
    try:
        return _spelled(cell)
    except InputError:
        return from_strings([hash_values(cell, lanes=2).tobytes().hex()])


def _spelled(array: pa.Array) -> pa.Array:
    """Strings, with nulls kept. A value that has no spelling is an error."""
    if array.type == pa.uuid():
        spelled = from_strings(list(map(str, array.to_pylist())))
        return pc.take(spelled, to_arrow(np.arange(len(array)), present(array)))
    array = plain(array)
    kind = array.type
    if pa.types.is_nested(kind):
        return pc.take(_encode_json(array), to_arrow(np.arange(len(array)), present(array)))
    if pa.types.is_float16(kind):
        array = array.cast(pa.float32())
    try:
        return pc.cast(array, pa.string())
    except pa.ArrowInvalid:
        codes, cells = encode(array)
        spelled = [_to_string(cell or b"") for cell in _to_python(cells)]
        return take(from_strings(spelled), codes)


def trimmed(array: pa.Array) -> pa.Array:
    """Text as labels and keys compare it: no outer spaces, accents composed, null as empty."""
    text = as_text(array)
    if text.null_count:
        text = pc.coalesce(text, scalar(""))
    if is_ascii(text):
        return pc.ascii_trim_whitespace(text)
    # Normalising is slow, and changes no text that stays below the combining accents.
    data, offsets = offsets_of(text)
    high_bytes = np.flatnonzero(data >= _FIRST_ACCENT_BYTE)
    may_change = np.diff(np.searchsorted(high_bytes, offsets)) > 0
    if may_change.any():
        text = replace_where(text, may_change, pc.utf8_normalize(keep(text, may_change), "NFC"))
    return pc.utf8_trim_whitespace(text)


def without_spaces(text: pa.Array) -> pa.Array:
    """The strings without their spaces and control characters. A null becomes a string."""
    data, offsets = offsets_of(text)
    is_kept = data > ord(" ")
    if not is_kept.all():
        data, offsets = data.compress(is_kept), bitmaps.rank(bitmaps.pack(is_kept), offsets)
    return from_offsets(data, offsets).view(pa.string())


def is_undecoded(text: str) -> bool:
    """Whether `as_text` had to escape bytes of this text that are not UTF-8."""
    return bool(_ESCAPED_BYTE.search(text))


def as_written(array: pa.Array) -> pa.Array:
    """Strings for a text file: as from `as_text`, but a whole float keeps its `.0`.

    A value that has no spelling is an error.
    """
    text = _spelled(array)
    array = plain(array)
    return _with_decimal_point(text, array) if pa.types.is_floating(array.type) else text


def has_any(text: pa.Array, marks: bytes | list[bytes]) -> bool:
    """Whether any of the marks is among the cells' bytes. Many times faster than a pattern."""
    data = offsets_of(text)[0].tobytes()
    return any(mark in data for mark in marks)


def as_json(array: pa.Array, name: str = "") -> pa.Array:
    """Each value as text for a JSON file. NaN or infinity is an error about column `name`."""
    kind, text = plain(array).type, as_written(array)
    if pa.types.is_floating(kind) or pa.types.is_nested(kind):
        bare = pc.replace_substring_regex(text, r'"([^"\\]|\\.)*"', "") if kind.num_fields else text
        if has_any(bare, b"nN") and pc.match_substring_regex(bare, "(?i)nan|inf").true_count:
            raise InputError(f"Column {quote(name)} holds NaN or infinity, which JSON can't hold.")
    elif not (pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_boolean(kind)):
        special = np.zeros(len(text), bool)
        if has_any(text, b'"\\' + bytes(range(32))):
            special = to_numpy(pc.match_substring_regex(text, r'["\\\x00-\x1f]'))
        escape = json.JSONEncoder(ensure_ascii=False).encode
        escaped = list(map(escape, keep(text, special).to_pylist()))
        text = pc.binary_join_element_wise(scalar('"'), text, scalar('"'), scalar(""))
        text = replace_where(text, special, from_strings(escaped))
    return pc.coalesce(text, scalar("null"))


def _to_string(value: object) -> str:
    return value.decode("utf-8", "backslashreplace") if isinstance(value, bytes) else str(value)


_json_dumps = json.JSONEncoder(default=_to_string).encode


def _to_python(values: pa.Array) -> list[object]:
    try:
        return list(values.to_pylist())
    except (ValueError, OverflowError, KeyError) as error:
        raise InputError(f"A value of type {values.type} can't be read as text: {error}") from error


def _encode_in_python(values: pa.Array) -> pa.Array:
    return from_strings(list(map(_json_dumps, _to_python(values))))


def _with_python_encoding(text: pa.Array, values: pa.Array, flagged: Mask) -> pa.Array:
    if not flagged.any():
        return text
    return replace_where(text, flagged, _encode_in_python(keep(values, flagged)))


def _concat_strings(*pieces: str | pa.Array) -> pa.Array:
    texts = (scalar(piece) if isinstance(piece, str) else piece for piece in pieces)
    return pc.binary_join_element_wise(*texts, scalar(""))


def _with_decimal_point(text: pa.Array, floats: pa.Array) -> pa.Array:
    """Add `.0` to the text of whole floats, so that readers still see floats."""
    values = to_numpy(floats)
    with np.errstate(invalid="ignore"):
        is_whole = (np.trunc(values) == values) & present(floats)
    if not is_whole.any():
        return text
    some = keep(text, is_whole)
    is_bare = pc.ascii_is_decimal(pc.ascii_ltrim(some, "-"))
    return replace_where(text, is_whole, pc.if_else(is_bare, _concat_strings(some, ".0"), some))


def _encode_floats(values: pa.Array) -> pa.Array:
    sizes = np.abs(to_numpy(values))
    is_plain = (sizes == 0) | (sizes >= _PLAIN_FLOATS[0]) & (sizes < _PLAIN_FLOATS[1])
    return _with_python_encoding(
        _with_decimal_point(pc.cast(values, pa.string()), values), values, ~is_plain
    )


def _encode_by_type(values: pa.Array) -> pa.Array:
    kind, types = values.type, pa.types
    if types.is_integer(kind) or types.is_boolean(kind):
        return pc.cast(values, pa.string())
    if kind in (pa.float32(), pa.float64()):
        return _encode_floats(pc.cast(values, pa.float64()))
    if kind in (pa.string(), pa.large_string()):
        text = pc.cast(values, pa.string())
        return _with_python_encoding(
            _concat_strings('"', text, '"'), text, ~matches(text, r"[ !#-\[\]-~]*")
        )
    if types.is_fixed_size_list(kind) and kind.value_type == pa.null():  # Arrow miscounts these
        return from_strings([_json_dumps([None] * kind.list_size)] * len(values))
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        items, lengths = list_items(values)
        return _concat_strings("[", join_string_runs(_encode_json(items), lengths, ", "), "]")
    if types.is_struct(kind) and 0 < kind.num_fields == len({field.name for field in kind}):
        members: list[str | pa.Array] = []
        for field, child in zip(kind, values.flatten(), strict=True):
            members += [
                f"{', ' if members else '{'}{_json_dumps(field.name)}: ",
                _encode_json(child),
            ]
        return _concat_strings(*members, "}")
    return _encode_in_python(values)


def _encode_json(values: pa.Array) -> pa.Array:
    """Each value as `json.dumps` spells it, with `null` for a null."""
    text = _encode_by_type(values)
    if not values.null_count:
        return text
    return pc.if_else(to_arrow(present(values)), text, scalar("null"))
