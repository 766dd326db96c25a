"""JSON Lines: an object on each line. Its keys are the columns."""

import codecs
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from splitcli.arrays.bridge import matches, take
from splitcli.arrays.types import Array
from splitcli.errors import InputError
from splitcli.formats.base import Batch, Flaw, Source
from splitcli.formats.file_source import limit_columns
from splitcli.formats.files import File
from splitcli.formats.text.footer import OPENING_FENCE, fence_start, footer_notices
from splitcli.formats.text.json_batch import TOO_DEEP, JsonBatch, converted, decode, decoder_for
from splitcli.formats.text.layout import title_notice
from splitcli.formats.text.line_output import LineOutput
from splitcli.formats.text.lines import LineSource
from splitcli.formats.text.record_index import Dialect, RecordIndex, count_lines
from splitcli.formats.writing import Output
from splitcli.recipe import Reading


class JsonLines(LineSource):
    formats = ("jsonl",)
    format = "jsonl"
    dialect = Dialect(None, quotes=False)

    @staticmethod
    def claims(file: File) -> bool:
        head = file.head.removeprefix(codecs.BOM_UTF8)
        if fence := OPENING_FENCE.match(head):
            head = head[fence.end() :]
        if re.match(rb'\s*(\[\s*[{\[]|\{\s*\n\s*")', head):
            raise InputError(f"{file.name} is one JSON document, not JSON Lines: an object a line.")
        is_named = re.search(r"\.(jsonl|ndjson)(\.\w+)?$", file.origin.name.lower())
        return bool(is_named or re.match(rb'\s*\{\s*("[^"\n]*"\s*:|\})', head))

    def __init__(self, file: File, reading: Reading, like: Source | None) -> None:
        super().__init__(file, reading, like)
        self.names, self.is_surveyed = [], False
        self.compares_kinds = reading.algorithm > 1  # whether 1 and "1" make rows differ
        self.bom = codecs.BOM_UTF8 if file.head.startswith(codecs.BOM_UTF8) else b""
        self.start, self.stop = len(self.bom), file.size
        if fence := OPENING_FENCE.match(file.head, self.start):
            self.start, self.first_line = fence.end(), 1 + count_lines(fence[0])
            self.stop = fence_start(file, self.start)
            self.notices = [title_notice(file, fence[0]), *footer_notices(file, self.stop)]
        self.line_end = b"\r\n" if b"\r\n" in file.head else b"\n"
        self.reading = {"encoding": file.encoding}
        # Any line may bring a new key, so the columns are known only from all of them.
        previous = None
        for piece in self.pieces():
            piece.follows(previous)
            try:
                list(piece.batches([]))
            except Flaw as flaw:
                raise piece.blame(flaw) from None
            previous = piece
        self.is_surveyed = True

    def batch(self, index: RecordIndex, records: Array | slice) -> Batch:
        return JsonBatch(self, index, records)

    def sift(self, index: RecordIndex) -> dict[str, Array]:
        blank = np.flatnonzero(index.data[index.offsets[:-1]] != ord("{"))
        blank = blank[matches(take(index.records(), blank), r"\s*")]
        if not self.is_surveyed:
            self._learn_keys(index, len(index.last) - len(blank))
        return {"blank-skipped": blank}

    def _learn_keys(self, index: RecordIndex, rows: int) -> None:
        for keys in (tuple(self.names), None):
            try:
                objects = decode(index.raw, decoder_for(keys, closed=True))
            except (ValueError, RecursionError):
                continue
            if len(objects) == rows:
                new = (key for row in objects for key in row) if keys is None else ()
                self.names = list(dict.fromkeys([*self.names, *new]))
                return limit_columns(self.file, len(self.names))
        for line, record in enumerate(index.records().to_pylist()):
            try:
                if len(decode(record, decoder_for(None))) > 1:
                    raise ValueError("there are several")
            except RecursionError:
                raise Flaw(line, TOO_DEEP) from None
            except ValueError as error:
                raise Flaw(line, f"this is not one JSON object: {error}.") from None
        return None

    def output(self, sources: Sequence[Source], changed: pa.Schema) -> Output:
        file = self.file
        return LineOutput("jsonl", self.bom, JsonBatch.rewritten, file.compression, file.encoding)

    @classmethod
    def conversion(cls, name: str, schema: pa.Schema, compression: str | None) -> Output:
        return LineOutput(name, b"", converted, compression)
