"""CSV, TSV and their kin."""

import codecs
import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.bridge import (
    Array,
    from_spans,
    from_strings,
    matches,
    scalar,
    take,
    to_arrow,
    to_numpy,
)
from splitcli.arrays.hashing import combine, hash_spans, hash_values
from splitcli.arrays.text import as_written
from splitcli.errors import InputError, Notice, counted, quote
from splitcli.formats.base import Batch, Columns, Flaw, Output, Source, distinct_names
from splitcli.formats.files import File
from splitcli.formats.layout import Layout, find_layout, totals_row
from splitcli.formats.lines import LineOutput, LineSource
from splitcli.formats.quotes import QUOTE
from splitcli.formats.record_index import RecordIndex, count_lines
from splitcli.recipe import Reading

_JOINER = 0xFF  # never part of UTF-8 text


class DelimitedBatch(Batch):
    source: "Delimited"

    def __init__(self, source: "Delimited", index: RecordIndex, records: Array | slice) -> None:
        self.source, self.index, self.records = source, index, records
        self.rows = len(index.last[records])

    def _by_column(self, cells: pa.Array) -> list[pa.Array]:
        return [cells.slice(start, self.rows) for start in range(0, len(cells), self.rows)]

    def stored(self, names: Sequence[str]) -> list[pa.Array]:
        positions = [self.source.positions[name] for name in names]
        return self._by_column(self.index.cells(self.records, positions)) if names else []

    def _is_regular(self) -> bool:
        return bool((self.index.widths[self.records] == len(self.source.names)).all())

    def _contents(self) -> tuple[Array, Array]:
        """Each record's bounds without its line end."""
        offsets = self.index.offsets
        return offsets[:-1][self.records], self.index.content_ends(offsets[1:][self.records] - 1)

    def stored_hashes(self, names: Sequence[str], lanes: int, most: int | None) -> Array:
        """A few cells are hashed where they lie. Many are faster joined into one value."""
        index, positions = self.index, [self.source.positions[name] for name in names]
        is_bare = not (index.has_quotes or index.dialect.spaced)
        if most or len(names) <= 2:
            if not is_bare:
                cells = (index.cells(self.records, [at], most=most) for at in positions)
                return combine(hash_values(column, lanes, most) for column in cells)
            spans = (index.spans(self.records, [position]) for position in positions)
            return combine(hash_spans(index.data, at, ends - at, lanes, most) for at, ends in spans)
        if is_bare and list(names) == self.source.names and self._is_regular():
            joined, (starts, ends) = np.zeros(len(index.data) + 8, np.uint8), self._contents()
            joined[:-8] = index.data
            joined[index.marks] = _JOINER
            return hash_spans(joined, starts, ends - starts, lanes)
        cells = index.cells(self.records, positions, by_row=True)
        rows = pa.ListArray.from_arrays(
            to_arrow(np.arange(0, len(cells) + 1, len(names), dtype=np.int32)), cells
        )
        return hash_values(pc.binary_join(rows, scalar(bytes([_JOINER]))), lanes)

    def rewritten(self, changes: Columns) -> pa.Array:
        """The records with cells replaced or added. Where a change is null, the old cell stays."""
        source, index = self.source, self.index
        starts, ends = self._contents()
        cells = {"": from_spans(index.data, starts, ends)}
        if not self._is_regular() or changes.keys() & source.positions.keys():
            spans = index.spans(self.records, range(len(source.names)))
            cells = dict(
                zip(source.names, self._by_column(from_spans(index.data, *spans)), strict=True)
            )
        for name, values in changes.items():
            written = source.spelled(values, first=source.positions.get(name) == 0)
            cells[name] = pc.coalesce(written, cells.get(name, scalar(b"")))
        line_ends = from_spans(index.data, ends, index.offsets[1:][self.records])
        return _joined(list(cells.values()), source.delimiter, line_ends)


