"""Finding a delimited file's separator and header from its first lines."""

import codecs
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from splitcli.errors import InputError, Notice, UsageError, counted, quote
from splitcli.formats.file_source import limit_columns
from splitcli.formats.files import MOST_RECORD_BYTES, File
from splitcli.formats.foreign import refuse_foreign_text
from splitcli.formats.text.footer import OPENING_FENCE
from splitcli.formats.text.lines import TOO_LONG, UNCLOSED
from splitcli.formats.text.record_index import WHITESPACE, Dialect, count_lines
from splitcli.formats.text.sample import FAVOUR, Sample, is_spaced
from splitcli.formats.text.separators import best_reading, one_column_notices
from splitcli.recipe import Reading

_NAMED = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
# Few enough to be in the sample whether or not titles were, so that a replay sees the same.
_TELLING_ROWS = 100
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
    numeric_columns: list[int]  # those that begin with numbers or dates alone
    has_blank_lines: bool  # among the first rows
    has_first_cells: bool  # none of the first rows begins with an empty cell
    notices: Sequence[Notice] = ()


def _dialect(text: str) -> Dialect:
    """The dialect that a value of `--delimiter` names."""
    if text.lower() in (WHITESPACE.name, r"\s+"):
        return WHITESPACE
    spaced = len(text) == 2 and text.endswith(" ")
    doubled = len(text) == 2 and text[0] == text[1] and not text.isspace()
    delimiter = _NAMED.get(text.lower(), text[0] if spaced or doubled else text).encode()
    if len(delimiter) != 1 or delimiter in b'"\r\n':
        raise UsageError(
            f"--delimiter {quote(text)} must be one ASCII character, a pair such as '::', 'tab' "
            "or 'whitespace'."
        )
    return Dialect(delimiter[0], spaced, doubled=doubled)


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
    # A split that an older release made must be read as that release read it.
    is_current = reading.algorithm > 1
    if is_current and not (reading.delimiter or reading.skip_rows):
        refuse_foreign_text(file.name, head[top:])
    stated = _dialect(reading.delimiter) if reading.delimiter else None
    if sep := _SEP_LINE.match(head, start):
        stated, start = stated or Dialect(sep[1][0]), start if reading.skip_rows else sep.end()
    if is_current and reading.skip_rows is None and (fence := OPENING_FENCE.match(head, start)):
        start = fence.end()
    for _ in range(min(reading.skip_rows or 0, len(head))):
        start = line.end() if (line := _LINE.match(head, start)) else len(head)
    text = head[start:] if head.endswith((b"\n", b"\r")) else head[start:] + b"\n"

    def sampled(dialect: Dialect) -> Sample:
        return Sample(text, dialect._replace(quotes=not reading.no_quotes), reading)

    seen = [Dialect(choice[0]) for choice in FAVOUR if choice != b"," and choice in text]
    dialects = [stated] if stated else [Dialect(ord(",")), *seen]
    samples = list(map(sampled, dialects))
    for dialect in dialects:
        if dialect.separator + b" " in text and not (dialect.aligned or dialect.doubled):
            sample = sampled(dialect._replace(spaced=True))
            if sample.records and is_spaced(sample):
                samples.insert(0, sample)
    sample = max(samples, key=lambda sample: sample.score)
    notices: list[Notice] = []
    if is_current and not stated and sample.records:
        sample = best_reading(sample, sampled)
        notices = one_column_notices(file.name, sample, sampled)
    if not sample.records:
        if sample.index.offsets[-1] < len(text):
            raise InputError(f"{file.name}, line {count_lines(head[:start]) + 1}: {UNCLOSED}")
        raise InputError(f"{file.name} is empty{' below --skip-rows' * bool(reading.skip_rows)}.")
    return _with_header(file, reading, sample, head[top:start], start)._replace(notices=notices)


def _with_header(file: File, reading: Reading, sample: Sample, above: bytes, start: int) -> Layout:
    index, records = sample.index, sample.records
    first, width = int(index.offsets[records[0]]), int(index.widths[records[0]])
    skipped = above + index.raw[:first]
    limit_columns(file, width)
    line = count_lines(skipped) + 1
    count = 0 if reading.header is False else reading.header_rows or 1
    evidence = sample.evidence(records)
    datum = evidence.datum
    if reading.header is None and reading.header_rows is None and datum:
        raise InputError(
            f"{file.name}, line {line}: the first row looks like data, not names ({quote(datum)}). "
            "Give --no-header if it is data, or --header if it is the header."
            + " If the line above heads a single column, give --delimiter tab."
            * (line == 2)
        )
    below = records[1:]
    is_open = count and not reading.header_rows and len(below) > 3
    if is_open and reading.algorithm > 1 and (further := sample.further_header_rows(below)):
        second = line + count_lines(index.raw[first : index.offsets[below[0]]])
        raise InputError(
            f"{file.name}, line {second} looks like a second header row"
            + (f", of {further + 1} in all" if further > 1 else "")
            + f". Give --header-rows {further + 1} to copy them into every part, "
            + (f"--skip-rows {second - 1} if it holds the names, " if further == 1 else "")
            + "or --header-rows 1 if it is data."
        )
    if count > len(records):
        raise InputError(f"{file.name} has a header and no rows.")
    stop = int(index.offsets[records[count - 1] + 1]) if count else first
    cells = index.cells(np.array(records[:1]), range(width)).to_pylist()
    if reading.algorithm > 1 and (count > 2 or (count == 2 and not cells[0].strip())):
        index_names = sample.index_names(records[count - 1])[:width]
        cells[: len(index_names)] = index_names
    rows = records[count:-1][:_TELLING_ROWS]  # the last may be a total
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
        evidence.is_typed,
        sample.evidence(records[max(count - 1, 0) :][:_TELLING_ROWS]).numeric_columns,
        has_blank_lines=bool(np.count_nonzero(np.diff(rows) > 1) > 1),
        has_first_cells=not any(sample.lines[at].startswith(sample.delimiter) for at in rows),
    )


def title_notice(file: File, skipped: bytes) -> Notice:
    """Say that the lines `skipped`, which are not all blank, were left out above the table."""
    first = skipped.strip().splitlines()[0].decode("utf-8", "replace")
    lines = counted(count_lines(skipped), "line")
    message = f"Left out {lines} above the table in {file.origin.name}: {quote(first)}."
    return Notice("title-skipped", message)
