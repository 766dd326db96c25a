"""Two edits of Parquet's footer that no library offers.

- Joining the column chunks of several files into one. Pages can move as they are, but the footer
  says where they lie.
- Restoring the logical types that Arrow reads past but can't write. The stored values are the same
  with or without such an annotation, so only the schema is edited.

Field numbers are those of
https://github.com/apache/parquet-format/blob/master/src/main/thrift/parquet.thrift
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa
lazy import pyarrow.parquet as pq

from splitcli.formats.parquet import thrift

MAGIC = b"PAR1"
_TRAILER_BYTES = 8  # a file ends with its footer's length, and the magic number
_SCHEMA, _FILE_ROWS, _ROW_GROUPS = 2, 3, 4  # of FileMetaData
_COLUMNS, _UNCOMPRESSED_BYTES, _ROWS = 1, 2, 3  # of RowGroup
_METADATA = 3  # of ColumnChunk
_PAGE_OFFSETS = 9, 11  # of ColumnMetaData: data and dictionary
_PHYSICAL_TYPE, _NAME, _CHILDREN, _CONVERTED_TYPE, _LOGICAL_TYPE = 1, 4, 5, 6, 10  # SchemaElement
_LOGICAL_TYPES = {4: "ENUM", 8: "TIMESTAMP", 13: "BSON", 16: "VARIANT"}
_CONVERTED_TYPES = {4: "ENUM", 9: "TIMESTAMP", 10: "TIMESTAMP", 20: "BSON"}


def _pages_and_footer(file: bytes | pa.Buffer) -> tuple[pa.Buffer, bytes]:
    """Cut a file into its pages and its FileMetaData."""
    whole = pa.py_buffer(file)
    start = len(whole) - _TRAILER_BYTES - _footer_length(bytes(whole[-_TRAILER_BYTES:]))
    return whole[len(MAGIC) : start], bytes(whole[start:-_TRAILER_BYTES])


def _footer_length(tail: bytes) -> int:
    return int.from_bytes(tail[-_TRAILER_BYTES : -len(MAGIC)], "little")


def _with_trailer(footer: bytes) -> bytes:
    return footer + len(footer).to_bytes(4, "little") + MAGIC


class ColumnChunks(NamedTuple):
    """What a footer says of some neighbouring columns of one row group."""

    fragments: list[bytes]  # their encoded entries: before, between and after the page offsets
    offsets: list[int]  # from the first page
    columns: int
    rows: int
    uncompressed_bytes: int
    compressed_bytes: int

    def moved_to(self, start: int) -> bytes:
        """Return the encoded entries, for pages that begin at byte `start` of a file."""
        offsets = [thrift.integer(start + offset) for offset in self.offsets]
        return b"".join(map(bytes.__add__, self.fragments, [*offsets, b""], strict=True))


def split_file(file: pa.Buffer) -> tuple[pa.Buffer, ColumnChunks]:
    """Return the pages of a file of one row group, and what its footer says of them."""
    pages, footer = _pages_and_footer(file)
    cursor = thrift.Cursor(footer)
    next(cursor.fields(_ROW_GROUPS))
    cursor.items()
    group_fields = cursor.fields(_COLUMNS, _UNCOMPRESSED_BYTES, _ROWS)
    next(group_fields)
    columns = cursor.items()
    fragments, offsets = [], []
    start = cursor.at
    for _ in columns:
        for _ in cursor.fields(_METADATA):
            for _ in cursor.fields(*_PAGE_OFFSETS):
                fragments.append(footer[start : cursor.at])
                offsets.append(cursor.integer() - len(MAGIC))
                start = cursor.at
    fragments.append(footer[start : cursor.at])
    uncompressed, rows = (cursor.integer() for _ in group_fields)
    return pages, ColumnChunks(fragments, offsets, len(columns), rows, uncompressed, len(pages))


class Footer:
    """The footer of a file whose pages lie in the order in which their column chunks are added.

    `empty_file` supplies the schema, which has `columns` leaves, and the key-value metadata.
    """

    def __init__(self, empty_file: bytes, columns: int) -> None:
        self.empty_file = empty_file
        self.columns = columns
        self._groups: list[bytes] = []  # each an encoded RowGroup
        self._open_group: list[ColumnChunks] = []
        self._rows = 0
        self._end = len(MAGIC)  # of the last whole row group

    def add(self, column_chunks: ColumnChunks) -> None:
        """Add the next columns of the current row group, and end it if they are its last."""
        group = self._open_group
        group.append(column_chunks)
        if sum(one.columns for one in group) < self.columns:
            return
        start = self._end
        encoded = [thrift.field(1, thrift.LIST), thrift.list_of_structs(self.columns)]
        for one in group:
            encoded.append(one.moved_to(self._end))
            self._end += one.compressed_bytes
        for step, value in (
            (1, sum(one.uncompressed_bytes for one in group)),  # 2: total_byte_size
            (1, column_chunks.rows),  # 3: num_rows
            (2, start),  # 5: file_offset
            (1, self._end - start),  # 6: total_compressed_size
        ):
            encoded += [thrift.field(step, thrift.I64), thrift.integer(value)]
        self._groups.append(b"".join(encoded) + thrift.STOP)
        self._rows += column_chunks.rows
        self._open_group = []

    def to_bytes(self) -> bytes:
        """Return all that follows the last page."""
        _, empty = _pages_and_footer(self.empty_file)
        cursor = thrift.Cursor(empty)
        fields = cursor.fields(_FILE_ROWS, _ROW_GROUPS)
        next(fields)
        before = empty[: cursor.at] + thrift.integer(self._rows)
        cursor.integer()
        next(fields)
        cursor.items()
        header = thrift.field(1, thrift.LIST) + thrift.list_of_structs(len(self._groups))
        return _with_trailer(b"".join([before, header, *self._groups, empty[cursor.at :]]))


class SchemaNode(NamedTuple):
    """Identifies a leaf or a group in two files that may nest their lists differently."""

    first_leaf: int
    name: bytes  # empty for a leaf, since the items of a list get various names
    physical_type: bytes  # empty for a group


class Annotation(NamedTuple):
    kind: str  # such as "ENUM"
    column: str
    fields: thrift.Struct  # those of its SchemaElement that give the type


Annotations = Mapping[SchemaNode, Annotation]


def _at_schema(file: bytes) -> thrift.Cursor:
    """Return a cursor over the file's footer that stands at the list of schema elements."""
    cursor = thrift.Cursor(_pages_and_footer(file)[1])
    next(cursor.fields(_SCHEMA))
    return cursor


