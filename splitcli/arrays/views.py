"""Text and lists of numbers as views of their bytes, which are joined and picked with no copy."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.bridge import offsets_of, packed, present, to_numpy

_VIEWS = {
    pa.string().id: pa.string_view(),  # by id, since hashing a type is slow
    pa.large_string().id: pa.string_view(),
    pa.binary().id: pa.binary_view(),
    pa.large_binary().id: pa.binary_view(),
}


def is_text(kind: pa.DataType) -> bool:
    return kind.id in _VIEWS


def is_view(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string_view(kind) or pa.types.is_binary_view(kind))


def _is_list_of_numbers(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind)
    return bool(
        is_list and (pa.types.is_integer(item := kind.value_type) or pa.types.is_floating(item))
    )


def _validity(column: pa.Array) -> pa.Buffer | None:
    return packed(present(column)) if column.null_count else None


def viewed(column: pa.Array) -> pa.Array:
    """The column itself, if it can't be viewed."""
    if is_text(column.type):
        return pc.cast(column, _VIEWS[column.type.id])
    if not _is_list_of_numbers(column.type) or not len(items := column.values) or items.null_count:
        return column
    offsets = (to_numpy(column.offsets).astype(np.int64) + items.offset) * items.type.byte_width
    buffers = [_validity(column), pa.py_buffer(offsets), items.buffers()[1]]
    return pc.cast(pa.Array.from_buffers(pa.large_binary(), len(column), buffers), pa.binary_view())


def restored(column: pa.Array, kind: pa.DataType) -> pa.Array:
    """A column of that type again."""
    if not (is_view(column.type) and _is_list_of_numbers(kind)):
        return pc.cast(column, kind)
    wide = pa.large_binary() if pa.types.is_large_list(kind) else pa.binary()
    (data, offsets), width = offsets_of(pc.cast(column, wide)), kind.value_type.byte_width
    items = pa.Array.from_buffers(kind.value_type, len(data) // width, [None, pa.py_buffer(data)])
    buffers = [_validity(column), pa.py_buffer(offsets // width)]
    return pa.Array.from_buffers(kind, len(column), buffers, children=[items])
