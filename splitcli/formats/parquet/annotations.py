"""Parquet's logical types that Arrow reads past but can't write, carried over in the footer.

The stored values are the same with or without the annotation, so only the schema is edited. Field
numbers are those of parquet.thrift, as in `footer.py`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from splitcli.formats.parquet import thrift

_SCHEMA = 2  # of FileMetaData
_PHYSICAL_TYPE, _NAME, _CHILDREN, _CONVERTED_TYPE, _LOGICAL_TYPE = 1, 4, 5, 6, 10  # SchemaElement
_LOGICAL_TYPES = {4: "ENUM", 8: "TIMESTAMP", 13: "BSON", 16: "VARIANT"}
_CONVERTED_TYPES = {4: "ENUM", 9: "TIMESTAMP", 10: "TIMESTAMP", 20: "BSON"}


class Node(NamedTuple):
    """Identifies a column or group in two files that may nest their lists differently."""

    first_column: int
    name: bytes  # empty for a column, since the items of a list get various names
    physical_type: bytes  # empty for a group


class Annotation(NamedTuple):
    kind: str
    name: str
    fields: thrift.Struct


def _footer_start(file: bytes) -> int:
    return len(file) - 8 - int.from_bytes(file[-8:-4], "little")


def _elements(walk: thrift.Walk) -> Iterator[tuple[Node, thrift.Struct]]:
    """The schema's elements, for a walk that stands at their list."""
    columns = 0
    for _ in walk.items():
        element = walk.struct()
        if _CHILDREN in element and thrift.Walk(element[_CHILDREN].data).count():
            yield Node(columns, element[_NAME].data, b""), element
        else:
            physical = element[_PHYSICAL_TYPE].data if _PHYSICAL_TYPE in element else b""
            yield Node(columns, b"", physical), element
            columns += 1


def _kind(element: thrift.Struct) -> str | None:
    if _LOGICAL_TYPE in element:
        member = min(thrift.Walk(element[_LOGICAL_TYPE].data).struct(), default=0)
        return _LOGICAL_TYPES.get(member)
    if _CONVERTED_TYPE in element:
        return _CONVERTED_TYPES.get(thrift.Walk(element[_CONVERTED_TYPE].data).count())
    return None


def annotations_of(footer: Any, with_timestamps: bool = False) -> dict[Node, Annotation]:
    """The ENUM, BSON and VARIANT annotations in pyarrow's `FileMetaData`."""
    described = str(pq.ParquetSchema(footer))
    if not with_timestamps and not any(kind in described for kind in ("Enum", "BSON", "Variant")):
        return {}
    stream = pa.BufferOutputStream()
    footer.write_metadata_file(stream)
    file = bytes(stream.getvalue())
    walk = thrift.Walk(file[_footer_start(file) :])
    next(walk.fields(_SCHEMA))
    found = {}
    for node, element in _elements(walk):
        kind = _kind(element)
        if kind and (with_timestamps or kind != "TIMESTAMP"):
            fields = {at: element[at] for at in (_CONVERTED_TYPE, _LOGICAL_TYPE) if at in element}
            found[node] = Annotation(kind, thrift.text(element[_NAME].data), fields)
    return found


def annotated(empty_file: bytes, annotations: dict[Node, Annotation]) -> bytes:
    """A file of no rows, with these annotations on its schema."""
    if not annotations:
        return empty_file
    start = _footer_start(empty_file)
    footer = empty_file[start:-8]
    walk = thrift.Walk(footer)
    next(walk.fields(_SCHEMA))
    before, elements = footer[: walk.at], []
    for node, element in _elements(walk):
        if node in annotations:
            element.pop(_CONVERTED_TYPE, None)
            element.pop(_LOGICAL_TYPE, None)
            element.update(annotations[node].fields)
        elements.append(thrift.struct(element))
    footer = b"".join([before, thrift.list_of_structs(len(elements)), *elements, footer[walk.at :]])
    return empty_file[:start] + footer + len(footer).to_bytes(4, "little") + empty_file[-4:]
