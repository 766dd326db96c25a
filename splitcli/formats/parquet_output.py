"""Writing Parquet."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from splitcli.arrays.bridge import encode, to_arrow
from splitcli.errors import InputError
from splitcli.formats.arrow import ArrowBatch, leaves
from splitcli.formats.base import Edit, Output, Piece, Writer
from splitcli.formats.parquet import Parquet, ParquetPiece
from splitcli.storage.checksums import Tap

_GROUP_ROWS, _GROUP_BYTES = 1 << 17, 48 << 20
SAMPLE_ROWS = 1 << 13
SHAPE = {"data_page_version": "1.0", "use_compliant_nested_type": False}


class ParquetOutput(Output):
    suffix = ".parquet"
    is_columnar = True
    index_column: str | None = None  # holds a pandas range index that was only metadata
    is_conversion = True

    def __init__(self, schema: pa.Schema, options: dict[str, Any], metadata: dict[bytes, bytes]):
        self.schema, self.options, self.metadata = schema, options, metadata
        self.dictionaries: list[str] = []  # text that is cheaper to move as codes
        self.stored_as: dict[str, pa.DataType] = {}  # types that only the writer is told of

    def as_stored(self, schema: pa.Schema) -> pa.Schema:
        return pa.schema(
            field.with_type(self.stored_as.get(field.name, field.type)) for field in schema
        )

    def payloads(self, piece: Piece, edit: Edit | None) -> Iterator[pa.RecordBatch]:
        batches = piece.batches(piece.source.columns)
        if not self.is_conversion:
            assert isinstance(piece, ParquetPiece)
            read = piece.read(piece.source.names, self.dictionaries)
            batches = (ArrowBatch(piece.source, batch) for batch in read)
        done = 0
        for batch in batches:
            names = [] if self.is_conversion else piece.source.names
            columns = dict(zip(names, batch.stored(names), strict=True))
            columns |= edit(batch, done) if edit else {}
            if self.index_column and isinstance(piece, ParquetPiece):
                index = range_index(piece.source) or {"start": 0, "step": 1}
                rows = np.arange(batch.rows) + piece.first_row + done
                columns[self.index_column] = to_arrow(index["start"] + index["step"] * rows)
            done += batch.rows
            try:
                yield pa.RecordBatch.from_arrays(list(columns.values()), schema=self.schema)
            except pa.ArrowInvalid as error:
                message = f"{piece.source.name} holds a value that can't be carried: {error}"
                raise InputError(message) from error

    def writer(self, stream: Tap) -> Writer:
        return _Writer(self, stream)


class _Writer:
    def __init__(self, output: ParquetOutput, stream: Tap) -> None:
        self.output, self.stream = output, stream
        self.pending: list[pa.RecordBatch] = []
        self.file: pq.ParquetWriter | None = None

    def write(self, prepared: pa.RecordBatch) -> None:
        self.pending.append(prepared)
        rows = sum(batch.num_rows for batch in self.pending)
        if rows >= _GROUP_ROWS or sum(batch.nbytes for batch in self.pending) >= _GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        # One dictionary for the row group, or Arrow gives up on it and writes every value out.
        table = pa.Table.from_batches(self.pending).unify_dictionaries()
        self.pending = []
        if self.output.stored_as:
            table = table.cast(self.output.as_stored(table.schema))
        if self.file is None:
            options = {**SHAPE, **self.output.options}
            paths = [column.path for column in stored_schema(table.schema, options)]
            sample = table.slice(0, SAMPLE_ROWS).combine_chunks().to_batches()[0]
            values = [leaf for column in sample.columns for leaf in leaves(column)]
            suited = [path for path, leaf in zip(paths, values, strict=True) if repeats(leaf, 0.6)]
            sink = pa.BufferedOutputStream(pa.PythonFile(self.stream, "w"), 1 << 20)
            self.sink = sink
            self.file = pq.ParquetWriter(sink, table.schema, use_dictionary=suited, **options)
        self.file.write_table(table, row_group_size=len(table))

    def close(self) -> None:
        if self.pending:
            self._flush()
        if self.file:
            self.file.add_key_value_metadata(self.output.metadata)
            self.file.close()
            self.sink.close()


def repeats(values: pa.Array, most_distinct: float) -> bool:
    """Whether a dictionary pays. Trying one on every column doubles the time to write."""
    if pa.types.is_dictionary(values.type):
        return True
    if pa.types.is_null(values.type) or pa.types.is_float16(values.type):
        return False
    return len(encode(values)[1]) <= most_distinct * len(values)


def stored_schema(schema: pa.Schema, options: dict[str, Any]) -> list[Any]:
    """The columns that Parquet would store for the schema."""
    pq.ParquetWriter(empty := pa.BufferOutputStream(), schema, **options).close()
    return list(pq.read_metadata(empty.getvalue()).schema)


def range_index(source: Parquet) -> dict[str, Any] | None:
    try:
        (index,) = json.loads(source.schema.metadata[b"pandas"])["index_columns"]
        rows = len(range(index["start"], index["stop"], index["step"]))
    except (KeyError, TypeError, ValueError):
        return None
    return dict(index) if rows == source.metadata.num_rows else None
