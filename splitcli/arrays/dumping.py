"""Nested values as `json.dumps` spells them. Python is left only what Arrow spells otherwise."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.bridge import (
    from_strings,
    joined_runs,
    keep,
    matches,
    present,
    replace_where,
    scalar,
    to_arrow,
    to_numpy,
)
from splitcli.arrays.hashing import list_items
from splitcli.arrays.types import Array
from splitcli.errors import InputError

_PLAIN_FLOATS = 1e-4, 1e10  # in between, neither Arrow nor Python gives an exponent


def spell(value: object) -> str:
    return value.decode("utf-8", "backslashreplace") if isinstance(value, bytes) else str(value)


_dump = json.JSONEncoder(default=spell).encode


def in_python(values: pa.Array) -> list[object]:
    try:
        return list(values.to_pylist())
    except (ValueError, OverflowError, KeyError) as error:
        raise InputError(f"A value of type {values.type} can't be read as text: {error}") from error


def _by_python(values: pa.Array) -> pa.Array:
    return from_strings(list(map(_dump, in_python(values))))


def _mended(text: pa.Array, values: pa.Array, is_odd: Array) -> pa.Array:
    return replace_where(text, is_odd, _by_python(keep(values, is_odd))) if is_odd.any() else text


def _joined(*pieces: str | pa.Array) -> pa.Array:
    texts = (scalar(piece) if isinstance(piece, str) else piece for piece in pieces)
    return pc.binary_join_element_wise(*texts, scalar(""))


def pointed(text: pa.Array, floats: pa.Array) -> pa.Array:
    """The floats' text, in which a whole one keeps its point, so that readers see a float."""
    with np.errstate(invalid="ignore"):
        is_whole = (np.trunc(values := to_numpy(floats)) == values) & present(floats)
    if not is_whole.any():
        return text
    some = keep(text, is_whole)
    is_bare = pc.ascii_is_decimal(pc.ascii_ltrim(some, "-"))
    return replace_where(text, is_whole, pc.if_else(is_bare, _joined(some, ".0"), some))


def _floats(values: pa.Array) -> pa.Array:
    sizes = np.abs(to_numpy(values))
    is_plain = (sizes == 0) | (sizes >= _PLAIN_FLOATS[0]) & (sizes < _PLAIN_FLOATS[1])
    return _mended(pointed(pc.cast(values, pa.string()), values), values, ~is_plain)


def _present_dumped(values: pa.Array) -> pa.Array:
    kind, types = values.type, pa.types
    if types.is_integer(kind) or types.is_boolean(kind):
        return pc.cast(values, pa.string())
    if kind in (pa.float32(), pa.float64()):
        return _floats(pc.cast(values, pa.float64()))
    if kind in (pa.string(), pa.large_string()):
        text = pc.cast(values, pa.string())
        return _mended(_joined('"', text, '"'), text, ~matches(text, r"[ !#-\[\]-~]*"))
    if types.is_fixed_size_list(kind) and kind.value_type == pa.null():  # Arrow miscounts these
        return from_strings([_dump([None] * kind.list_size)] * len(values))
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        items, lengths = list_items(values)
        return _joined("[", joined_runs(dumped(items), lengths, ", "), "]")
    if types.is_struct(kind) and 0 < kind.num_fields == len({field.name for field in kind}):
        members: list[str | pa.Array] = []
        for field, child in zip(kind, values.flatten(), strict=True):
            members += [f"{', ' if members else '{'}{_dump(field.name)}: ", dumped(child)]
        return _joined(*members, "}")
    return _by_python(values)


def dumped(values: pa.Array) -> pa.Array:
    text = _present_dumped(values)
    return (
        pc.if_else(to_arrow(present(values)), text, scalar("null")) if values.null_count else text
    )
