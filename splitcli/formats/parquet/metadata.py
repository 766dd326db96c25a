"""The key-value metadata of a part: the input's, with whatever would be untrue updated or dropped.

Spark, Avro, pandas, GeoParquet and Hugging Face each describe the schema or the rows there, and
their readers believe that description rather than the file.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from splitcli.errors import InputError, quote
from splitcli.formats.parquet.reader import ParquetSource

Metadata = dict[bytes, bytes]
Json = dict[str, Any]

ARROW, PANDAS = b"ARROW:schema", b"pandas"
_GEO, _HUGGING_FACE = b"geo", b"huggingface"
_SPARK = b"org.apache.spark.sql.parquet.row.metadata"
# Without these copies of the schema, their readers go by Parquet's own.
_SCHEMA_COPIES = (
    b"parquet.avro.schema",
    b"avro.schema",
    b"iceberg.schema",
    b"pig.schema",
    b"parquet.proto.class",
    b"parquet.proto.descriptor",
    b"thrift.class",
    b"thrift.descriptor",
)
# Keys that begin so may differ between the shards of one table, and are needed all the same.
_KEPT_FROM_FIRST = (ARROW, PANDAS, _GEO, _HUGGING_FACE, b"org.apache.spark.")
_MALFORMED = (AttributeError, KeyError, TypeError, ValueError)


class _TypeNames(NamedTuple):
    spark: str
    pandas: str
    numpy: str
    hugging_face: str


# Every type that a Hive column, a mark or a scaled column can have.
_TYPE_NAMES = {
    pa.int64(): _TypeNames("long", "int64", "int64", "int64"),
    pa.float64(): _TypeNames("double", "float64", "float64", "float64"),
    pa.string(): _TypeNames("string", "unicode", "object", "string"),
}


def part_metadata(sources: Sequence[ParquetSource], changed: pa.Schema) -> Metadata:
    """Return the metadata for any rows of these files, with `changed` columns added or replaced.

    An entry that is true as it stands keeps its bytes. `ARROW:schema` is left to the caller.
    """
    metadata = {
        key: value
        for key, value in sources[0].metadata.items()
        if key.startswith(_KEPT_FROM_FIRST)
        or all(source.metadata.get(key) == value for source in sources)
    }
    _update(metadata, _GEO, partial(_update_geo, sources, changed))
    _update(metadata, _HUGGING_FACE, partial(_update_hugging_face, changed))
    if changed.names:
        _update(metadata, _SPARK, partial(_update_spark, changed))
        _update(metadata, PANDAS, partial(_update_pandas, changed))
        for key in _SCHEMA_COPIES:
            metadata.pop(key, None)
    elif any(source.metadata.get(_SPARK) != metadata.get(_SPARK) for source in sources):
        _update(metadata, _SPARK, partial(_update_spark, changed))
    return metadata


class RangeIndex(NamedTuple):
    """A pandas index that is stored as metadata alone."""

    name: object
    start: int
    step: int


def range_index(source: ParquetSource) -> RangeIndex | None:
    """Return the file's pandas range index, if it has one of the right length."""
    try:
        (index,) = json.loads(source.schema.metadata[PANDAS])["index_columns"]
        rows = len(range(index["start"], index["stop"], index["step"]))
        return (
            RangeIndex(index["name"], index["start"], index["step"])
            if rows == source.rows
            else None
        )
    except _MALFORMED:
        return None


def with_index_column(schema: pa.Schema, index: RangeIndex) -> pa.Schema:
    """Append a column for the index, since a range can't describe rows picked from it."""
    name = index.name
    column = name if isinstance(name, str) and name not in schema.names else "__index_level_0__"
    entry = json.loads(schema.metadata[PANDAS])
    entry["index_columns"] = [column]
    kinds = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    entry["columns"].append({"name": name, "field_name": column, **kinds})
    metadata = {**schema.metadata, PANDAS: json.dumps(entry).encode()}
    return schema.append(pa.field(column, pa.int64())).with_metadata(metadata)


def _update(metadata: Metadata, key: bytes, edit: Callable[[Json], None]) -> None:
    """Edit an entry as JSON. One in another form is not the library's, and is left alone."""
    if key not in metadata:
        return
    try:
        entry = json.loads(metadata[key])
        edit(entry)
    except _MALFORMED:
        if key == _SPARK:  # its first releases wrote the schema in another notation
            del metadata[key]
        return
    if entry != json.loads(metadata[key]):
        metadata[key] = json.dumps(entry).encode()