class Delimited(LineSource):
    formats = ("csv", "tsv")

    @staticmethod
    def claims(file: File) -> bool:
        return True

    def __init__(self, file: File, reading: Reading, like: Source | None) -> None:
        super().__init__(file, reading, like)
        self.keep_empty_rows = reading.keep_empty_rows
        # Finding the layout costs more than the rest of a small shard's work.
        if isinstance(like, Delimited) and like.is_model_for(file):
            self.layout: Layout = like.layout
        else:
            self.layout = find_layout(file, reading)
        layout = self.layout
        self.dialect, self.start, self.line_end = layout.dialect, layout.start, layout.line_end
        self.names, self.written_names = distinct_names(layout.names), layout.names
        self.delimiter = bytes([self.dialect.delimiter or 0])
        self.first_line = 1 + count_lines(layout.skipped + layout.header)
        self.format = "tsv" if self.delimiter == b"\t" else "csv"
        self.reading = {
            "delimiter": self.delimiter.decode() + " " * self.dialect.spaced,
            "encoding": file.encoding,
            "skip_rows": count_lines(layout.skipped),
            "header": layout.header_rows > 0,
            "header_rows": layout.header_rows or None,
        }
        if layout.skipped.strip() and reading.skip_rows is None:
            first = layout.skipped.strip().splitlines()[0].decode("utf-8", "replace")
            lines = counted(count_lines(layout.skipped), "line")
            message = f"Left out {lines} above the table in {file.origin.name}: {quote(first)}."
            self.notices = [Notice("title-skipped", message)]
        if like is None and (total := totals_row(file, self.delimiter)):
            message = (
                f"The last row of {file.origin.name} looks like a total: {quote(total)}. It is "
                "split as data."
            )
            self.notices = [*self.notices, Notice("total-row", message)]

    def is_model_for(self, file: File) -> bool:
        top = self.file.head[: self.start]
        same_top = len(top) == self.start and file.head.startswith(top)
        return bool(self.layout.header) and same_top and not top.endswith(b"\r")

    def batch(self, index: RecordIndex, records: Array | slice) -> Batch:
        return DelimitedBatch(self, index, records)

    def sift(self, index: RecordIndex) -> dict[str, Array]:
        records, starts = index.records(), index.offsets[:-1]
        first = index.data[starts]
        begins_blank = np.zeros(256, bool)
        begins_blank[list(b" \t\r\n" + self.delimiter)] = True
        maybe = begins_blank[first]
        if index.has_quotes:
            maybe |= (first == QUOTE) & (index.data.take(starts + 1, mode="clip") == QUOTE)
        blank = np.flatnonzero(maybe)
        if len(blank):
            cell, delimiter = r'[ \t]*(""[ \t]*)?', f"\\x{self.delimiter.hex()}"
            cells = r"[ \t]*" if self.keep_empty_rows else f"{cell}({delimiter}{cell})*"
            blank = blank[matches(take(records, blank), rf"{cells}\r?\n?")]
        uneven = np.flatnonzero(index.widths != len(self.names))
        uneven = uneven[~np.isin(uneven, blank)] if len(uneven) else uneven
        self._refuse_extra_cells(index, uneven[index.widths[uneven] > len(self.names)])
        is_header = self.layout.typed and not self.keep_empty_rows
        return {
            "blank-skipped": blank,
            "header-skipped" if is_header else "header-repeated": self._headers(index, first),
            "rows-in-quotes": self._swallowed(index),
            "short-rows": uneven[index.widths[uneven] < len(self.names)],
        }

    def _headers(self, index: RecordIndex, first_bytes: Array) -> Array:
        """Records that repeat the header, as joining files with `cat` leaves them."""
        if not self.layout.header or (len(self.names) == 1 and not self.layout.typed):
            return np.zeros(0, np.intp)
        header = self.layout.header.splitlines()[0]
        found = np.flatnonzero(first_bytes == header[0])
        starts, ends = index.offsets[found], index.content_ends(index.offsets[found + 1] - 1)
        if not (fits := ends - starts == len(header)).any():
            return found[:0]
        records = from_spans(index.data, starts[fits], ends[fits])
        return np.asarray(found[fits][to_numpy(pc.equal(records, scalar(header)))])

    def _swallowed(self, index: RecordIndex) -> Array:
        """Records of several lines that each look like a whole row. Tabs are rare in prose."""
        if self.delimiter != b"\t" or index.lines == len(index.last) or len(self.names) == 1:
            return np.zeros(0, np.intp)
        lines, tabs = (to_numpy(pc.count_substring(index.records(), mark)) for mark in "\n\t")
        return np.flatnonzero((lines > 1) & (tabs == lines * (len(self.names) - 1)))

    def _refuse_extra_cells(self, index: RecordIndex, long: Array) -> None:
        if not len(long):
            return
        width = len(self.names)
        # One more cell, and that one empty, is a trailing separator.
        trails = (index.widths[long] == width + 1) & matches(index.cells(long, [width]), " *")
        if not trails.all():
            record = long[~trails][0]
            raise Flaw(
                count_lines(index.raw[: index.offsets[record]]),
                f"the row has {index.widths[record]:,} cells for {counted(width, 'column')}. "
                f"Quote cells that hold {quote(self.delimiter.decode())}, or give --delimiter "
                + ("tab if each line is one cell." if width == 1 else "or --skip-rows."),
            )

    def spelled(self, values: pa.Array, first: bool = False) -> pa.Array:
        cells = _cells(values, self.delimiter)
        spaced = self.dialect.spaced and not first
        return pc.binary_join_element_wise(scalar(b" "), cells, scalar(b"")) if spaced else cells

    def output(self, sources: Sequence[Source], changed: pa.Schema) -> Output:
        for other in sources:
            assert isinstance(other, Delimited)
            if (other.dialect, other.file.encoding) != (self.dialect, self.file.encoding):
                raise InputError(
                    f"{self.name} and {other.name} differ in separator or encoding. "
                    "Give --format to write them in one form."
                )
        header = self.layout.header
        if header and (added := [name for name in changed.names if name not in self.positions]):
            rows = RecordIndex(header, self.dialect).records().to_pylist()
            names = self.spelled(from_strings(added)).to_pylist()
            for at, row in enumerate(rows):
                cells = [row.rstrip(b"\r\n"), *(name * (at == 0) for name in names)]
                rows[at] = self.delimiter.join(cells) + row[len(cells[0]) :]
            header = b"".join(rows)
        bom = codecs.BOM_UTF8 * self.file.head.startswith(codecs.BOM_UTF8)
        named = re.search(r"\.(csv|tsv)(\.\w+)?$", self.file.origin.name.lower())
        extension, file = named[1] if named else self.format, self.file
        encode = DelimitedBatch.rewritten
        return LineOutput(extension, bom + header, encode, file.compression, file.encoding)

    @classmethod
    def conversion(cls, name: str, schema: pa.Schema, compression: str | None) -> Output:
        delimiter = b"\t" if name == "tsv" else b","
        header = delimiter.join(_cells(from_strings(schema.names), delimiter).to_pylist()) + b"\n"
        return LineOutput(name, header, partial(_converted, delimiter), compression)


