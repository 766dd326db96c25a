"""Settings for Parquet output that keep the input's schema, metadata, types and codec."""

import base64
import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from splitcli.errors import InputError, quote
from splitcli.formats.arrow import takeable_type, with_wide_codes
from splitcli.formats.parquet.annotations import annotations_of
from splitcli.formats.parquet.categories import crowded_columns
from splitcli.formats.parquet.int96 import with_plain_int64
from splitcli.formats.parquet.metadata import ARROW, PANDAS, part_metadata, require_same_meanings
from splitcli.formats.parquet.output import ParquetOutput, range_index
from splitcli.formats.parquet.source import Parquet

_CODECS = {"UNCOMPRESSED": "NONE", "UNKNOWN": "LZ4", "LZ4_RAW": "LZ4"}  # UNKNOWN is Hadoop's LZ4
# Logical types that only restate the stored bytes, so that losing the note loses nothing.
_PLAIN_TYPES = {"None", "Int", "String"}


class _Geometry(pa.ExtensionType):  # type: ignore[misc]
    """Arrow writes Parquet's geometry types only for an extension type of this name."""

    def __init__(self, storage: pa.DataType, logical: dict[str, str]) -> None:
        edges = {"edges": "spherical"} if logical["Type"] == "Geography" else {}
        self.notes = json.dumps({"crs": logical.get("crs") or "OGC:CRS84", **edges}).encode()
        super().__init__(storage, "geoarrow.wkb")

    def __arrow_ext_serialize__(self) -> bytes:
        return self.notes

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: pa.DataType, notes: bytes) -> "_Geometry":
        read = json.loads(notes)
        return cls(storage, {"Type": "Geography" if "edges" in read else "Geometry", **read})


def _store_index(output: ParquetOutput, schema: pa.Schema, index: dict[str, Any]) -> pa.Schema:
    """A range can't describe rows picked from it, so its values become a column."""
    name = index["name"]
    column = name if isinstance(name, str) and name not in schema.names else "__index_level_0__"
    notes = json.loads(schema.metadata[PANDAS])
    notes["index_columns"] = [column]
    kinds = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    notes["columns"].append({"name": name, "field_name": column, **kinds})
    output.index_column = column
    output.metadata[PANDAS] = json.dumps(notes).encode()
    metadata = {**schema.metadata, PANDAS: output.metadata[PANDAS]}
    return schema.append(pa.field(column, pa.int64())).with_metadata(metadata)


def _with_changes(schema: pa.Schema, names: list[str], changed: pa.Schema) -> pa.Schema:
    for field in changed:
        is_new = field.name not in names
        schema = schema.append(field) if is_new else schema.set(names.index(field.name), field)
    return schema


def like_sources(sources: Sequence[Parquet], changed: pa.Schema) -> ParquetOutput:
    filled = [source for source in sources if source.rows]
    first = filled[0]
    if first.algorithm > 1:
        require_same_meanings(filled)
    schema = next((source for source in sources if source.int96_unit == "us"), first).schema
    for at, field in enumerate(schema):
        if not field.nullable and any(source.schema[at].nullable for source in sources):
            schema = schema.set(at, field.with_nullable(True))
    for at in map(first.positions.__getitem__, crowded_columns(filled)):
        schema = schema.set(at, schema[at].with_type(with_wide_codes(schema[at].type)))
    schema = _with_changes(schema, first.names, changed)
    output = ParquetOutput(schema, {"store_schema": False}, part_metadata(filled, changed))
    output.is_conversion = False
    if output.metadata != first.metadata:  # Arrow's schema holds a second copy
        entries = {key: value for key, value in output.metadata.items() if key != ARROW}
        schema = schema.with_metadata(entries)
    index = range_index(first)
    if index and (index["name"], index["start"], index["step"]) != (None, 0, 1):
        schema = _store_index(output, schema, index)
    if ARROW in output.metadata and not schema.equals(first.schema, check_metadata=True):
        output.metadata[ARROW] = base64.b64encode(schema.serialize())
    in_footer = first.footer.metadata or {}
    output.metadata = {key: value for key, value in output.metadata.items() if key in in_footer}
    _match_storage(output, first, schema)
    # Rows travel in the types that they are read in.
    fields, replaced = list(schema), set(changed.names)
    for at, (name, kind) in enumerate(zip(first.names, first.types_as_read(), strict=True)):
        if name not in replaced and name == fields[at].name and kind != first.types[name]:
            fields[at] = fields[at].with_type(kind)
    output.schema = pa.schema(fields, schema.metadata)
    return output


def require_convertible(sources: Sequence[Parquet], target: str) -> None:
    """Raise if going through Arrow's types to the named format would lose what values mean."""
    require_same_meanings(sources)
    lost = [(one.name, one.kind) for one in annotations_of(sources[0].footer).values()]
    lost += [(name, "GEOMETRY") for name in sources[0].geometry_types]
    for column, kind in lost:
        if kind == "VARIANT" or target == "parquet":
            raise InputError(
                f"{sources[0].name}: column {quote(column)} has the Parquet type {kind}, which "
                "can't be carried through --format. Cast it to text first, or leave out --format."
            )


def _match_storage(output: ParquetOutput, source: Parquet, schema: pa.Schema) -> None:
    before = list(source.footer.schema)
    kinds = [str(column.logical_type) for column in before]
    has_both = bool(source.int96) and any(kind.startswith("Timestamp") for kind in kinds)
    utc = any(kind.startswith("Time(isAdjustedToUTC=true") for kind in kinds)
    storage = output.storage
    storage.options.update(
        use_deprecated_int96_timestamps=bool(source.int96), write_time_adjusted_to_utc=utc
    )
    output.annotations = annotations_of(source.footer, with_timestamps=has_both)
    if has_both:
        for field, columns in zip(schema, source.shape.stored_columns.values(), strict=False):
            carried = takeable_type(field.type)
            plain = with_plain_int64(carried, (at in source.int96 for at in columns))
            if plain != carried:
                storage.types[field.name] = plain
    for column, kind in zip(before, kinds, strict=True):
        if kind.startswith("Geo") and column.path in schema.names:
            logical = json.loads(column.logical_type.to_json())
            storage.types[column.path] = _Geometry(schema.field(column.path).type, logical)
    after = storage.columns(schema)
    annotated = {node.first_column for node in output.annotations if node.physical_type}
    for at, (old, kind, new) in enumerate(zip(before, kinds, after, strict=False)):
        is_lost = str(new.logical_type) == "None" and new.physical_type != "DOUBLE"
        if is_lost and at not in annotated and kind.partition("(")[0] not in _PLAIN_TYPES:
            raise InputError(
                f"{source.name}: column {quote(old.path)} has the Parquet type {kind}, "
                "which can't be carried exactly."
            )
    group = source.footer.row_group(0)
    codecs = [group.column(min(at, len(before) - 1)).compression for at in range(len(after))]
    by_path = {new.path: _CODECS.get(old, old) for new, old in zip(after, codecs, strict=True)}
    storage.options["compression"] = by_path if len(set(codecs)) > 1 else by_path[after[0].path]
