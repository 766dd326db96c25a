"""The rarer separators: runs of spaces, `::` and odd characters.

Sentences hold these too, so they need better evidence than a comma or a tab does. Each function
takes `usual`, the first lines as read with the best of the usual separators.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np

from splitcli.errors import InputError, Notice, quote
from splitcli.formats.csv.sample import Sample
from splitcli.formats.records import WHITESPACE, Syntax

Sampler = Callable[[Syntax], Sample]  # reads the same first lines with another separator

_DOUBLE_COLON = Syntax(ord(":"), doubled=True)
_ODD_CHARACTERS = b"~^:#\x1f\x01"
_NEARLY_ALL = 0.9
_LEAST_LINES = 5  # fewer agree in width by chance
_NUMBER = rb"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_WIDE_GAP = re.compile(rb"[^\s.?!:,;] {2,}\S")  # typists put two spaces after a stop
_NUMBERS_THEN_NAME = re.compile(rb' *%s(?: +%s)+ *\t"' % (_NUMBER, _NUMBER))
_ONLY_NUMBERS = re.compile(rb"\s*%s(?:\s+(?:\d+:)?%s){2,}\s*$" % (_NUMBER, _NUMBER))
_PUNCTUATED_CELL = re.compile(rb"[,;|] | [,;|]")
_QUOTED = re.compile(rb'"[^"]*"')
_QUOTED_CELLS = re.compile(rb'"[^"]*" +["\d-]')
_SPACED_DECIMAL_COMMAS = re.compile(rb"\s*-?\d+(,\d+)?(  +-?\d+(,\d+)?)+\s*$")
_UNREAD_SEPARATORS = ",;\t|¦§\uff0c\uff1b"  # inside a quoted line, or more than one byte long
_ONE_VALUE = re.compile(  # a date and its time, a time, or a URL
    rb"(?i)\s*((\d+[-/.]\d+[-/.]\d+[ t])?\d+:\d\d[\d:.]* ?([ap]m|z|utc|[-+][\d:]+)?|\w+://\S*)\s*$"
)
_WORD = re.compile(rb"[^\d]*[A-Za-z\x80-\xff][^\d]*")


def best_sample(usual: Sample, sampled: Sampler) -> Sample:
    """The sample under a rarer separator if that plainly fits better, else `usual`."""
    if not usual.records:
        return usual
    text = usual.index.raw
    if b"::" in text and _colons_win(colons := sampled(_DOUBLE_COLON), usual):
        return colons
    if (
        b" " in text
        and _may_be_aligned(usual)
        and _spaces_win(spaces := sampled(WHITESPACE), usual)
    ):
        return spaces
    if usual.first_width == 1:
        for sample in _odd_samples(usual, sampled):
            if _is_grid(sample) and _odd_character_wins(sample):
                return sample
    return usual


def one_column_notices(name: str, usual: Sample, sampled: Sampler) -> list[Notice]:
    """Question a file that reads as one column though its lines seem to have several cells.

    Raises if they plainly do, and gives a warning if they only might.
    """
    lines = _lines(usual)
    if usual.first_width > 1 or len(lines) < _LEAST_LINES:
        return []
    if _nearly_all(map(_ONE_VALUE.match, lines[1:])):
        return []
    example = quote(lines[1].strip().decode("utf-8", "replace"))
    spaces = sampled(WHITESPACE)
    for pattern in (_WIDE_GAP.search, _ONLY_NUMBERS.match, _QUOTED_CELLS.match):
        if spaces.width > 1 and pattern(lines[0]) and _nearly_all(map(pattern, lines)):
            raise InputError(
                f"{name} has cells parted by spaces, as in {example}, but not as many on every "
                "line. Fill the empty cells and quote those that hold spaces, or give "
                "--delimiter tab if each line is one cell."
            )
    for sample in (spaces, sampled(_DOUBLE_COLON), *_odd_samples(usual, sampled)):
        widths = sample.index.widths[list(sample.lines)]
        is_even = len(widths) >= _LEAST_LINES and _nearly_all(widths[1:] == sample.width)
        if is_even and min(widths[0], sample.width) > 1 and not _is_template(sample):
            message = (
                f"Read {name} as one column, though its lines have {sample.width} parts each, as "
                f"in {example}. Give --delimiter {quote(sample.index.syntax.name)} if they are "
                "cells, or --delimiter tab if not."
            )
            return [Notice("one-column", message)]
    _refuse_unread_separators(name, lines)
    return []


def _refuse_unread_separators(name: str, lines: list[bytes]) -> None:
    """Raise if names head rows with digits, and a separator that we can't use parts them alike."""
    header, *rows = (line.decode("utf-8", "replace") for line in lines)
    if re.search(r"\d", header) or not _nearly_all(re.search(r"\d", row) for row in rows):
        return
    for separator in _UNREAD_SEPARATORS:
        count = header.count(separator)
        is_prose = f"{separator} " in header
        if count and not is_prose and _nearly_all(row.count(separator) == count for row in rows):
            if separator.isascii():
                advice = "Remove the quotes around each line"
            else:
                advice = "Replace that character with a comma"
            raise InputError(
                f"{name} reads as one column, though {quote(separator)} parts each line, as in "
                f"{quote(rows[0].strip())}. {advice}, or give --delimiter tab if each line is "
                "one cell."
            )


