"""A column that is dictionary-encoded batch by batch, so a value is interpreted once a batch."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.interop import encode, keep, matches, narrowed, replace_where, running_total
from splitcli.arrays.text import as_text, plain
from splitcli.arrays.types import Array, Codes, Mask
from splitcli.formats.base import Batch
from splitcli.formats.table import Table

CodedBatch = tuple[Codes, pa.Array]  # a code for each row, and the distinct values


def coded_batch(values: pa.Array) -> CodedBatch:
    """Dictionary-encode values of any type. Those that Arrow can't encode become text."""
    kind = plain(values[:0]).type
    if pa.types.is_nested(kind) or pa.types.is_float16(kind) or values.type == pa.uuid():
        values = as_text(values)
    codes, distinct = encode(values if pa.types.is_dictionary(values.type) else plain(values))
    return narrowed(codes, len(distinct)), distinct


def coded_column(batch: Batch, name: str) -> CodedBatch:
    encoded = batch.encoded(name)
    if encoded is None:
        return coded_batch(batch.columns([name])[0])
    return narrowed(encoded[0], len(encoded[1])), encoded[1]


def concat_or_spell(arrays: Sequence[pa.Array]) -> pa.Array:
    """Concatenate arrays, as text if they are nested or their types differ."""
    kind = arrays[0].type
    is_uniform = all(array.type == kind for array in arrays) and not kind.num_fields
    return pa.concat_arrays(arrays if is_uniform else [as_text(array) for array in arrays])


def one_spelling(table: Table, text: pa.Array) -> pa.Array:
    """Lower-case `True` and `False` in a table of mixed formats, since Parquet has `true`."""
    if len({type(source) for source in table.sources}) == 1:
        return text
    is_flag = matches(text, "True|TRUE|False|FALSE")
    return replace_where(text, is_flag, pc.ascii_lower(keep(text, is_flag)))


class Coded:
    """A whole column. `values` holds each batch's distinct values, so a value may repeat in it."""

    def __init__(self, batches: Sequence[CodedBatch]) -> None:
        self._codes = [codes for codes, _ in batches]
        self._starts = running_total(np.array([len(distinct) for _, distinct in batches]))
        self.values = concat_or_spell(
            [distinct for _, distinct in batches]
        )  # in order of appearance
        self.rows = sum(map(len, self._codes))

    def expand(self, by_value: Array) -> Array:
        """Turn an array of shape (len(values),) into one of shape (rows,)."""
        pairs = zip(self._starts, self._codes, strict=False)
        return np.concatenate([by_value[start:].take(codes) for start, codes in pairs])

    def first_row(self, flagged: Mask) -> int:
        """The first row that holds one of the flagged `values`."""
        return int(self.expand(flagged).argmax())
