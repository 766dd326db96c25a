"""A delimited file as a source: its cells, its unusual records, and writing it."""

import codecs
import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.hashing import combine, first_bytes, hash_spans, hash_values
from splitcli.arrays.interop import (
    encode,
    from_offsets,
    from_spans,
    from_strings,
    join_string_runs,
    map_columns,
    matches,
    running_total,
    scalar,
    take,
    to_arrow,
    to_numpy,
)
from splitcli.arrays.text import as_written, has_any
from splitcli.arrays.types import Array, Codes, Hashes, RowIds
from splitcli.errors import InputError, counted, quote
from splitcli.formats.base import Batch, Flaw, Source, distinct_names
from splitcli.formats.csv.footer import doubtful_total_notices, find_end
from splitcli.formats.csv.layout import Layout, find_layout
from splitcli.formats.files import File
from splitcli.formats.lines import LineOutput, LineSource, footer_notices, title_notice
from splitcli.formats.records import LF, QUOTE, RecordIndex, count_lines
from splitcli.formats.writing import Columns, Output
from splitcli.inferred import TextLayout
from splitcli.recipe import Dialect

_JOINER = 0xFF  # never part of UTF-8 text
_LINE_FEEDS_FROM = np.frombuffer(b"".join(bytes(n).ljust(8, b"\n") for n in range(9)), "<u8")
# A spreadsheet that saves a file with the other separator pads its empty rows with that one too.
_RESAVED_EMPTY_ROW = {b";": ";+,{2,}|;{2,},|,{2,};*", b",": ",+;{2,}|,{2,};|;{2,},*"}


