"""Taking rows from many batches, again and again. Arrow's `take` would join them at every call."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from splitcli.arrays import kernels as pc
from splitcli.arrays.bridge import Array, packed, present, take, to_arrow, to_numpy

# Text stays where it is, and only views of it are joined.
_VIEWS = {
    pa.string(): pa.string_view(),
    pa.large_string(): pa.string_view(),
    pa.binary(): pa.binary_view(),
    pa.large_binary(): pa.binary_view(),
}
_TEXT_IDS = {kind.id for kind in _VIEWS}  # hashing a type is slow
_VIEW = pa.binary(16)


def is_text(kind: pa.DataType) -> bool:
    return kind.id in _TEXT_IDS


def is_mostly_text(batch: pa.RecordBatch) -> bool:
    """Whether piling it spares most of a copy."""
    sizes = [column.get_total_buffer_size() for column in batch.columns if is_text(column.type)]
    spared = sum(sizes) - _VIEW.byte_width * batch.num_rows * len(sizes)
    return bool(4 * spared > 3 * batch.get_total_buffer_size())


def piled(batch: pa.RecordBatch) -> list[pa.Array]:
    """A batch's columns, ready for a pile."""
    return [pc.cast(one, _VIEWS[one.type]) if is_text(one.type) else one for one in batch.columns]


def _joined(chunks: Sequence[pa.Array]) -> pa.Array:
    whole = chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)
    if pa.types.is_dictionary(kind := whole.type) and len(whole.dictionary) < 128:
        return pc.cast(whole, pa.dictionary(pa.int8(), kind.value_type, kind.ordered))
    return whole


class _Apart(NamedTuple):
    """A column taken as bare values: Arrow can't take views, and nulls slow it threefold."""

    kind: pa.DataType
    text: list[pa.Buffer]  # that its views point into
    flags_at: int | None  # the extra column that says which values are not null


class Pile:
    """What is taken has the schema's types, but a small dictionary gets small codes."""

    def __init__(self, schema: pa.Schema, batches: Sequence[list[pa.Array]]) -> None:
        columns = list(map(_joined, zip(*batches, strict=True)))
        self.schema = pa.schema(
            field.with_type(column.type) if pa.types.is_dictionary(field.type) else field
            for field, column in zip(schema, columns, strict=True)
        )
        self.apart: dict[int, _Apart] = {}
        for at, (kind, column) in enumerate(zip(schema.types, list(columns), strict=True)):
            has_gaps = 0 < column.null_count < len(column)
            if is_text(kind) or (has_gaps and pa.types.is_primitive(kind)):
                _, values, *text = column.buffers()
                self.apart[at] = _Apart(
                    column.type, text, len(columns) if column.null_count else None
                )
                bare = _VIEW if is_text(kind) else kind
                columns[at] = pa.Array.from_buffers(
                    bare, len(column), [None, values], 0, column.offset
                )
                if column.null_count:
                    columns.append(to_arrow(present(column).view(np.uint8)))
        self.rows = pa.RecordBatch.from_arrays(columns, [""] * len(columns))

    def take(self, rows: Array) -> pa.RecordBatch:
        columns = take(self.rows, rows).columns
        for at, (kind, text, flags_at) in self.apart.items():
            valid = None if flags_at is None else packed(to_numpy(columns[flags_at]))
            column = pa.Array.from_buffers(
                kind, len(rows), [valid, columns[at].buffers()[1], *text]
            )
            columns[at] = pc.cast(column, self.schema.field(at).type)
        return pa.RecordBatch.from_arrays(columns[: len(self.schema)], schema=self.schema)
