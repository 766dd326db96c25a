"""The first lines of a delimited file as one separator reads them: titles, header and fit."""

import itertools
from collections import Counter
from typing import NamedTuple

import numpy as np

from splitcli.arrays.interop import matches
from splitcli.arrays.text import MISSING
from splitcli.formats.file_source import MOST_COLUMNS
from splitcli.formats.records import RecordIndex, Syntax
from splitcli.recipe import Dialect

_SAMPLE_RECORDS = 200
_MOST_HEADER_ROWS = 5
# Commas turn up in prose and numbers, so they need a clearer case than the others.
SEPARATOR_BONUS = {b"\t": 0.13, b";": 0.11, b"|": 0.02, b",": 0.0}
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NUMBER_OR_DATE = (
    rf"(?i)\s*([-+(]?[.,]?\d[\d.,:/ +-]*(t\d[\d.:+-]*|e[-+]?\d+)?\)?(z|%|[ap]m)?"
    rf"|(\d\d?[ .-]+)?{_MONTH}[ .-]+\d[\d ,:-]*)\s*"
)
_MISSING = rf"\s*({MISSING}|(?i:-?inf(inity)?))\s*"


class Evidence(NamedTuple):
    """What the first of some records looks like, beside the rest."""

    datum: str | None  # a cell that looks like data
    is_header: bool  # it has a word above a column of numbers or dates, and no datum
    is_typed: bool  # there is such a column
    numeric_columns: list[int]  # those with nothing else below the first record, but for the last