class Delimited(LineSource):
    """A CSV or TSV file, or any other text that no format has claimed."""

    formats = ("csv", "tsv")

    @staticmethod
    def claims(file: File) -> bool:
        return True

    def __init__(self, file: File, reading: Dialect, like: Source | None) -> None:
        super().__init__(file, reading, like)
        self.keep_empty_rows = reading.keep_empty_rows
        self.skips_non_rows = reading.algorithm > 1 and not (
            reading.is_part or reading.keep_empty_rows
        )
        # Finding the layout costs more than the rest of a small shard's work.
        if isinstance(like, Delimited) and like._has_same_header(file):
            self.layout: Layout = like.layout
        else:
            self.layout = find_layout(file, reading)
        layout = self.layout
        self.syntax = layout.syntax
        self.start = layout.start
        self.line_end = layout.line_end
        self.written_names = layout.names
        self.names = distinct_names(layout.names)
        self.delimiter = self.syntax.separator
        self.first_line = 1 + count_lines(layout.skipped + layout.header)
        self.format = "tsv" if self.delimiter == b"\t" else "csv"
        self.text_layout = TextLayout(
            delimiter=self.syntax.name,
            encoding=file.encoding,
            skip_rows=count_lines(layout.skipped),
            header=layout.header_rows > 0,
            header_rows=layout.header_rows or None,
        )
        self.stop = find_end(file, layout) if self.skips_non_rows else file.size
        self.notices = [*layout.notices, *footer_notices(file, self.stop)]
        if layout.skipped.strip() and reading.skip_rows is None:
            self.notices.insert(0, title_notice(file, layout.skipped))
        if like is None and not reading.is_part:
            self.notices += doubtful_total_notices(file, layout, self.stop)

    def _has_same_header(self, file: File) -> bool:
        top = self.file.head[: self.start]
        same_top = len(top) == self.start and file.head.startswith(top)
        return bool(self.layout.header) and same_top and not top.endswith(b"\r")

    def batch(self, index: RecordIndex, records: RowIds | slice) -> Batch:
        return DelimitedBatch(self, index, records)

    def odd_records(self, index: RecordIndex) -> dict[str, RowIds]:
        initials = index.data.take(index.offsets[:-1])
        blank = _blank_records(self, index, initials)
        uneven = np.flatnonzero(index.widths != len(self.names))
        if len(uneven):
            uneven = uneven[~np.isin(uneven, blank)]
        _refuse_extra_cells(self, index, uneven[index.widths[uneven] > len(self.names)])
        short = uneven[index.widths[uneven] < len(self.names)]
        if self.syntax.aligned and len(short):
            cells = int(index.widths[short[0]])
            raise Flaw(
                index.line_of(int(short[0])),
                f"the row has {counted(cells, 'cell')} for {len(self.names):,} "
                "columns, and spaces don't show which is missing. Fill it, as with NA, or give "
                "--delimiter tab if each line is one cell.",
            )
        skips_headers = self.layout.typed and not self.keep_empty_rows
        header_kind = "header-skipped" if skips_headers else "header-repeated"
        return {
            "blank-skipped": blank,
            header_kind: _repeated_headers(self, index, initials),
            "rows-in-quotes": _rows_in_quotes(self, index),
            "short-rows": short,
        }

    def as_written_cells(self, values: pa.Array, first: bool = False) -> pa.Array:
        """Values as this file writes its cells. `first` means the first column."""
        cells = _as_cells(values, b" \t" if self.syntax.aligned else self.delimiter)
        spaced = self.syntax.spaced and not first
        return pc.binary_join_element_wise(scalar(b" "), cells, scalar(b"")) if spaced else cells

    def output(self, sources: Sequence[Source], changed: pa.Schema) -> Output:
        for other in sources:
            assert isinstance(other, Delimited)
            if (other.syntax, other.file.encoding) != (self.syntax, self.file.encoding):
                raise InputError(
                    f"{self.name} and {other.name} differ in separator or encoding. "
                    "Give --format to write them in one form."
                )
        file = self.file
        header = self._header_with([name for name in changed.names if name not in self.positions])
        if file.head.startswith(codecs.BOM_UTF8):
            header = codecs.BOM_UTF8 + header
        named = re.search(r"\.(csv|tsv)(\.\w+)?$", file.origin.name.lower())
        extension = named[1] if named else self.format
        encode = DelimitedBatch.rewritten
        return LineOutput(extension, header, encode, file.compression, file.encoding)

    def _header_with(self, added: list[str]) -> bytes:
        """The header as written, with names added to its first row and empty cells to the rest."""
        if not self.layout.header or not added:
            return self.layout.header
        cells = self.as_written_cells(from_strings(added)).to_pylist()
        empty = b'""' if self.syntax.aligned else b""
        rows = []
        for row in RecordIndex(self.layout.header, self.syntax).records().to_pylist():
            content = row.rstrip(b"\r\n")
            rows.append(self.delimiter.join([content, *cells]) + row[len(content) :])
            cells = [empty] * len(added)
        return b"".join(rows)

    @classmethod
    def conversion(cls, name: str, schema: pa.Schema, compression: str | None) -> Output:
        delimiter = b"\t" if name == "tsv" else b","
        header = (
            delimiter.join(_as_cells(from_strings(schema.names), delimiter).to_pylist()) + b"\n"
        )
        return LineOutput(name, header, partial(_converted_records, delimiter), compression)


