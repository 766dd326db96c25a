"""The Parquet format, and the writer options that give parts their input's types and codecs."""

import base64
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from splitcli.errors import InputError, quote
from splitcli.executors import Threads
from splitcli.formats.arrow import map_children, takeable_type, with_wide_codes
from splitcli.formats.base import Source
from splitcli.formats.files import PARQUET_MAGIC, File
from splitcli.formats.parquet.footer import read_annotations
from splitcli.formats.parquet.metadata import (
    ARROW,
    PANDAS,
    RangeIndex,
    part_metadata,
    range_index,
    require_same_meanings,
    with_index_column,
)
from splitcli.formats.parquet.reader import ParquetChunk, ParquetSource
from splitcli.formats.parquet.writer import ParquetOutput, WriterOptions
from splitcli.formats.writing import Output

_CODECS = {"UNCOMPRESSED": "NONE", "UNKNOWN": "LZ4", "LZ4_RAW": "LZ4"}  # UNKNOWN is Hadoop's LZ4
# Logical types that only restate the stored bytes, so that nothing is lost without them.
_PLAIN_TYPES = {"None", "Int", "String"}


class Parquet(ParquetSource):
    """A Parquet file that can also say how its parts are written."""

    formats = ("parquet",)
    format = "parquet"

    @staticmethod
    def claims(file: File) -> bool:
        is_named = file.origin.name.lower().endswith((".parquet", ".pq"))
        return file.head.startswith(PARQUET_MAGIC) or is_named

    def output(self, sources: Sequence[Source], changed: pa.Schema) -> Output:
        files = [source for source in sources if isinstance(source, Parquet)]
        filled = [source for source in files if source.rows]
        first = filled[0]
        if first.algorithm > 1:
            require_same_meanings(filled)
        schema = _common_schema(files, filled)
        for field in changed:
            if field.name in first.positions:
                schema = schema.set(first.positions[field.name], field)
            else:
                schema = schema.append(field)

        metadata = part_metadata(filled, changed)
        if metadata != first.metadata:  # Arrow's schema holds a second copy
            schema = schema.with_metadata({key: metadata[key] for key in metadata if key != ARROW})
        index = range_index(first)
        index_column = None
        if index and index != RangeIndex(name=None, start=0, step=1):
            schema = with_index_column(schema, index)
            index_column = schema.names[-1]
            metadata[PANDAS] = schema.metadata[PANDAS]
        if ARROW in metadata and not schema.equals(first.schema, check_metadata=True):
            metadata[ARROW] = base64.b64encode(schema.serialize())
        in_footer = first.footer.metadata or {}
        metadata = {key: value for key, value in metadata.items() if key in in_footer}

        options = replace(_writer_options(first, schema), metadata=metadata)
        return ParquetOutput(_as_read(schema, first, changed), options, index_column=index_column)

    @classmethod
    def conversion(cls, name: str, schema: pa.Schema, compression: str | None) -> Output:
        return ParquetOutput(schema, WriterOptions(), is_conversion=True)


def require_convertible(sources: Sequence[Parquet], target: str) -> None:
    """Raise if going through Arrow's types to the `target` format would lose what values mean."""
    require_same_meanings(sources)
    lost = [(one.column, one.kind) for one in read_annotations(sources[0].footer).values()]
    lost += [(name, "GEOMETRY") for name in sources[0].geometry_types]
    for column, kind in lost:
        if kind == "VARIANT" or target == "parquet":
            raise InputError(
                f"{sources[0].name}: column {quote(column)} has the Parquet type {kind}, which "
                "can't be carried through --format. Cast it to text first, or leave out --format."
            )


def _common_schema(files: Sequence[Parquet], filled: Sequence[Parquet]) -> pa.Schema:
    """Return a schema that holds the values of all `files`. `filled` are those that have rows."""
    first = filled[0]
    schema = next((source for source in files if source.int96_unit == "us"), first).schema
    for at, field in enumerate(schema):
        if not field.nullable and any(source.schema[at].nullable for source in files):
            schema = schema.set(at, field.with_nullable(True))
    for name in _overflowing_dictionaries(filled):
        at = first.positions[name]
        schema = schema.set(at, schema[at].with_type(with_wide_codes(schema[at].type)))
    return schema


def _dictionaries(names: list[str], chunk: ParquetChunk) -> list[list[pa.Array]]:
    """Return, for each batch, the dictionary of each named column."""
    return [[column.dictionary for column in batch.columns] for batch in chunk.decode(names)]


def _overflowing_dictionaries(sources: Sequence[Parquet]) -> list[str]:
    """Return the dictionary columns whose codes must be wider than in the first file.

    pandas gives each file's categories the smallest codes that fit. Those of all files may not.
    """
    types = sources[0].types
    names = [name for name, kind in types.items() if kind != with_wide_codes(kind)]
    if not names or sum(len(source.groups) for source in sources) == 1:
        return []
    chunks = [chunk for source in sources for chunk in source.chunks()]
    batches = [one for own in Threads().map(partial(_dictionaries, names), chunks) for one in own]
    return [
        name
        for name, dictionaries in zip(names, zip(*batches, strict=True), strict=True)
        if len(pc.unique(pa.chunked_array(dictionaries))) >= 2 ** (types[name].bit_width - 1)
    ]