class Sample:
    """The first records of `text`, read with one separator.

    lines: the bytes of each record that is not blank, by its number in `index`
    records: the numbers of those that belong to the table, which leaves out titles
    width: the most common number of cells
    score: how well the separator fits, to be compared with other samples' scores
    """

    def __init__(self, text: bytes, syntax: Syntax, reading: Dialect) -> None:
        assert syntax.delimiter is not None
        self.index = index = RecordIndex(text, syntax)
        self.delimiter = syntax.separator
        bounds = index.offsets[: 2 * _SAMPLE_RECORDS + 1].tolist()
        lines = [text[start:end] for start, end in itertools.pairwise(bounds)]
        blank = b' \t"\r\n' + self.delimiter
        if reading.algorithm > 1 and self.delimiter in (b",", b";"):
            blank += b",;"
        self.lines = {at: line for at, line in enumerate(lines) if line.strip(blank)}
        widths = {at: int(index.widths[at]) for at in self.lines}
        uncommented = [at for at, line in self.lines.items() if not line.startswith(b"#")]
        self.has_uncommented = len(uncommented) > 1
        counts = Counter(widths[at] for at in uncommented or widths)
        self.width = max(counts, key=lambda width: (counts[width], width), default=1)
        self.has_header = reading.header is not False
        self.records = list(self.lines)
        if reading.skip_rows is None:
            while len(self.records) > 1 and self._is_title(*self.records[:2]):
                del self.records[0]
        self.first_width = widths[self.records[0]] if self.records else 0
        self.score = 0.0
        if self.first_width > 1:
            fitting = sum(widths[at] == self.first_width for at in self.records)
            self.score = fitting / len(self.records) + 0.05 * min(self.first_width, 6)
            self.score += SEPARATOR_BONUS.get(self.delimiter, 0)
            if len(self.records) < len(self.lines):
                self.score -= 0.15

    def _is_title(self, record: int, following: int) -> bool:
        """Whether a record is a title or comment above the table, given the next one."""
        line = self.lines[record]
        width = int(self.index.widths[record])
        cells = line.split(None if self.index.syntax.aligned else self.delimiter, MOST_COLUMNS)
        filled = min(width, sum(bool(cell.strip(b' "\r\n')) for cell in cells))
        gap_below = following > record + 1
        is_block = self.lines[following].startswith(b"#") and self.has_uncommented
        if not self.has_header:  # any line that could be data is data
            return bool(line.startswith(b"#") and width != self.width)
        if line.startswith((b"#", b"```")) and (width != self.width or is_block):
            return True
        if width < self.width:
            return bool(filled == 1 or 2 * filled <= self.width or (gap_below and width == 2))
        padded = filled == 1 < self.width and any(cell.strip() for cell in cells[:1])
        if self.width > MOST_COLUMNS or not (padded or gap_below or line.startswith(b"#")):
            return False
        # As wide as the table: a title only if what follows is a header in its turn.
        rest = self.records[1:]
        return len(rest) > 1 and (self.evidence(rest).is_header or (padded and self.width > 2))

    def further_header_rows(self, below: list[int]) -> int:
        """How many of the records below the first header row hold names, units or rules too."""
        count = 0
        for rows in range(1, min(_MOST_HEADER_ROWS, len(below) - 2)):
            data = below[rows:]
            if self.lines[below[rows - 1]] == self.lines[self.records[0]]:
                break
            if all(self._heads(record, data) for record in below[:rows]):
                count = rows
        if count and self.index_names(below[count]):
            count += 1
        return count

    def _heads(self, record: int, data: list[int]) -> bool:
        """Whether a record is a rule of dashes, or a header for the records `data`."""
        is_rule = not self.lines[record].strip(b'-: \t"\r\n' + self.delimiter)
        return (is_rule and self.width > 1) or self.evidence([record, *data]).is_header

    def index_names(self, record: int) -> list[bytes]:
        """The names in a row such as `Date,,`, which pandas writes below several header rows."""
        cells = self.index.cells(np.array([record]), range(self.index.widths[record]))
        names = list(itertools.takewhile(bytes.strip, cells.to_pylist()))
        is_rest_empty = len(names) < len(cells) and not any(cells.to_pylist()[len(names) :])
        return names if is_rest_empty and not matches(cells, _NUMBER_OR_DATE).any() else []

    def evidence(self, records: list[int]) -> Evidence:
        """Compare the first of these records with the rest, column by column."""
        width = int(self.index.widths[records[0]])
        records = records[: max(3, min(_SAMPLE_RECORDS, 20_000 // width))]
        cells = self.index.cells(np.array(records), range(width))
        missing = matches(cells, _MISSING).reshape(width, -1)
        numeric = matches(cells, _NUMBER_OR_DATE).reshape(width, -1)
        numbers = numeric[:, 1:].sum(axis=1)
        filled = (~missing[:, 1:]).sum(axis=1)
        typed = (numbers > 0) & (numbers >= 0.8 * filled)
        datum = np.flatnonzero(numeric[:, 0] & (typed | ((filled == 0) & numeric[:, 0].all())))
        if not typed.any() and not len(datum):
            # In a table of words, a first cell that recurs in its column is a category.
            values = np.array(cells.to_pylist(), object).reshape(width, -1)
            recurs = values[:, 1:] == values[:, :1]
            recurs &= ~recurs.all(axis=0) | (width == 1)
            datum = np.flatnonzero((recurs.sum(axis=1) >= 2 + len(records) // 50) & ~missing[:, 0])
        named = typed & ~missing[:, 0] & (numbers == filled)
        cell = (
            cells[datum[0] * len(records)].as_py().decode(errors="replace") if len(datum) else None
        )
        # The last may be a total.
        is_pure = (numeric | missing)[:, 1:-1].all(axis=1) & (numeric[:, 1:-1].sum(axis=1) > 1)
        is_header = cell is None and bool(named.any())
        return Evidence(cell, is_header, bool(typed.any()), np.flatnonzero(is_pure).tolist())


def is_spaced(sample: Sample) -> bool:
    """Whether a space follows every separator in the first three records."""
    index = sample.index
    ends = index.marks[: index.last[sample.records[:3][-1]]]
    ends = ends[
        (ends >= index.offsets[sample.records[0]]) & (index.data[ends] == sample.delimiter[0])
    ]
    return bool(len(ends)) and bool(np.isin(index.data[ends + 1], tuple(b" \r\n")).all())
