"""Writing Parquet that keeps the input's schema, metadata, values and codec."""

import base64
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from splitcli.arrays.bridge import encode, to_arrow
from splitcli.errors import InputError, quote
from splitcli.formats.arrow import ArrowBatch, leaves
from splitcli.formats.base import Edit, Output, Piece, Writer
from splitcli.formats.parquet import Parquet, ParquetPiece
from splitcli.storage.checksums import Tap

_GROUP_ROWS, _GROUP_BYTES = 1 << 17, 48 << 20
_SAMPLE_ROWS = 1 << 13
_CODECS = {"UNCOMPRESSED": "NONE", "UNKNOWN": "LZ4", "LZ4_RAW": "LZ4"}  # UNKNOWN is Hadoop's LZ4
_SHAPE = {"data_page_version": "1.0", "use_compliant_nested_type": False}
# Logical types that only restate the stored bytes, so that losing the note loses nothing.
_PLAIN_TYPES = {"None", "Int", "Enum", "String"}


class ParquetOutput(Output):
    suffix = ".parquet"
    is_columnar = True
    index_column: str | None = None  # holds a pandas range index that was only metadata
    is_conversion = True

    def __init__(self, schema: pa.Schema, options: dict[str, Any], metadata: dict[bytes, bytes]):
        self.schema, self.options, self.metadata = schema, options, metadata
        self.dictionaries: list[str] = []  # text that is cheaper to move as codes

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
                index = _range_index(piece.source) or {"start": 0, "step": 1}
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
        if self.file is None:
            options = {**_SHAPE, **self.output.options}
            paths = [column.path for column in _stored_schema(table.schema, options)]
            sample = table.slice(0, _SAMPLE_ROWS).combine_chunks().to_batches()[0]
            values = [leaf for column in sample.columns for leaf in leaves(column)]
            suited = [path for path, leaf in zip(paths, values, strict=True) if _repeats(leaf, 0.6)]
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


def _repeats(values: pa.Array, most_distinct: float) -> bool:
    """Whether a dictionary pays. Trying one on every column doubles the time to write."""
    if pa.types.is_dictionary(values.type):
        return True
    if pa.types.is_null(values.type) or pa.types.is_float16(values.type):
        return False
    return len(encode(values)[1]) <= most_distinct * len(values)


def _stored_schema(schema: pa.Schema, options: dict[str, Any]) -> list[Any]:
    """The columns that Parquet would store for the schema."""
    pq.ParquetWriter(empty := pa.BufferOutputStream(), schema, **options).close()
    return list(pq.read_metadata(empty.getvalue()).schema)


def _range_index(source: Parquet) -> dict[str, Any] | None:
    try:
        (index,) = json.loads(source.schema.metadata[b"pandas"])["index_columns"]
        rows = len(range(index["start"], index["stop"], index["step"]))
    except (KeyError, TypeError, ValueError):
        return None
    return dict(index) if rows == source.metadata.num_rows else None


def _store_index(output: ParquetOutput, schema: pa.Schema, index: dict[str, Any]) -> pa.Schema:
    """A range can't describe rows picked from it, so its values become a column."""
    name = index["name"]
    column = name if isinstance(name, str) and name not in schema.names else "__index_level_0__"
    notes = json.loads(schema.metadata[b"pandas"])
    notes["index_columns"] = [column]
    kinds = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    notes["columns"].append({"name": name, "field_name": column, **kinds})
    output.index_column = column
    output.metadata[b"pandas"] = json.dumps(notes).encode()
    metadata = {**schema.metadata, b"pandas": output.metadata[b"pandas"]}
    return schema.append(pa.field(column, pa.int64())).with_metadata(metadata)


def _with_changes(schema: pa.Schema, names: list[str], changed: pa.Schema) -> pa.Schema:
    for field in changed:
        is_new = field.name not in names
        schema = schema.append(field) if is_new else schema.set(names.index(field.name), field)
    return schema


def like_sources(sources: Sequence[Parquet], changed: pa.Schema) -> ParquetOutput:
    first = next(source for source in sources if source.metadata.num_rows)
    schema = next((source for source in sources if source.int96_unit == "us"), first).schema
    for at, field in enumerate(schema):
        if not field.nullable and any(source.schema[at].nullable for source in sources):
            schema = schema.set(at, field.with_nullable(True))
    schema = _with_changes(schema, first.names, changed)
    output = ParquetOutput(schema, {"store_schema": False}, dict(first.metadata.metadata or {}))
    output.is_conversion = False
    if set(changed.names) & set(first.names) and b"pandas" in output.metadata:
        schema = _retyped_for_pandas(output, schema, changed.names)
    index = _range_index(first)
    if index and (index["name"], index["start"], index["step"]) != (None, 0, 1):
        schema = _store_index(output, schema, index)
    if b"ARROW:schema" in output.metadata and not schema.equals(first.schema, check_metadata=True):
        output.metadata[b"ARROW:schema"] = base64.b64encode(schema.serialize())
    _match_storage(output, first, schema)
    head = first.pieces()[0].head(first.names, _SAMPLE_ROWS)
    assert head
    sample = head.stored(first.names)
    for at, (name, values) in enumerate(zip(first.names, sample, strict=True)):
        kind = values.type
        if name in changed.names or name != schema[at].name:
            continue
        is_text = kind in (pa.string(), pa.large_string())
        if is_text and len(values) > 1000 and _repeats(values, 0.1):
            output.dictionaries.append(name)
            kind = pa.dictionary(pa.int32(), pa.string())
        if kind != first.schema[at].type:
            schema = schema.set(at, schema[at].with_type(kind))
    output.schema = schema
    return output


def _retyped_for_pandas(output: ParquetOutput, schema: pa.Schema, names: list[str]) -> pa.Schema:
    """pandas would turn a replaced column back into the type that its notes give."""
    notes = json.loads(output.metadata[b"pandas"])
    for column in notes.get("columns", []):
        if column.get("field_name") in names:
            column.update(pandas_type="float64", numpy_type="float64", metadata=None)
    output.metadata[b"pandas"] = json.dumps(notes).encode()
    return schema.with_metadata({**(schema.metadata or {}), b"pandas": output.metadata[b"pandas"]})


def _match_storage(output: ParquetOutput, source: Parquet, schema: pa.Schema) -> None:
    before = list(source.metadata.schema)
    kinds = [str(column.logical_type) for column in before]
    # Arrow writes every timestamp as INT96 or none, so a file with both kinds gets INT64.
    only_int96 = bool(source.int96) and not any(kind.startswith("Timestamp") for kind in kinds)
    utc = any(kind.startswith("Time(isAdjustedToUTC=true") for kind in kinds)
    output.options |= {"use_deprecated_int96_timestamps": only_int96}
    output.options |= {"write_time_adjusted_to_utc": utc}
    after = _stored_schema(schema, {**_SHAPE, **output.options})
    for old, kind, new in zip(before, kinds, after, strict=False):
        is_lost = str(new.logical_type) == "None" and new.physical_type != "DOUBLE"
        if is_lost and kind.partition("(")[0] not in _PLAIN_TYPES:
            raise InputError(
                f"{source.name}: column {quote(old.path)} has the Parquet type {kind}, "
                "which can't be carried exactly."
            )
    group = source.metadata.row_group(0)
    codecs = [group.column(min(at, len(before) - 1)).compression for at in range(len(after))]
    by_path = {new.path: _CODECS.get(old, old) for new, old in zip(after, codecs, strict=True)}
    output.options["compression"] = by_path
