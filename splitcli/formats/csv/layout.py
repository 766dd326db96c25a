"""Finding a delimited file's separator and header from its first lines."""

import codecs
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from splitcli.errors import InputError, Notice, UsageError, quote
from splitcli.formats.csv.sample import SEPARATOR_BONUS, Sample, is_spaced
from splitcli.formats.csv.separators import best_sample, one_column_notices
from splitcli.formats.file_source import limit_columns
from splitcli.formats.files import File
from splitcli.formats.foreign import refuse_foreign_text
from splitcli.formats.lines import OPENING_FENCE, TOO_LONG, UNCLOSED
from splitcli.formats.records import WHITESPACE, Syntax, count_lines
from splitcli.limits import LIMITS
from splitcli.recipe import Dialect

_NAMED = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
# Few enough to be in the sample whether or not titles were, so that a replay sees the same.
_PROFILED_ROWS = 100
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)")
_SEP_LINE = re.compile(rb'"?sep=(.)"?[,;\t|]*(?:\r\n|\r|\n)', re.IGNORECASE)


class Layout(NamedTuple):
    """What a delimited file's first lines say about it."""

    syntax: Syntax
    names: list[str]
    header: bytes  # every header row, as written
    header_rows: int
    skipped: bytes  # titles and the like above the header
    start: int  # the offset of the first row
    line_end: bytes
    typed: bool  # some column holds numbers or dates, so no row can equal the header
    numeric_columns: list[int]  # those that begin with numbers or dates alone
    has_blank_lines: bool  # among the first rows
    has_first_cells: bool  # none of the first rows begins with an empty cell
    notices: Sequence[Notice] = ()


def _parse_delimiter(text: str) -> Syntax:
    """The syntax that a value of `--delimiter` names."""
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
    return Syntax(delimiter[0], spaced, doubled=doubled)


def _head(file: File, lines: int) -> bytes:
    """Enough of the file to hold some lines, ending at the end of one."""
    head = file.head
    while len(head) < min(file.size, LIMITS.most_record_bytes + 1):
        if count_lines(head) > lines + (20 if len(head) < 1 << 22 else 1):
            break
        head = file.read(0, min(file.size, 4 * len(head), LIMITS.most_record_bytes + 2))
    if len(head) == file.size:
        return head
    if (end := max(head.rfind(b"\n"), head.rfind(b"\r", 0, -1))) < 0:
        raise InputError(f"{file.name}, line 1: {TOO_LONG}")
    return head[: end + 1]


def find_layout(file: File, reading: Dialect) -> Layout:
    """Find the separator, the titles and the header, as far as `reading` does not give them."""
    head = _head(file, (reading.skip_rows or 0) + (reading.header_rows or 1))
    top = start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    # A split that an older release made must be read as that release read it.
    is_current = reading.algorithm > 1
    if is_current and not (reading.delimiter or reading.skip_rows):
        refuse_foreign_text(file.name, head[top:])
    stated = _parse_delimiter(reading.delimiter) if reading.delimiter else None
    if sep := _SEP_LINE.match(head, start):
        stated = stated or Syntax(sep[1][0])
        if not reading.skip_rows:
            start = sep.end()
    if is_current and reading.skip_rows is None and (fence := OPENING_FENCE.match(head, start)):
        start = fence.end()
    for _ in range(min(reading.skip_rows or 0, len(head))):
        line = _LINE.match(head, start)
        start = line.end() if line else len(head)
    text = head[start:] if head.endswith((b"\n", b"\r")) else head[start:] + b"\n"

    def sampled(syntax: Syntax) -> Sample:
        return Sample(text, syntax._replace(quotes=not reading.no_quotes), reading)

    seen = [Syntax(choice[0]) for choice in SEPARATOR_BONUS if choice != b"," and choice in text]
    candidates = [stated] if stated else [Syntax(ord(",")), *seen]
    samples = list(map(sampled, candidates))
    for syntax in candidates:
        if syntax.separator + b" " in text and not (syntax.aligned or syntax.doubled):
            sample = sampled(syntax._replace(spaced=True))
            if sample.records and is_spaced(sample):
                samples.insert(0, sample)
    sample = max(samples, key=lambda sample: sample.score)
    notices: list[Notice] = []
    if is_current and not stated and sample.records:
        sample = best_sample(sample, sampled)
        notices = one_column_notices(file.name, sample, sampled)
    if not sample.records:
        if sample.index.offsets[-1] < len(text):
            raise InputError(f"{file.name}, line {count_lines(head[:start]) + 1}: {UNCLOSED}")
        where = " below --skip-rows" if reading.skip_rows else ""
        raise InputError(f"{file.name} is empty{where}.")
    return _with_header(file, reading, sample, head[top:start], start)._replace(notices=notices)


