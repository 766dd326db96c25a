"""Fields inside nested values, whether those are Arrow's structs, lists and maps, or JSON text."""

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.interop import (
    encode,
    from_strings,
    list_items,
    running_total,
    scalar,
    take,
    to_arrow,
)
from splitcli.arrays.text import as_text, plain
from splitcli.expressions import Steps, spell_step

_dump = json.JSONEncoder(sort_keys=True).encode  # as a JSON file's nested cells are spelled
_LISTED_ITEMS = 3
_LISTED_DEPTH = 6


def nested_field(values: pa.Array, steps: Steps) -> pa.Array:
    """Follow the steps into each value. Returns shape (rows,), null where a row lacks the field."""
    if not steps:
        return values
    values = plain(values)
    if not pa.types.is_nested(values.type):
        return _json_field(values, steps)
    return nested_field(_child(values, steps[0]), steps[1:])


def _child(values: pa.Array, step: str | int) -> pa.Array:
    kind = values.type
    if pa.types.is_struct(kind):
        if isinstance(step, str) and kind.get_field_index(step) >= 0:
            return pc.struct_field(values, [kind.get_field_index(step)])
    elif isinstance(step, int):
        items, lengths = list_items(values)
        within = lengths + step if step < 0 else np.full(len(values), step)
        exists = (within >= 0) & (within < lengths)
        return pc.take(items, to_arrow(running_total(lengths)[:-1] + within, exists))
    elif pa.types.is_map(kind) and kind.key_type in (pa.string(), pa.large_string()):
        return pc.map_lookup(values, scalar(step).cast(kind.key_type), "last")
    return pa.nulls(len(values), pa.string())


def _decoded(cell: str | None) -> object:
    try:
        return json.loads(cell or "null")
    except ValueError, RecursionError:
        return None


def _follow(value: object, steps: Steps) -> object:
    for step in steps:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and -len(value) <= step < len(value):
            value = value[step]
        else:
            return None
    return value


def _json_field(cells: pa.Array, steps: Steps) -> pa.Array:
    codes, distinct = encode(as_text(cells))
    fields = [_follow(_decoded(cell), steps) for cell in distinct.to_pylist()]
    text = from_strings([field if isinstance(field, str) else _dump(field) for field in fields])
    exists = np.array([field is not None for field in fields], bool)
    return take(pc.if_else(to_arrow(exists), text, pa.nulls(len(text), pa.string())), codes)


def field_paths(column: str, values: pa.Array) -> list[str]:
    """The paths that lead to a value in some cells of a column, for an error to list."""
    if pa.types.is_map(values.type):
        cells = [dict(pairs or ()) for pairs in values.to_pylist()]
        return list(dict.fromkeys(column + spell_step(str(key)) for cell in cells for key in cell))
    decoded = map(_decoded, as_text(values).to_pylist())
    paths = (path for value in decoded for path in _paths(value, _LISTED_DEPTH))
    return [column + path for path in dict.fromkeys(paths) if path]


def _paths(value: object, depth: int) -> Iterator[str]:
    if depth and isinstance(value, dict | list):
        children = value.items() if isinstance(value, dict) else enumerate(value[:_LISTED_ITEMS])
        for step, child in children:
            yield from (spell_step(step) + path for path in _paths(child, depth - 1))
    elif value is not None:
        yield ""
