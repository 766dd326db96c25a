"""A column held as each batch's distinct values, so that a value is interpreted once a batch."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.bridge import encode, keep, matches, narrowed, replace_where, running_total
from splitcli.arrays.text import as_text, plain
from splitcli.arrays.types import Array
from splitcli.formats.base import Batch
from splitcli.formats.table import Table

CodedBatch = tuple[Array, pa.Array]


def coded_batch(values: pa.Array) -> CodedBatch:
    kind = plain(values[:0]).type
    if pa.types.is_nested(kind) or pa.types.is_float16(kind) or values.type == pa.uuid():
        values = as_text(values)
    codes, distinct = encode(values if pa.types.is_dictionary(values.type) else plain(values))
    return narrowed(codes, len(distinct)), distinct


def coded_column(batch: Batch, name: str) -> CodedBatch:
    if (encoded := batch.encoded(name)) is None:
        return coded_batch(batch.columns([name])[0])
    return narrowed(encoded[0], len(encoded[1])), encoded[1]


def joined(arrays: Sequence[pa.Array]) -> pa.Array:
    """One array from several, as text if their types differ."""
    kind = arrays[0].type
    is_uniform = all(array.type == kind for array in arrays) and not kind.num_fields
    return pa.concat_arrays(arrays if is_uniform else [as_text(array) for array in arrays])


def one_spelling(table: Table, text: pa.Array) -> pa.Array:
    """pandas writes True where Parquet and JSON have true, and a mix of formats has both."""
    if len({type(source) for source in table.sources}) == 1:
        return text
    is_flag = matches(text, "True|TRUE|False|FALSE")
    return replace_where(text, is_flag, pc.ascii_lower(keep(text, is_flag)))


class Coded:
    def __init__(self, batches: Sequence[CodedBatch]) -> None:
        self._codes = [codes for codes, _ in batches]
        self._starts = running_total(np.array([len(distinct) for _, distinct in batches]))
        self.values = joined([distinct for _, distinct in batches])  # in order of appearance
        self.rows = sum(map(len, self._codes))

    def expand(self, by_value: Array) -> Array:
        """From something for each value to the same for each row."""
        pairs = zip(self._starts, self._codes, strict=False)
        return np.concatenate([by_value[start:].take(codes) for start, codes in pairs])

    def first_row(self, flagged: Array) -> int:
        return int(self.expand(flagged).argmax())
