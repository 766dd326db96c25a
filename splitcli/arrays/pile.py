"""Repeated takes of rows from many batches. Arrow's `take` would join them at every call."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.bridge import packed, present, take, to_arrow, to_numpy
from splitcli.arrays.types import Array
from splitcli.arrays.views import is_view, restored, viewed

_VIEW = pa.binary(16)


def piled(batch: pa.RecordBatch) -> list[pa.Array]:
    """Return a batch's columns for `Pile`: text and lists of numbers become views, with no copy."""
    return list(map(viewed, batch.columns))


def _joined(kind: pa.DataType, chunks: Sequence[pa.Array]) -> pa.Array:
    """Concatenate one column's chunks. Views stay views, unless some chunk could not be one."""
    if len({is_view(chunk.type) for chunk in chunks}) > 1:
        chunks = [restored(chunk, kind) if is_view(chunk.type) else chunk for chunk in chunks]
    whole = chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)
    if pa.types.is_dictionary(kind) and len(whole.dictionary) < 128:
        return pc.cast(whole, pa.dictionary(pa.int8(), kind.value_type, kind.ordered))
    return whole


class _Apart(NamedTuple):
    """A column taken as bare values: Arrow can't take views, and nulls slow it threefold."""

    kind: pa.DataType
    data: list[pa.Buffer]  # that its views point into
    flags_at: int | None  # the extra column that says which values are not null


class Pile:
    """Batches joined once, to take rows from. `batches` holds what `piled` gave for each.

    What is taken has the schema's types, except that a small dictionary gets int8 codes.
    """

    def __init__(self, schema: pa.Schema, batches: Sequence[list[pa.Array]]) -> None:
        columns = list(map(_joined, schema.types, zip(*batches, strict=True)))
        self.schema = pa.schema(
            field.with_type(column.type) if pa.types.is_dictionary(field.type) else field
            for field, column in zip(schema, columns, strict=True)
        )
        self.apart: dict[int, _Apart] = {}
        for at, column in enumerate(list(columns)):
            kind, has_gaps = column.type, 0 < column.null_count < len(column)
            if is_view(kind) or (has_gaps and pa.types.is_primitive(kind)):
                _, values, *data = column.buffers()
                self.apart[at] = _Apart(kind, data, len(columns) if column.null_count else None)
                bare = _VIEW if is_view(kind) else kind
                columns[at] = pa.Array.from_buffers(
                    bare, len(column), [None, values], 0, column.offset
                )
                if column.null_count:
                    columns.append(to_arrow(present(column).view(np.uint8)))
        self.rows = pa.RecordBatch.from_arrays(columns, [""] * len(columns))

    def take(self, rows: Array) -> pa.RecordBatch:
        """Return the rows at the given positions, which are integers of shape (n,)."""
        columns = take(self.rows, rows).columns
        for at, (kind, data, flags_at) in self.apart.items():
            valid = None if flags_at is None else packed(to_numpy(columns[flags_at]))
            column = pa.Array.from_buffers(
                kind, len(rows), [valid, columns[at].buffers()[1], *data]
            )
            columns[at] = restored(column, self.schema.field(at).type)
        return pa.RecordBatch.from_arrays(columns[: len(self.schema)], schema=self.schema)