class DelimitedBatch(Batch):
    """Some `records` of an indexed block. Cells are cut out of it only when asked for."""

    source: Delimited

    def __init__(self, source: Delimited, index: RecordIndex, records: RowIds | slice) -> None:
        self.source = source
        self.index = index
        self.records = records
        self.rows = len(index.last[records])

    def _by_column(self, cells: pa.Array) -> list[pa.Array]:
        return [cells.slice(start, self.rows) for start in range(0, len(cells), self.rows)]

    def stored(self, names: Sequence[str]) -> list[pa.Array]:
        positions = [self.source.positions[name] for name in names]
        return self._by_column(self.index.cells(self.records, positions)) if names else []

    def beginnings(self, names: Sequence[str], most: int) -> list[pa.Array] | None:
        if not set(names) <= self.source.positions.keys():
            return None
        positions = [self.source.positions[name] for name in names]
        return self._by_column(self.index.cells(self.records, positions, most=most))

    def encoded(self, name: str) -> tuple[Codes, pa.Array] | None:
        """A cell of up to eight bytes is read as one number, with line feeds after its end."""
        if not self.index.is_bare or name not in self.source.positions:
            return None
        starts, ends = self.index.spans(self.records, [self.source.positions[name]])
        lengths = ends - starts
        if lengths.max() > 8:
            return None
        words = first_bytes(self.index.data, starts, lengths)
        words |= _LINE_FEEDS_FROM.take(lengths)
        codes, distinct = encode(to_arrow(words))
        cells = to_numpy(distinct).view(np.uint8).reshape(-1, 8)
        return codes, from_offsets(cells[cells != LF], running_total((cells != LF).sum(axis=1)))

    def _is_regular(self) -> bool:
        return bool((self.index.widths[self.records] == len(self.source.names)).all())

    def _content_spans(self) -> tuple[Array, Array]:
        """Each record's bounds without its line end."""
        offsets = self.index.offsets
        return offsets[:-1][self.records], self.index.content_ends(offsets[1:][self.records] - 1)

    def stored_hashes(self, names: Sequence[str], lanes: int, most: int | None) -> Hashes:
        """A few cells are hashed where they lie. Many are faster joined into one value."""
        index = self.index
        positions = [self.source.positions[name] for name in names]
        if most or len(names) <= 2:
            if not index.is_bare:
                cells = (index.cells(self.records, [at], most=most) for at in positions)
                return combine(hash_values(column, lanes, most) for column in cells)
            spans = (index.spans(self.records, [position]) for position in positions)
            return combine(hash_spans(index.data, at, ends - at, lanes, most) for at, ends in spans)
        are_adjacent = positions == list(range(positions[0], positions[-1] + 1))
        if index.is_bare and are_adjacent and self._is_regular():
            starts, _ = index.spans(self.records, positions[:1])
            _, ends = index.spans(self.records, positions[-1:])
            joined = (index.data == index.syntax.delimiter).view(np.uint8)
            joined *= _JOINER
            joined |= index.data
            return hash_spans(joined, starts, ends - starts, lanes)
        cells = index.cells(self.records, positions, by_row=True)
        rows = join_string_runs(cells, np.full(self.rows, len(names)), bytes([_JOINER]))
        return hash_values(rows, lanes)

    def rewritten(self, changes: Columns) -> pa.Array:
        """The records with cells replaced or added. Where a change is null, the old cell stays."""
        source, index = self.source, self.index
        starts, ends = self._content_spans()
        cells = {"": from_spans(index.data, starts, ends)}  # all the old cells as one
        if not self._is_regular() or changes.keys() & source.positions.keys():
            spans = index.spans(self.records, range(len(source.names)))
            cells = dict(
                zip(source.names, self._by_column(from_spans(index.data, *spans)), strict=True)
            )
        are_first = [source.positions.get(name) == 0 for name in changes]
        new_cells = map_columns(
            lambda values, at: source.as_written_cells(values, are_first[at]),
            [*changes.values()],
            are_first,
        )
        for name, written in zip(changes, new_cells, strict=True):
            old = cells.get(name, scalar(b""))
            cells[name] = pc.coalesce(written, old) if written.null_count else written
        line_ends = from_spans(index.data, ends, index.offsets[1:][self.records])
        return _join_cells(list(cells.values()), source.delimiter, line_ends)


def _escaped(delimiter: bytes) -> str:
    """The bytes as they are written in a regular expression."""
    return "".join(f"\\x{byte:02x}" for byte in delimiter)


def _as_cells(values: pa.Array, delimiter: bytes) -> pa.Array:
    """Values as cells, quoted where they hold any byte of `delimiter`. Nulls stay null."""
    cells = as_written(values).view(pa.binary())
    is_number = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    if is_number:
        return cells
    is_padded = has_any(cells, b" ") and pc.starts_with(cells, " ").true_count
    if not is_padded and not has_any(cells, b'"\r\n' + delimiter):
        return cells
    needs_quotes = pc.match_substring_regex(cells, f'["\\r\\n{_escaped(delimiter)}]|^ ')
    if not needs_quotes.true_count:
        return cells
    mark = scalar(b'"')
    doubled = pc.replace_substring(cells, '"', '""')
    quoted = pc.binary_join_element_wise(mark, doubled, mark, scalar(b""))
    return pc.if_else(needs_quotes, quoted, cells)