def _cells(values: pa.Array, delimiter: bytes) -> pa.Array:
    """Values as cells, quoted where they must be. Nulls stay null."""
    cells = as_written(values).view(pa.binary())
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return cells
    needs_quotes = pc.match_substring_regex(cells, f'["\\r\\n\\x{delimiter.hex()}]|^ ')
    if not needs_quotes.true_count:
        return cells
    mark, doubled = scalar(b'"'), pc.replace_substring(cells, '"', '""')
    quoted = pc.binary_join_element_wise(mark, doubled, mark, scalar(b""))
    return pc.if_else(needs_quotes, quoted, cells)


def _joined(cells: list[pa.Array], delimiter: bytes, line_ends: pa.Array | pa.Scalar) -> pa.Array:
    last = pc.binary_join_element_wise(cells[-1], line_ends, scalar(b""), null_handling="replace")
    return pc.binary_join_element_wise(
        *cells[:-1], last, scalar(delimiter), null_handling="replace"
    )


def _converted(delimiter: bytes, _: Batch, columns: Columns) -> pa.Array:
    cells = [_cells(values, delimiter) for values in columns.values()]
    if len(cells) == 1:  # an empty line would be no row to most readers
        cells = [pc.replace_substring_regex(pc.coalesce(cells[0], scalar(b"")), "^$", '""')]
    return _joined(cells, delimiter, scalar(b"\n"))
