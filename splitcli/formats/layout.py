"""Finding a delimited file's separator and header from its first lines."""

import codecs
import itertools
import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from splitcli.arrays.bridge import matches
from splitcli.errors import InputError, UsageError, quote
from splitcli.formats.base import MOST_COLUMNS, limit_columns
from splitcli.formats.files import File
from splitcli.formats.lines import MOST_RECORD_BYTES, TOO_LONG, UNCLOSED
from splitcli.formats.record_index import Dialect, RecordIndex, count_lines
from splitcli.recipe import Reading

_SAMPLE_RECORDS = 200
# Commas turn up in prose and numbers, so they need a clearer case than the others.
_FAVOUR = {b"\t": 0.13, b";": 0.11, b"|": 0.02, b",": 0.0}
_NAMED = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)")
_SEP_LINE = re.compile(rb'"?sep=(.)"?[,;\t|]*(?:\r\n|\r|\n)', re.IGNORECASE)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NUMBER_OR_DATE = (
    rf"(?i)\s*([-+(]?[.,]?\d[\d.,:/ +-]*(t\d[\d.:+-]*|e[-+]?\d+)?\)?(z|%|[ap]m)?"
    rf"|(\d\d?[ .-]+)?{_MONTH}[ .-]+\d[\d ,:-]*)\s*"
)
_MISSING = r"(?i)\s*(|na|n/a|nan|null|none|-|\?|#n/a|\\n|-?inf(inity)?)\s*"


class Layout(NamedTuple):
    dialect: Dialect
    names: list[str]
    header: bytes  # every header row, as written
    header_rows: int
    skipped: bytes  # titles and the like above the header
    start: int
    line_end: bytes
    typed: bool  # some column holds numbers or dates, so no row can equal the header


