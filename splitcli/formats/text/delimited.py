"""CSV, TSV and their kin."""

import codecs
import re
from collections.abc import Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.bridge import from_strings, scalar
from splitcli.arrays.types import Array
from splitcli.errors import InputError
from splitcli.formats.base import Batch, Source, distinct_names
from splitcli.formats.files import File
from splitcli.formats.text.delimited_batch import DelimitedBatch, as_cells, converted
from splitcli.formats.text.footer import doubtful_total_notices, find_end, footer_notices
from splitcli.formats.text.layout import Layout, find_layout, title_notice
from splitcli.formats.text.line_output import LineOutput
from splitcli.formats.text.lines import LineSource
from splitcli.formats.text.odd_records import sift
from splitcli.formats.text.record_index import RecordIndex, count_lines
from splitcli.formats.writing import Output
from splitcli.recipe import Reading


class Delimited(LineSource):
    formats = ("csv", "tsv")

    @staticmethod
    def claims(file: File) -> bool:
        return True

    def __init__(self, file: File, reading: Reading, like: Source | None) -> None:
        super().__init__(file, reading, like)
        self.keep_empty_rows = reading.keep_empty_rows
        self.skips_junk = reading.algorithm > 1 and not (reading.is_part or reading.keep_empty_rows)
        # Finding the layout costs more than the rest of a small shard's work.
        if isinstance(like, Delimited) and like.is_model_for(file):
            self.layout: Layout = like.layout
        else:
            self.layout = find_layout(file, reading)
        layout = self.layout
        self.dialect, self.start, self.line_end = layout.dialect, layout.start, layout.line_end
        self.names, self.written_names = distinct_names(layout.names), layout.names
        self.delimiter = self.dialect.separator
        self.first_line = 1 + count_lines(layout.skipped + layout.header)
        self.format = "tsv" if self.delimiter == b"\t" else "csv"
        self.reading = {
            "delimiter": self.dialect.name,
            "encoding": file.encoding,
            "skip_rows": count_lines(layout.skipped),
            "header": layout.header_rows > 0,
            "header_rows": layout.header_rows or None,
        }
        self.stop = find_end(self) if self.skips_junk else file.size
        self.notices = [*layout.notices, *footer_notices(file, self.stop)]
        if layout.skipped.strip() and reading.skip_rows is None:
            self.notices.insert(0, title_notice(file, layout.skipped))
        if like is None and not reading.is_part:
            self.notices += doubtful_total_notices(self)

    def is_model_for(self, file: File) -> bool:
        top = self.file.head[: self.start]
        same_top = len(top) == self.start and file.head.startswith(top)
        return bool(self.layout.header) and same_top and not top.endswith(b"\r")

    def batch(self, index: RecordIndex, records: Array | slice) -> Batch:
        return DelimitedBatch(self, index, records)

    def sift(self, index: RecordIndex) -> dict[str, Array]:
        return sift(self, index)

    def spelled(self, values: pa.Array, first: bool = False) -> pa.Array:
        cells = as_cells(values, b" \t" if self.dialect.aligned else self.delimiter)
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
            empty = b'""' if self.dialect.aligned else b""
            for at, row in enumerate(rows):
                cells = [row.rstrip(b"\r\n"), *(names if at == 0 else [empty] * len(names))]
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
        header = delimiter.join(as_cells(from_strings(schema.names), delimiter).to_pylist()) + b"\n"
        return LineOutput(name, header, partial(converted, delimiter), compression)
