"""Any Arrow value as text."""

import json
import re

import numpy as np
import pyarrow as pa

from splitcli.arrays import kernels as pc
from splitcli.arrays.bridge import (
    encode,
    from_strings,
    keep,
    offsets_of,
    present,
    replace_where,
    scalar,
    take,
    to_arrow,
    to_numpy,
)
from splitcli.errors import InputError, quote

MISSING = r"(?i:|na|n/a|nan|null|none|<na>|-|\?|#n/a|\\n)"
_ESCAPED_BYTE = re.compile(r"\\x[89a-f][0-9a-f]")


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


def as_text(array: pa.Array) -> pa.Array:
    """Strings, with nulls kept. Bytes that aren't UTF-8 become `\\xNN`, so they stay distinct."""
    if array.type == pa.uuid():
        spelled = from_strings(list(map(str, array.to_pylist())))
        return pc.take(spelled, to_arrow(np.arange(len(array)), present(array)))
    array = plain(array)
    kind = array.type
    if pa.types.is_nested(kind):
        texts = from_strings([json.dumps(value, default=_spelled) for value in array.to_pylist()])
        return pc.take(texts, to_arrow(np.arange(len(array)), present(array)))
    if pa.types.is_float16(kind):
        array = array.cast(pa.float32())
    try:
        return pc.cast(array, pa.string())
    except pa.ArrowInvalid:
        codes, cells = encode(array)
        spelled = [_spelled(cell or b"") for cell in cells.to_pylist()]
        return take(from_strings(spelled), codes)


def _spelled(value: object) -> str:
    return value.decode("utf-8", "backslashreplace") if isinstance(value, bytes) else str(value)


def trimmed(array: pa.Array) -> pa.Array:
    """Text as labels and keys compare it: no outer spaces, accents composed, null as empty."""
    text = as_text(array)
    if text.null_count:
        text = pc.coalesce(text, scalar(""))
    if is_ascii(text):
        return pc.ascii_trim_whitespace(text)
    return pc.utf8_trim_whitespace(pc.utf8_normalize(text, "NFC"))


def is_undecoded(text: str) -> bool:
    return bool(_ESCAPED_BYTE.search(text))


def as_written(array: pa.Array) -> pa.Array:
    """Text for a file. A whole float keeps its point, so that readers see a float."""
    text = as_text(array)
    if not pa.types.is_floating((array := plain(array)).type):
        return text
    with np.errstate(invalid="ignore"):
        is_whole = (np.trunc(values := to_numpy(array)) == values) & present(array)
    if not is_whole.any():
        return text
    some = keep(text, is_whole)
    pointed = pc.binary_join_element_wise(some, scalar(".0"), scalar(""))
    is_bare = pc.ascii_is_decimal(pc.ascii_ltrim(some, "-"))
    return replace_where(text, is_whole, pc.if_else(is_bare, pointed, some))


def has_any(text: pa.Array, marks: bytes) -> bool:
    """Whether some cell has one of these bytes. Many times faster than a pattern."""
    data = offsets_of(text)[0].tobytes()
    return any(mark in data for mark in marks)


def as_json(array: pa.Array, name: str = "") -> pa.Array:
    """Each value as JSON text."""
    kind, text = plain(array).type, as_written(array)
    if pa.types.is_floating(kind) or pa.types.is_nested(kind):
        bare = pc.replace_substring_regex(text, r'"([^"\\]|\\.)*"', "") if kind.num_fields else text
        if has_any(bare, b"nN") and pc.match_substring_regex(bare, "(?i)nan|inf").true_count:
            raise InputError(f"Column {quote(name)} holds NaN or infinity, which JSON can't hold.")
    elif not (pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_boolean(kind)):
        special = np.zeros(len(text), bool)
        if has_any(text, b'"\\' + bytes(range(32))):
            special = to_numpy(pc.match_substring_regex(text, r'["\\\x00-\x1f]'))
        escaped = [json.dumps(cell, ensure_ascii=False) for cell in keep(text, special).to_pylist()]
        text = pc.binary_join_element_wise(scalar('"'), text, scalar('"'), scalar(""))
        text = replace_where(text, special, from_strings(escaped))
    return pc.coalesce(text, scalar("null"))