class _Sample:
    """The first records of the file, read with one separator."""

    def __init__(self, text: bytes, dialect: Dialect, find_title: bool) -> None:
        assert dialect.delimiter is not None
        self.index = index = RecordIndex(text, dialect)
        self.delimiter = bytes([dialect.delimiter])
        bounds = index.offsets[: 2 * _SAMPLE_RECORDS + 1].tolist()
        lines = [text[start:end] for start, end in itertools.pairwise(bounds)]
        blank = b' \t"\r\n' + self.delimiter
        self.lines = {at: line for at, line in enumerate(lines) if line.strip(blank)}
        widths = {at: int(index.widths[at]) for at in self.lines}
        data = [at for at, line in self.lines.items() if not line.startswith(b"#")]
        self.has_uncommented = len(data) > 1
        data = data or list(widths)
        self.width = max(Counter(widths[at] for at in data).items(), key=_by_count, default=(1,))[0]
        self.records = list(self.lines)
        while find_title and len(self.records) > 1 and self._is_title(*self.records[:2]):
            del self.records[0]
        fits = sum(widths[at] == widths[self.records[0]] for at in self.records)
        first_width = widths[self.records[0]] if self.records else 0
        self.score = (first_width > 1) * (
            fits / max(1, len(self.records))
            + 0.05 * min(first_width, 6)
            + _FAVOUR.get(self.delimiter, 0)
            - 0.15 * (len(self.records) < len(self.lines))
        )

    def _is_title(self, record: int, following: int) -> bool:
        line, width = self.lines[record], self.index.widths[record]
        cells = line.split(self.delimiter, MOST_COLUMNS)
        filled = min(width, sum(bool(cell.strip(b' "\r\n')) for cell in cells))
        gap_below = following > record + 1
        is_block = self.lines[following].startswith(b"#") and self.has_uncommented
        if line.startswith((b"#", b"```")) and (width != self.width or is_block):
            return True
        if width < self.width:
            return bool(filled == 1 or 2 * filled <= self.width or (gap_below and width == 2))
        padded = filled == 1 < self.width and cells[0].strip() != b""
        if self.width > MOST_COLUMNS or not (padded or gap_below or line.startswith(b"#")):
            return False
        # As wide as the table: a title only if what follows is a header in its turn.
        rest = self.records[1:]
        return len(rest) > 1 and (self.evidence(rest)[1] or (padded and self.width > 2))

    def evidence(self, records: list[int]) -> tuple[str | None, bool, bool]:
        """Of the first record: a cell that looks like data, whether it is a header for sure,
        and whether the columns below it hold numbers or dates."""
        width = int(self.index.widths[records[0]])
        records = records[: max(3, min(_SAMPLE_RECORDS, 20_000 // width))]
        cells = self.index.cells(np.array(records), range(width))
        missing = matches(cells, _MISSING).reshape(width, -1)
        numeric = matches(cells, _NUMBER_OR_DATE).reshape(width, -1)
        numbers, filled = numeric[:, 1:].sum(axis=1), (~missing[:, 1:]).sum(axis=1)
        typed = (numbers > 0) & (numbers >= 0.8 * filled)
        datum = np.flatnonzero(numeric[:, 0] & (typed | ((filled == 0) & numeric[:, 0].all())))
        if not typed.any() and not len(datum):
            values = np.array(cells.to_pylist(), object).reshape(width, -1)
            recurs = values[:, 1:] == values[:, :1]
            recurs &= ~recurs.all(axis=0) | (width == 1)
            datum = np.flatnonzero((recurs.sum(axis=1) >= 2 + len(records) // 50) & ~missing[:, 0])
        named = typed & ~missing[:, 0] & (numbers == filled)
        cell = (
            cells[datum[0] * len(records)].as_py().decode(errors="replace") if len(datum) else None
        )
        return cell, bool(cell is None and named.any()), bool(typed.any())


def _by_count(width_and_count: tuple[int, int]) -> tuple[int, int]:
    return width_and_count[1], width_and_count[0]


def _delimiter(text: str) -> tuple[bytes, bool]:
    spaced = len(text) == 2 and text.endswith(" ")
    delimiter = _NAMED.get(text.lower(), text[0] if spaced else text).encode()
    if len(delimiter) != 1 or delimiter in b'"\r\n':
        raise UsageError(f"--delimiter {quote(text)} must be one ASCII character, or 'tab'.")
    return delimiter, spaced


def _head(file: File, lines: int) -> bytes:
    """Enough of the file to hold some lines, ending at the end of one."""
    head = file.head
    while len(head) < min(file.size, MOST_RECORD_BYTES + 1):
        if count_lines(head) > lines + (20 if len(head) < 1 << 22 else 1):
            break
        head = file.read(0, min(file.size, 4 * len(head), MOST_RECORD_BYTES + 2))
    if len(head) == file.size:
        return head
    if (end := max(head.rfind(b"\n"), head.rfind(b"\r", 0, -1))) < 0:
        raise InputError(f"{file.name}, line 1: {TOO_LONG}")
    return head[: end + 1]


def find_layout(file: File, reading: Reading) -> Layout:
    head = _head(file, (reading.skip_rows or 0) + (reading.header_rows or 1))
    top = start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    choices, spaced = list(_FAVOUR), False
    if sep := _SEP_LINE.match(head, start):
        choices, start = [sep[1]], start if reading.skip_rows else sep.end()
    if reading.delimiter:
        choices[0], spaced = _delimiter(reading.delimiter)
        del choices[1:]
    for _ in range(min(reading.skip_rows or 0, len(head))):
        start = line.end() if (line := _LINE.match(head, start)) else len(head)
    text = head[start:] if head.endswith((b"\n", b"\r")) else head[start:] + b"\n"

    def sampled(delimiter: bytes, spaced: bool) -> _Sample:
        dialect = Dialect(delimiter[0], spaced, not reading.no_quotes)
        return _Sample(text, dialect, find_title=reading.skip_rows is None)

    seen = [choice for choice in choices[:-1] if choice in text]
    samples = [sampled(choice, spaced) for choice in (choices[-1], *seen)]
    for delimiter in [sample.delimiter for sample in samples if sample.delimiter + b" " in text]:
        sample = sampled(delimiter, True)
        if sample.records and _is_spaced(sample):
            samples.insert(0, sample)
    sample = max(samples, key=lambda sample: sample.score)
    if not sample.records:
        if sample.index.offsets[-1] < len(text):
            raise InputError(f"{file.name}, line {count_lines(head[:start]) + 1}: {UNCLOSED}")
        raise InputError(f"{file.name} is empty{' below --skip-rows' * bool(reading.skip_rows)}.")
    return _with_header(file, reading, sample, head[top:start], start)


def _is_spaced(sample: _Sample) -> bool:
    index = sample.index
    ends = index.marks[: index.last[sample.records[:3][-1]]]
    ends = ends[
        (ends >= index.offsets[sample.records[0]]) & (index.data[ends] == sample.delimiter[0])
    ]
    return bool(len(ends)) and bool(np.isin(index.data[ends + 1], tuple(b" \r\n")).all())


def _with_header(file: File, reading: Reading, sample: _Sample, above: bytes, start: int) -> Layout:
    index, records = sample.index, sample.records
    first, width = int(index.offsets[records[0]]), int(index.widths[records[0]])
    skipped = above + index.raw[:first]
    limit_columns(file, width)
    line = count_lines(skipped) + 1
    count = 0 if reading.header is False else reading.header_rows or 1
    datum, _, typed = sample.evidence(records)
    if reading.header is None and reading.header_rows is None and datum:
        raise InputError(
            f"{file.name}, line {line}: the first row looks like data, not names ({quote(datum)}). "
            "Give --no-header if it is data, or --header if it is the header."
            + " If the line above heads a single column, give --delimiter tab."
            * (line == 2)
        )
    below = records[1:]
    is_open = count and not reading.header_rows and len(below) > 3
    if is_open and sample.lines[below[0]] != sample.lines[records[0]] and sample.evidence(below)[1]:
        second = line + count_lines(index.raw[first : index.offsets[below[0]]])
        raise InputError(
            f"{file.name}, line {second} looks like a second header row. Give --header-rows 2 to "
            f"copy both into every part, --skip-rows {second - 1} if it holds the names, or "
            "--header-rows 1 if it is data."
        )
    if count > len(records):
        raise InputError(f"{file.name} has a header and no rows.")
    stop = int(index.offsets[records[count - 1] + 1]) if count else first
    cells = index.cells(np.array(records[:1]), range(width)).to_pylist()
    names = [cell.decode("utf-8", "backslashreplace") for cell in cells]
    line_end = re.findall(rb"\r\n$|[\r\n]$", sample.lines[records[0]])[0]
    return Layout(
        index.dialect,
        names if count else [str(number + 1) for number in range(width)],
        index.raw[first:stop],
        count,
        skipped,
        start + stop,
        line_end,
        typed,
    )


def totals_row(file: File, delimiter: bytes) -> str | None:
    """The last line, if it is the only one near the end that begins with "Total"."""
    lines = file.read(max(0, file.size - 4096), file.size).strip().splitlines()[1:]
    is_total = re.compile(rb'(?i)"?(grand )?(totals?|sum):?"?' + re.escape(delimiter)).match
    if len(lines) > 2 and is_total(lines[-1]) and not any(map(is_total, lines[:-1])):
        return lines[-1].decode("utf-8", "replace")
    return None
