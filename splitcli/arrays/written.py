"""Values as they are written to a text file."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.bridge import (
    from_strings,
    keep,
    offsets_of,
    replace_where,
    scalar,
    to_numpy,
)
from splitcli.arrays.dumping import pointed
from splitcli.arrays.text import as_text, plain
from splitcli.errors import InputError, quote


def as_written(array: pa.Array) -> pa.Array:
    text, array = as_text(array), plain(array)
    return pointed(text, array) if pa.types.is_floating(array.type) else text


def has_any(text: pa.Array, marks: bytes | list[bytes]) -> bool:
    """Whether one of the marks is among the cells' bytes. Many times faster than a pattern."""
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