def _update_spark(changed: pa.Schema, entry: Json) -> None:
    """Add `changed`. The entry must stay: only it knows types such as MLlib's vectors."""
    fields = {field["name"]: field | {"nullable": True} for field in entry["fields"]}
    for field in changed:
        kind = _TYPE_NAMES[field.type].spark
        fields[field.name] = {"name": field.name, "type": kind, "nullable": True, "metadata": {}}
    entry["fields"] = list(fields.values())


def _update_pandas(changed: pa.Schema, entry: Json) -> None:
    """Give `changed` columns their new types, since pandas casts to the types given here."""
    for column in entry.get("columns", []):
        if column.get("field_name") in changed.names:
            names = _TYPE_NAMES[changed.field(column["field_name"]).type]
            is_nullable_integer = str(column["numpy_type"]).startswith(("Int", "UInt"))
            numpy = "Int64" if is_nullable_integer and names.numpy == "int64" else names.numpy
            column.update(pandas_type=names.pandas, numpy_type=numpy, metadata=None)


def _update_hugging_face(changed: pa.Schema, entry: Json) -> None:
    entry.pop("fingerprint", None)  # of the old rows; it is the key of the library's cache
    features = entry.get("info", {}).get("features")
    if features:
        for field in changed:
            features[field.name] = {"dtype": _TYPE_NAMES[field.type].hugging_face, "_type": "Value"}


def _update_geo(sources: Sequence[ParquetSource], changed: pa.Schema, entry: Json) -> None:
    """Drop what GeoParquet says of a file's rows unless it is true of any rows of the table."""
    shards = [_geo_columns(source) for source in sources]
    for name, column in entry["columns"].items():
        in_shards = [shard.get(name, {}) for shard in shards]
        column.pop("bbox", None)  # optional, and another for each part
        # The list must be exact, and which of several types reach a part is not known. Empty
        # means unknown.
        kinds = column.get("geometry_types", [])
        if len(kinds) > 1 or any(other.get("geometry_types", []) != kinds for other in in_shards):
            column["geometry_types"] = []
        for key in ("orientation", "covering"):
            if any(other.get(key) != column.get(key) for other in in_shards):
                column.pop(key, None)
        if any(path[0] in changed.names for path in _covering_paths(column)):
            del column["covering"]


def _covering_paths(column: Json) -> list[list[str]]:
    return list(column.get("covering", {}).get("bbox", {}).values())


def _geo_columns(source: ParquetSource) -> dict[str, Json]:
    with suppress(*_MALFORMED):
        columns = json.loads(source.metadata[_GEO])["columns"]
        return {name: dict(column) for name, column in columns.items()}
    return {}


def _crs_name(column: Json) -> str:
    """Return a column's reference system, in one spelling if it has a code."""
    crs = column.get("crs", "OGC:CRS84")
    with suppress(*_MALFORMED):
        crs = f"{crs['id']['authority']}:{crs['id']['code']}"
    if crs == "EPSG:4326":  # GeoParquet puts longitude first whatever the system says
        return "OGC:CRS84"
    return crs if isinstance(crs, str) else json.dumps(crs, sort_keys=True)


def _meanings(source: ParquetSource) -> dict[tuple[str, str], object]:
    """Return what a file says its values stand for, by column and aspect."""
    meanings: dict[tuple[str, str], object] = {}
    for name, column in _geo_columns(source).items():
        meanings[name, "coordinate reference systems"] = _crs_name(column)
        meanings[name, "epochs"] = column.get("epoch")
        meanings[name, "geometry encodings"] = column.get("encoding")
        meanings[name, "kinds of edge"] = column.get("edges", "planar")
    for name, kind in source.geometry_types.items():
        meanings[name, "geometry types or reference systems"] = kind
    with suppress(*_MALFORMED):
        for name, feature in json.loads(source.metadata[_HUGGING_FACE])["info"]["features"].items():
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
                meanings[name, "class names"] = feature["names"]
    return meanings


def require_same_meanings(sources: Sequence[ParquetSource]) -> None:
    """Raise if equal values stand for different things in two of the files."""
    seen: dict[tuple[str, str], tuple[ParquetSource, object]] = {}
    for source in sources:
        for (column, aspect), meaning in _meanings(source).items():
            first, expected = seen.setdefault((column, aspect), (source, meaning))
            if meaning != expected:
                raise InputError(
                    f"{first.name} and {source.name} have different {aspect} for column "
                    f"{quote(column)}: {quote(expected)} and {quote(meaning)}. Convert one to "
                    "match the other, or split them apart."
                )