def _join_cells(
    cells: list[pa.Array], delimiter: bytes, line_ends: pa.Array | pa.Scalar
) -> pa.Array:
    # Filling the few columns that have nulls is faster than the kernel's own null handling.
    cells = [pc.coalesce(column, scalar(b"")) if column.null_count else column for column in cells]
    last = pc.binary_join_element_wise(cells[-1], line_ends, scalar(b""))
    return pc.binary_join_element_wise(*cells[:-1], last, scalar(delimiter))


def _converted_records(delimiter: bytes, _: Batch, columns: Columns) -> pa.Array:
    """The records for columns that come from another format."""
    cells = map_columns(lambda values, _: _as_cells(values, delimiter), [*columns.values()])
    if len(cells) == 1:  # an empty line would be no row to most readers
        cells = [pc.replace_substring_regex(pc.coalesce(cells[0], scalar(b"")), "^$", '""')]
    return _join_cells(cells, delimiter, scalar(b"\n"))


def _blank_records(source: Delimited, index: RecordIndex, initials: Array) -> RowIds:
    """Records with no values. `initials` is each record's first byte, uint8 of shape (records,)."""
    begins_blank = np.zeros(256, bool)
    begins_blank[list(b" \t\r\n,;" + source.delimiter)] = True
    may_be_blank = begins_blank.take(initials)
    if index.has_quotes:
        second_bytes = index.data.take(index.offsets[:-1] + 1, mode="clip")
        may_be_blank |= (initials == QUOTE) & (second_bytes == QUOTE)
    found = np.flatnonzero(may_be_blank)
    if not len(found):
        return found
    cell = r'[ \t]*(""[ \t]*)?'
    cells = r"[ \t]*" if source.keep_empty_rows else f"{cell}({_escaped(source.delimiter)}{cell})*"
    if source.skips_non_rows and source.delimiter in _RESAVED_EMPTY_ROW:
        cells += "|" + _RESAVED_EMPTY_ROW[source.delimiter]
    return np.asarray(found[matches(take(index.records(), found), rf"({cells})\r?\n?")])


def _repeated_headers(source: Delimited, index: RecordIndex, initials: Array) -> RowIds:
    """Records that repeat the header, as joining files with `cat` leaves them."""
    if not source.layout.header or (len(source.names) == 1 and not source.layout.typed):
        return np.zeros(0, np.intp)
    header = source.layout.header.splitlines()[0]
    if source.syntax.aligned:
        header = header.rstrip()
    found = np.flatnonzero(initials == header[0])
    starts = index.offsets[found]
    ends = index.content_ends(index.offsets[found + 1] - 1)
    fits = ends - starts == len(header)
    if not fits.any():
        return found[:0]
    records = from_spans(index.data, starts[fits], ends[fits])
    return np.asarray(found[fits][to_numpy(pc.equal(records, scalar(header)))])


def _rows_in_quotes(source: Delimited, index: RecordIndex) -> RowIds:
    """Records of several lines that each look like a whole row. Tabs are rare in prose."""
    if source.delimiter != b"\t" or index.lines == len(index.last) or len(source.names) == 1:
        return np.zeros(0, np.intp)
    lines, tabs = (to_numpy(pc.count_substring(index.records(), mark)) for mark in "\n\t")
    return np.flatnonzero((lines > 1) & (tabs == lines * (len(source.names) - 1)))


def _refuse_extra_cells(source: Delimited, index: RecordIndex, long: RowIds) -> None:
    """Raise if one of the records `long` has a value beyond the last column."""
    if not len(long):
        return
    width = len(source.names)
    # One more cell, and that one empty, is a trailing separator.
    trails = (index.widths[long] == width + 1) & matches(index.cells(long, [width]), " *")
    if not trails.all():
        record = long[~trails][0]
        if width == 1 or source.syntax.aligned:
            advice = "--delimiter tab if each line is one cell"
        elif b"\t\t" in index.raw[index.offsets[record] : index.offsets[record + 1]]:
            advice = "--delimiter whitespace if a run of tabs is one separator"
        else:
            advice = "--delimiter or --skip-rows"
        raise Flaw(
            index.line_of(record),
            f"the row has {index.widths[record]:,} cells for {counted(width, 'column')}. "
            f"Quote cells that hold {quote(source.delimiter.decode())}, or give {advice}.",
        )
