"""Taking rows from many record batches, again and again.

Arrow's `take` concatenates a chunked array at every call. Here that is done once, and strings and
lists of numbers are held as binary views, so their bytes are copied only when they are taken.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.interop import offsets_of, present, take, to_arrow, to_bitmap, to_numpy
from splitcli.arrays.types import RowIds

_VIEWS = {
    pa.string().id: pa.string_view(),  # by id, since hashing a type is slow
    pa.large_string().id: pa.string_view(),
    pa.binary().id: pa.binary_view(),
    pa.large_binary().id: pa.binary_view(),
}
_VIEW = pa.binary(16)
_MOST_INLINE_BYTES = 12


def is_text(kind: pa.DataType) -> bool:
    return kind.id in _VIEWS


def _is_view(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string_view(kind) or pa.types.is_binary_view(kind))


def _is_list_of_numbers(kind: pa.DataType) -> bool:
    if not (pa.types.is_list(kind) or pa.types.is_large_list(kind)):
        return False
    return bool(pa.types.is_integer(kind.value_type) or pa.types.is_floating(kind.value_type))


def _validity(column: pa.Array) -> pa.Buffer | None:
    return to_bitmap(present(column)) if column.null_count else None


def _to_view(column: pa.Array) -> pa.Array:
    """View strings or lists of numbers without a copy. Other columns are returned as they are."""
    if is_text(column.type):
        return pc.cast(column, _VIEWS[column.type.id])
    if not _is_list_of_numbers(column.type) or not len(column.values) or column.values.null_count:
        return column
    items = column.values
    offsets = (to_numpy(column.offsets).astype(np.int64) + items.offset) * items.type.byte_width
    buffers = [_validity(column), pa.py_buffer(offsets), items.buffers()[1]]
    return pc.cast(pa.Array.from_buffers(pa.large_binary(), len(column), buffers), pa.binary_view())


def _from_view(column: pa.Array, kind: pa.DataType) -> pa.Array:
    """Undo `_to_view`: return a column of type `kind`."""
    if not (_is_view(column.type) and _is_list_of_numbers(kind)):
        return pc.cast(column, kind)
    wide = pa.large_binary() if pa.types.is_large_list(kind) else pa.binary()
    data, offsets = offsets_of(pc.cast(column, wide))
    width = kind.value_type.byte_width
    items = pa.Array.from_buffers(kind.value_type, len(data) // width, [None, pa.py_buffer(data)])
    buffers = [_validity(column), pa.py_buffer(offsets // width)]
    return pa.Array.from_buffers(kind, len(column), buffers, children=[items])


def as_views(batch: pa.RecordBatch) -> list[pa.Array]:
    """Return a batch's columns with text and lists of numbers as views, without a copy."""
    return list(map(_to_view, batch.columns))


def concat_as_views(arrays: Sequence[pa.Array]) -> pa.Array:
    """Concatenate binary arrays with no nulls as views. Arrow would need all the views twice."""
    rows = sum(map(len, arrays))
    memory = pa.allocate_buffer(_VIEW.byte_width * rows)
    # A view is a length, four bytes, a buffer's number and an offset. Or a short value itself.
    views = np.frombuffer(memory, np.int32).reshape(rows, 4)
    buffers: list[pa.Buffer] = []
    done = 0
    for array in map(_to_view, arrays):
        _, own_views, *data = array.buffers()
        own = views[done : done + len(array)]
        own[:] = np.frombuffer(own_views, np.int32).reshape(-1, 4)[array.offset :][: len(array)]
        own[:, 2] += (own[:, 0] > _MOST_INLINE_BYTES) * np.int32(len(buffers))
        buffers += [buffer for buffer in data if buffer is not None]
        done += len(array)
    return pa.Array.from_buffers(pa.binary_view(), rows, [None, memory, *buffers])


def _concat_column(kind: pa.DataType, arrays: Sequence[pa.Array]) -> pa.Array:
    """Concatenate one column's arrays. Views stay views, unless some array could not be one."""
    if len({_is_view(array.type) for array in arrays}) > 1:
        arrays = [_from_view(array, kind) if _is_view(array.type) else array for array in arrays]
    whole = arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays)
    if pa.types.is_dictionary(kind) and len(whole.dictionary) < 128:
        return pc.cast(whole, pa.dictionary(pa.int8(), kind.value_type, kind.ordered))
    return whole


class _BareColumn(NamedTuple):
    """A column taken as bare values: Arrow can't take views, and nulls slow it threefold."""

    kind: pa.DataType
    data: list[pa.Buffer]  # that its views point into
    flags_at: int | None  # the extra column that says which values are not null


class ChunkedTake:
    """Batches concatenated once, to take rows from. `batches` holds `as_views` of each.

    What is taken has the schema's types, except that a small dictionary gets int8 codes.
    """

    def __init__(self, schema: pa.Schema, batches: Sequence[list[pa.Array]]) -> None:
        columns = list(map(_concat_column, schema.types, zip(*batches, strict=True), strict=True))
        self.schema = pa.schema(
            field.with_type(column.type) if pa.types.is_dictionary(field.type) else field
            for field, column in zip(schema, columns, strict=True)
        )
        self.bare_columns: dict[int, _BareColumn] = {}
        for at, column in enumerate(list(columns)):
            kind = column.type
            has_gaps = 0 < column.null_count < len(column)
            if _is_view(kind) or (has_gaps and pa.types.is_primitive(kind)):
                _, values, *data = column.buffers()
                self.bare_columns[at] = _BareColumn(
                    kind, data, len(columns) if column.null_count else None
                )
                bare = _VIEW if _is_view(kind) else kind
                columns[at] = pa.Array.from_buffers(
                    bare, len(column), [None, values], 0, column.offset
                )
                if column.null_count:
                    columns.append(to_arrow(present(column).view(np.uint8)))
        self.rows = pa.RecordBatch.from_arrays(columns, [""] * len(columns))

    def take(self, rows: RowIds) -> pa.RecordBatch:
        """Return the rows at the given positions, which are integers of shape (n,)."""
        columns = take(self.rows, rows).columns
        for at, (kind, data, flags_at) in self.bare_columns.items():
            valid = None if flags_at is None else to_bitmap(to_numpy(columns[flags_at]))
            column = pa.Array.from_buffers(
                kind, len(rows), [valid, columns[at].buffers()[1], *data]
            )
            columns[at] = _from_view(column, self.schema.field(at).type)
        return pa.RecordBatch.from_arrays(columns[: len(self.schema)], schema=self.schema)
