"""Rows as the pages of one Parquet row group, in memory."""

from collections.abc import Mapping
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from splitcli.arrays.bridge import present, to_numpy
from splitcli.arrays.hashing import hash_values
from splitcli.arrays.sorting import run_starts
from splitcli.arrays.types import Array
from splitcli.formats.arrow import leaves
from splitcli.formats.parquet.footer import taken_apart
from splitcli.formats.writing import Encoded

_PAGE_ROWS, _PAGE_BYTES = 1 << 16, 1 << 19
_SAMPLE_ROWS = 1 << 13
_MOST_CODES = 1 << 17  # Arrow gives up on a dictionary at 1 MiB
# An index of pages would hold offsets that `footer.py` does not move.
_SHAPE = {"data_page_version": "1.0", "use_compliant_nested_type": False, "write_page_index": False}


class Storage(NamedTuple):
    """How a file's columns are stored."""

    options: dict[str, Any]  # for Arrow's writer
    types: dict[str, pa.DataType]  # that only the writer is told of

    def retyped(self, schema: pa.Schema) -> pa.Schema:
        if not self.types:
            return schema
        return pa.schema(one.with_type(self.types.get(one.name, one.type)) for one in schema)

    def empty_file(self, schema: pa.Schema, metadata: Mapping[bytes, bytes] = {}) -> pa.Buffer:
        file, options = pa.BufferOutputStream(), _SHAPE | self.options
        with pq.ParquetWriter(file, self.retyped(schema), **options) as writer:
            writer.add_key_value_metadata(metadata)
        return file.getvalue()

    def columns(self, schema: pa.Schema) -> list[Any]:
        """Those that Parquet would store for the schema."""
        return list(pq.read_metadata(self.empty_file(schema)).schema)


class _Written(list[bytes]):
    """A file in memory that never has to move as it grows."""

    closed = False
    write = list.append

    def close(self) -> None:
        self.closed = True


class Encoder:
    def __init__(self, storage: Storage, sample: pa.Table, group_rows: int) -> None:
        """A sample of the first row group shows which columns a dictionary suits."""
        self.storage, paths = storage, sample.column_names
        if not all(map(_is_flat, sample.schema.types)):
            paths = [column.path for column in storage.columns(sample.schema)]
        samples = [leaf for column in sample.columns for leaf in leaves(_joined(column))]
        pays = partial(_suits_dictionary, group_rows / len(sample))
        coded = list(compress(paths, map(pays, samples)))
        self.options = _SHAPE | storage.options | {"use_dictionary": coded, "store_schema": False}

    def encode(self, rows: pa.Table) -> Encoded:
        if self.storage.types:
            rows = rows.cast(self.storage.retyped(rows.schema))
        # One dictionary for the row group, or Arrow gives up on it and writes every value out.
        rows, written = rows.unify_dictionaries(), _Written()
        # Arrow ends a page only between batches, and its small default batches cost time.
        heaviest = max(column.get_total_buffer_size() for column in rows.columns)
        batch_rows = max(1, min(len(rows) * _PAGE_BYTES // (heaviest + 1), _PAGE_ROWS))
        options = self.options | {"write_batch_size": batch_rows, "max_rows_per_page": _PAGE_ROWS}
        with (
            pa.BufferedOutputStream(pa.PythonFile(written, "w"), _PAGE_BYTES // 4) as file,
            pq.ParquetWriter(file, rows.schema, **options) as writer,
        ):
            writer.write_table(rows, row_group_size=len(rows))
        return taken_apart(written)


def sample_rows(rows: int) -> int:
    """How many of a row group's rows show what it is like."""
    return min(max(rows // 8, 1024), _SAMPLE_ROWS)


def _is_flat(kind: pa.DataType) -> bool:
    return not (kind.num_fields or isinstance(kind, pa.BaseExtensionType))


def _joined(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _suits_dictionary(scale: float, sample: pa.Array) -> bool:
    """Trying one on every column doubles the time to write."""
    if pa.types.is_dictionary(sample.type):
        return True
    count = scale * (len(sample) - sample.null_count)
    sample = sample[: 8 * _SAMPLE_ROWS]  # of a list, these are its items
    is_number = pa.types.is_primitive(sample.type) and count
    keys = to_numpy(sample) if is_number else hash_values(sample)[0]
    keys = keys.compress(present(sample)) if sample.null_count else keys
    return _kinds(keys) <= min(count / 2, _MOST_CODES)


def _kinds(sample: Array) -> float:
    """Chao's estimate of how many distinct values there are where the sample came from."""
    counts = np.diff(np.flatnonzero(run_starts(np.sort(sample))), append=len(sample))
    once, twice = (int(np.count_nonzero(counts == times)) for times in (1, 2))
    return len(counts) + once * (once - 1) / (2 * twice + 2)
