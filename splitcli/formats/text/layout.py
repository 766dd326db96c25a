"""Finding a delimited file's separator and header from its first lines."""

import codecs
import re
from typing import NamedTuple

import numpy as np

from splitcli.errors import InputError, UsageError, quote
from splitcli.formats.file_source import limit_columns
from splitcli.formats.files import File
from splitcli.formats.text.lines import MOST_RECORD_BYTES, TOO_LONG, UNCLOSED
from splitcli.formats.text.record_index import Dialect, count_lines
from splitcli.formats.text.sample import FAVOUR, Sample, is_spaced
from splitcli.recipe import Reading

_NAMED = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)")
_SEP_LINE = re.compile(rb'"?sep=(.)"?[,;\t|]*(?:\r\n|\r|\n)', re.IGNORECASE)


class Layout(NamedTuple):
    dialect: Dialect
    names: list[str]
    header: bytes  # every header row, as written
    header_rows: int
    skipped: bytes  # titles and the like above the header
    start: int
    line_end: bytes
    typed: bool  # some column holds numbers or dates, so no row can equal the header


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
    choices, spaced = list(FAVOUR), False
    if sep := _SEP_LINE.match(head, start):
        choices, start = [sep[1]], start if reading.skip_rows else sep.end()
    if reading.delimiter:
        choices[0], spaced = _delimiter(reading.delimiter)
        del choices[1:]
    for _ in range(min(reading.skip_rows or 0, len(head))):
        start = line.end() if (line := _LINE.match(head, start)) else len(head)
    text = head[start:] if head.endswith((b"\n", b"\r")) else head[start:] + b"\n"

    def sampled(delimiter: bytes, spaced: bool) -> Sample:
        dialect = Dialect(delimiter[0], spaced, not reading.no_quotes)
        return Sample(text, dialect, reading)

    seen = [choice for choice in choices[:-1] if choice in text]
    samples = [sampled(choice, spaced) for choice in (choices[-1], *seen)]
    for delimiter in [sample.delimiter for sample in samples if sample.delimiter + b" " in text]:
        sample = sampled(delimiter, True)
        if sample.records and is_spaced(sample):
            samples.insert(0, sample)
    sample = max(samples, key=lambda sample: sample.score)
    if not sample.records:
        if sample.index.offsets[-1] < len(text):
            raise InputError(f"{file.name}, line {count_lines(head[:start]) + 1}: {UNCLOSED}")
        raise InputError(f"{file.name} is empty{' below --skip-rows' * bool(reading.skip_rows)}.")
    return _with_header(file, reading, sample, head[top:start], start)


def _with_header(file: File, reading: Reading, sample: Sample, above: bytes, start: int) -> Layout:
    index, records = sample.index, sample.records
    first, width = int(index.offsets[records[0]]), int(index.widths[records[0]])
    skipped = above + index.raw[:first]
    limit_columns(file, width)
    line = count_lines(skipped) + 1
    count = 0 if reading.header is False else reading.header_rows or 1
    datum, _, is_typed = sample.evidence(records)
    if reading.header is None and reading.header_rows is None and datum:
        raise InputError(
            f"{file.name}, line {line}: the first row looks like data, not names ({quote(datum)}). "
            "Give --no-header if it is data, or --header if it is the header."
            + " If the line above heads a single column, give --delimiter tab."
            * (line == 2)
        )
    below = records[1:]
    is_open = count and not reading.header_rows and len(below) > 3
    if is_open and sample.heads_too(below):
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
        is_typed,
    )


def totals_row(file: File, delimiter: bytes) -> str | None:
    """The last line, if it is the only one near the end that begins with "Total"."""
    lines = file.read(max(0, file.size - 4096), file.size).strip().splitlines()[1:]
    is_total = re.compile(rb'(?i)"?(grand )?(totals?|sum):?"?' + re.escape(delimiter)).match
    if len(lines) > 2 and is_total(lines[-1]) and not any(map(is_total, lines[:-1])):
        return lines[-1].decode("utf-8", "replace")
    return None