def _odd_character_wins(sample: Sample) -> bool:
    evidence = sample.evidence(sample.records)
    is_common_in_values = sample.delimiter in b":#"
    return evidence.is_header or (evidence.is_typed and not is_common_in_values)


def _colons_win(colons: Sample, usual: Sample) -> bool:
    """Whether `::` separates the cells, as in MovieLens files."""
    if not _is_grid(colons):
        return False
    is_typed = colons.evidence(colons.records).is_typed
    if _is_grid(usual):
        return is_typed and not usual.evidence(usual.records).is_typed
    return is_typed or colons.width > 2 or (_has_digit_column(colons) and not _is_template(colons))


def _may_be_aligned(usual: Sample) -> bool:
    """Rule out an ordinary CSV before paying for another sample of it."""
    if usual.delimiter == b"\t" or _has_title(usual) or not _is_grid(usual):
        return True
    first = _lines(usual)[0]
    return bool(_SPACED_DECIMAL_COMMAS.match(first)) or usual.delimiter not in _unquoted(first)


def _unquoted(line: bytes) -> bytes:
    return _QUOTED.sub(b'""', line)


def _spaces_win(spaces: Sample, usual: Sample) -> bool:
    """Whether runs of spaces separate the cells, and are not just the spaces of sentences."""
    if not _is_grid(spaces):
        return False
    lines = _lines(spaces)
    has_gaps = _nearly_all(map(_WIDE_GAP.search, lines[1:]))
    if usual.delimiter == b"\t":
        is_mixed = has_gaps or _nearly_all(map(_NUMBERS_THEN_NAME.match, lines[1:]))
        has_inner_tabs = any(b"\t" in line.strip() for line in lines)
        if has_inner_tabs and usual.width > 1 and usual.first_width > 1:
            return is_mixed and spaces.width > usual.width
    elif usual.width > 1 and _nearly_all(
        _PUNCTUATED_CELL.search(_unquoted(line)) for line in lines[1:]
    ):
        return False
    if _nearly_all(map(_ONE_VALUE.match, lines[1:])):
        return False
    if has_gaps:
        return True
    evidence = spaces.evidence(spaces.records)
    if evidence.is_header and spaces.width > 2:
        return True
    if usual.width > 1 and not evidence.is_typed:
        return False
    return _has_digit_column(spaces) and not _is_template(spaces)


def _odd_samples(usual: Sample, sampled: Sampler) -> list[Sample]:
    """A sample for each odd character, such as `~`, that the first line holds."""
    first = usual.lines[usual.records[0]]
    return [sampled(Syntax(byte)) for byte in _ODD_CHARACTERS if byte in first[1:]]


def _is_grid(sample: Sample) -> bool:
    """Whether nearly all lines have the same several cells, and no row was taken for a title."""
    if len(sample.records) < 2 or sample.first_width < 2:
        return False
    widths = sample.index.widths[sample.records]
    if not _nearly_all(widths == widths[0]):
        return False
    return not _has_title(sample) or sample.evidence(sample.records).is_header


def _has_title(sample: Sample) -> bool:
    """Whether a line that is no comment or fence lies above the table."""
    above = (line for at, line in sample.lines.items() if at < sample.records[0])
    return any(not line.startswith((b"#", b"```")) for line in above)


def _columns(sample: Sample) -> list[list[bytes]]:
    """The cells below the first record, for the first few columns."""
    rows = np.array(sample.records[1:] or sample.records)
    return [sample.index.cells(rows, [at]).to_pylist() for at in range(min(sample.width, 50))]


def _has_digit_column(sample: Sample) -> bool:
    """Whether some column holds numbers, dates or codes such as `u17`."""
    return any(_nearly_all(re.search(rb"\d", cell) for cell in cells) for cells in _columns(sample))


def _is_template(sample: Sample) -> bool:
    """Whether the lines are phrases made to one pattern, such as `item 17`."""
    words = [cells for cells in _columns(sample) if _nearly_all(map(_WORD.fullmatch, cells))]
    has_fixed_word = any(
        max(Counter(cells).values()) >= _NEARLY_ALL * len(cells) for cells in words
    )
    return has_fixed_word and 2 * len(words) >= min(sample.width, 50)


def _lines(sample: Sample) -> list[bytes]:
    return [sample.lines[at] for at in sample.records]


def _nearly_all(flags: Iterable[object]) -> bool:
    truths = list(map(bool, flags))
    return sum(truths) >= _NEARLY_ALL * len(truths) > 0