def _schema_elements(cursor: thrift.Cursor) -> Iterator[tuple[SchemaNode, thrift.Struct]]:
    leaves = 0
    for _ in cursor.items():
        element = cursor.struct()
        if _CHILDREN in element and thrift.Cursor(element[_CHILDREN].data).integer():
            yield SchemaNode(leaves, element[_NAME].data, b""), element
        else:
            physical_type = element[_PHYSICAL_TYPE].data if _PHYSICAL_TYPE in element else b""
            yield SchemaNode(leaves, b"", physical_type), element
            leaves += 1


def _annotation_kind(element: thrift.Struct) -> str | None:
    if _LOGICAL_TYPE in element:
        member = min(thrift.Cursor(element[_LOGICAL_TYPE].data).struct(), default=0)
        return _LOGICAL_TYPES.get(member)
    if _CONVERTED_TYPE in element:
        return _CONVERTED_TYPES.get(thrift.Cursor(element[_CONVERTED_TYPE].data).integer())
    return None


def read_annotations(footer: pq.FileMetaData, with_timestamps: bool = False) -> Annotations:
    """Return a file's ENUM, BSON and VARIANT annotations and, if asked, its TIMESTAMP ones."""
    described = str(pq.ParquetSchema(footer))
    if not with_timestamps and not any(kind in described for kind in ("Enum", "BSON", "Variant")):
        return {}
    stream = pa.BufferOutputStream()
    footer.write_metadata_file(stream)
    found = {}
    for node, element in _schema_elements(_at_schema(bytes(stream.getvalue()))):
        kind = _annotation_kind(element)
        if kind and (with_timestamps or kind != "TIMESTAMP"):
            fields = {at: element[at] for at in (_CONVERTED_TYPE, _LOGICAL_TYPE) if at in element}
            found[node] = Annotation(kind, thrift.text(element[_NAME].data), fields)
    return found


def annotate(empty_file: bytes, annotations: Annotations) -> bytes:
    """Return a file of no rows with these annotations on its schema."""
    if not annotations:
        return empty_file
    cursor = _at_schema(empty_file)
    before = cursor.data[: cursor.at]
    elements = []
    for node, element in _schema_elements(cursor):
        if node in annotations:
            element.pop(_CONVERTED_TYPE, None)
            element.pop(_LOGICAL_TYPE, None)
            element.update(annotations[node].fields)
        elements.append(thrift.struct(element))
    header = thrift.list_of_structs(len(elements))
    return MAGIC + _with_trailer(b"".join([before, header, *elements, cursor.data[cursor.at :]]))