def _with_header(file: File, reading: Dialect, sample: Sample, above: bytes, start: int) -> Layout:
    """Read the header from the chosen sample, which begins at offset `start`, below `above`."""
    index, records = sample.index, sample.records
    first = int(index.offsets[records[0]])
    width = sample.first_width
    skipped = above + index.raw[:first]
    limit_columns(file, width)
    count = 0 if reading.header is False else reading.header_rows or 1
    evidence = sample.evidence(records)
    line = count_lines(skipped) + 1
    if reading.header is None and reading.header_rows is None and evidence.datum:
        raise _data_for_header(file, line, evidence.datum)
    if count and not reading.header_rows and reading.algorithm > 1:
        _refuse_further_header_rows(file, sample, line)
    if count > len(records):
        raise InputError(f"{file.name} has a header and no rows.")
    stop = int(index.offsets[records[count - 1] + 1]) if count else first
    cells = index.cells(np.array(records[:1]), range(width)).to_pylist()
    if reading.algorithm > 1 and (count > 2 or (count == 2 and not cells[0].strip())):
        index_names = sample.index_names(records[count - 1])[:width]
        cells[: len(index_names)] = index_names
    rows = records[count:-1][:_PROFILED_ROWS]  # the last may be a total
    names = [cell.decode("utf-8", "backslashreplace") for cell in cells]
    line_end = re.findall(rb"\r\n$|[\r\n]$", sample.lines[records[0]])[0]
    return Layout(
        index.syntax,
        names if count else [str(number + 1) for number in range(width)],
        index.raw[first:stop],
        count,
        skipped,
        start + stop,
        line_end,
        evidence.is_typed,
        sample.evidence(records[max(count - 1, 0) :][:_PROFILED_ROWS]).numeric_columns,
        has_blank_lines=bool(np.count_nonzero(np.diff(rows) > 1) > 1),
        has_first_cells=not any(sample.lines[at].startswith(sample.delimiter) for at in rows),
    )


def _data_for_header(file: File, line: int, datum: str) -> InputError:
    message = (
        f"{file.name}, line {line}: the first row looks like data, not names ({quote(datum)}). "
        "Give --no-header if it is data, or --header if it is the header."
    )
    if line == 2:
        message += " If the line above heads a single column, give --delimiter tab."
    return InputError(message)


def _refuse_further_header_rows(file: File, sample: Sample, line: int) -> None:
    """Raise if the header, which is on `line`, seems to go on below its first row."""
    header, *below = sample.records
    further = sample.further_header_rows(below)
    if not further:
        return
    second = line + sample.index.line_of(below[0]) - sample.index.line_of(header)
    total = f", of {further + 1} in all" if further > 1 else ""
    skipping = f"--skip-rows {second - 1} if it holds the names, " if further == 1 else ""
    raise InputError(
        f"{file.name}, line {second} looks like a second header row{total}. Give --header-rows "
        f"{further + 1} to copy them into every part, {skipping}or --header-rows 1 if it is data."
    )