def _as_read(schema: pa.Schema, source: Parquet, changed: pa.Schema) -> pa.Schema:
    """Return the schema with the unchanged columns in the types that they are decoded to."""
    fields = list(schema)
    replaced = set(changed.names)
    for at, (name, kind) in enumerate(zip(source.names, source.types_as_read(), strict=True)):
        if name not in replaced and name == fields[at].name and kind != source.types[name]:
            fields[at] = fields[at].with_type(kind)
    return pa.schema(fields, schema.metadata)


def _writer_options(source: Parquet, schema: pa.Schema) -> WriterOptions:
    """Return options that store `schema` with the types and codecs that `source` has."""
    before = list(source.footer.schema)
    kinds = [str(column.logical_type) for column in before]
    mixes_timestamps = bool(source.int96) and any(kind.startswith("Timestamp") for kind in kinds)
    casts = _timestamp_casts(source, schema) if mixes_timestamps else {}
    for column, kind in zip(before, kinds, strict=True):
        if kind.startswith("Geo") and column.path in schema.names:
            logical_type = json.loads(column.logical_type.to_json())
            casts[column.path] = _Geometry(schema.field(column.path).type, logical_type)
    is_utc = any(kind.startswith("Time(isAdjustedToUTC=true") for kind in kinds)
    arguments = {
        "store_schema": False,
        "use_deprecated_int96_timestamps": bool(source.int96),
        "write_time_adjusted_to_utc": is_utc,
    }
    annotations = read_annotations(source.footer, with_timestamps=mixes_timestamps)
    options = WriterOptions(arguments, casts, annotations=annotations)

    after = options.leaf_columns(schema)
    annotated = {node.first_leaf for node in annotations if node.physical_type}
    for at, (old, kind, new) in enumerate(zip(before, kinds, after, strict=False)):
        is_lost = str(new.logical_type) == "None" and new.physical_type != "DOUBLE"
        if is_lost and at not in annotated and kind.partition("(")[0] not in _PLAIN_TYPES:
            raise InputError(
                f"{source.name}: column {quote(old.path)} has the Parquet type {kind}, "
                "which can't be carried exactly."
            )

    group = source.footer.row_group(0)
    # An added column takes the codec of the input's last.
    codecs = [group.column(min(at, len(before) - 1)).compression for at in range(len(after))]
    by_path = {new.path: _CODECS.get(old, old) for new, old in zip(after, codecs, strict=True)}
    compression = by_path if len(set(codecs)) > 1 else by_path[after[0].path]
    return replace(options, arguments={**arguments, "compression": compression})


def _timestamp_casts(source: Parquet, schema: pa.Schema) -> dict[str, pa.DataType]:
    """Return types, by column, in which the source's INT64 timestamps are plain integers.

    Arrow writes every timestamp as INT96 or none. So where a file has both kinds, the INT64 ones
    are written as integers, and the footer annotates them.
    """
    casts = {}
    for field, positions in zip(schema, source.layout.leaf_positions.values(), strict=False):
        kind = takeable_type(field.type)
        plain = _with_plain_int64(kind, (at in source.int96 for at in positions))
        if plain != kind:
            casts[field.name] = plain
    return casts


def _with_plain_int64(kind: pa.DataType, are_int96: Iterator[bool]) -> pa.DataType:
    """Return the type with its INT64 timestamps as integers. `are_int96` has a flag per leaf."""
    if isinstance(kind, pa.BaseExtensionType):
        storage = _with_plain_int64(kind.storage_type, are_int96)
        return kind if storage == kind.storage_type else storage
    if kind.num_fields:
        return map_children(kind, lambda child: _with_plain_int64(child, are_int96))
    is_int96 = next(are_int96)
    values = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.int64() if pa.types.is_timestamp(values) and not is_int96 else kind


class _Geometry(pa.ExtensionType):  # type: ignore[misc]
    """The only extension type for which Arrow writes Parquet's GEOMETRY and GEOGRAPHY."""

    def __init__(self, storage: pa.DataType, logical_type: dict[str, str]) -> None:
        self.parameters = {"crs": logical_type.get("crs") or "OGC:CRS84"}
        if logical_type["Type"] == "Geography":
            self.parameters["edges"] = "spherical"
        super().__init__(storage, "geoarrow.wkb")

    def __arrow_ext_serialize__(self) -> bytes:
        return json.dumps(self.parameters).encode()

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: pa.DataType, serialized: bytes) -> _Geometry:
        read = json.loads(serialized)
        return cls(storage, {"Type": "Geography" if "edges" in read else "Geometry", **read})
