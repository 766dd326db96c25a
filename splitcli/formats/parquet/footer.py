"""One Parquet file from the column chunks of several, which no library offers.

The pages can move as they are, but the footer says where they lie. Field numbers are those of
https://github.com/apache/parquet-format/blob/master/src/main/thrift/parquet.thrift
"""

from typing import NamedTuple

from splitcli.formats.files import PARQUET_MAGIC
from splitcli.formats.parquet import thrift
from splitcli.formats.writing import Encoded

MAGIC = PARQUET_MAGIC[0]
_FILE_ROWS, _ROW_GROUPS = 3, 4  # of FileMetaData
_COLUMNS, _PLAIN_BYTES, _ROWS = 1, 2, 3  # of RowGroup
_METADATA = 3  # of ColumnChunk
_PAGE_OFFSETS = 9, 11  # of ColumnMetaData: data and dictionary


class Chunks(NamedTuple):
    """What a footer says of some neighbouring columns of a row group."""

    text: list[bytes]  # before, between and after the offsets
    offsets: list[int]  # from the first page
    columns: int
    rows: int
    plain_bytes: int
    stored_bytes: int

    def at(self, start: int) -> bytes:
        """The entries, for pages that begin there."""
        offsets = [thrift.count(start + offset) for offset in self.offsets]
        return b"".join(map(bytes.__add__, self.text, [*offsets, b""]))


def _pages_and_footer(file: list[bytes]) -> tuple[list[bytes], bytes]:
    pages, end = [file[0][len(MAGIC) :], *file[1:]], b""
    while (start := len(end) - 8 - int.from_bytes(end[-8:-4], "little")) < 0:
        end = pages.pop() + end
    return [*pages, end[:start]], end[start:-8]


def _columns(walk: thrift.Walk) -> tuple[list[bytes], list[int], int]:
    columns, done, text, offsets = walk.items(), walk.at, [], []
    for _ in columns:
        for _ in walk.fields(_METADATA):
            for _ in walk.fields(*_PAGE_OFFSETS):
                text.append(walk.data[done : walk.at])
                offsets.append(walk.count() - len(MAGIC))
                done = walk.at
    return [*text, walk.data[done : walk.at]], offsets, len(columns)


def taken_apart(file: list[bytes]) -> Encoded:
    """A file of one row group, which is given in stretches."""
    pages, footer = _pages_and_footer(file)
    walk = thrift.Walk(footer)
    next(walk.fields(_ROW_GROUPS))
    walk.items()
    fields = walk.fields(_COLUMNS, _PLAIN_BYTES, _ROWS)
    next(fields)
    columns = _columns(walk)
    plain_bytes, rows = (walk.count() for _ in fields)
    return Encoded(pages, Chunks(*columns, rows, plain_bytes, sum(map(len, pages))))


class Footer:
    """Of a file whose pages follow each other in the order in which their chunks are entered."""

    def __init__(self, empty_file: bytes, columns: int) -> None:
        """The empty file has the schema and the metadata."""
        self.empty_file, self.columns = empty_file, columns
        self.entries: list[bytes] = []
        self.groups = self.rows = self.entered = self.plain_bytes = 0
        self.start = self.end = len(MAGIC)  # of the last row group

    def enter(self, chunks: Chunks) -> None:
        if not self.entered:
            self.entries += [thrift.field(1, thrift.LIST), thrift.list_of_structs(self.columns)]
        self.entries.append(chunks.at(self.end))
        self.entered += chunks.columns
        self.plain_bytes += chunks.plain_bytes
        self.end += chunks.stored_bytes
        if self.entered == self.columns:
            self._end_group(chunks.rows)

    def _end_group(self, rows: int) -> None:
        # Fields 2, 3, 5 and 6: total_byte_size, num_rows, file_offset and total_compressed_size.
        for step, value in (
            (1, self.plain_bytes),
            (1, rows),
            (2, self.start),
            (1, self.end - self.start),
        ):
            self.entries += [thrift.field(step, thrift.I64), thrift.count(value)]
        self.entries.append(thrift.STOP)
        self.groups, self.rows = self.groups + 1, self.rows + rows
        self.entered, self.plain_bytes, self.start = 0, 0, self.end

    def file_end(self) -> bytes:
        _, empty = _pages_and_footer([self.empty_file])
        walk = thrift.Walk(empty)
        fields = walk.fields(_FILE_ROWS, _ROW_GROUPS)
        next(fields)
        before = empty[: walk.at] + thrift.count(self.rows)
        walk.count()
        next(fields)
        walk.items()
        groups = thrift.field(1, thrift.LIST) + thrift.list_of_structs(self.groups)
        footer = b"".join([before, groups, *self.entries, empty[walk.at :]])
        return footer + len(footer).to_bytes(4, "little") + MAGIC
