"""Lines below a table that are not rows: the end of a Markdown fence, notes, and totals."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.interop import from_bytes, keep, matches, to_numpy
from splitcli.arrays.types import Floats, Mask
from splitcli.errors import Notice, quote
from splitcli.formats.csv.layout import Layout
from splitcli.formats.files import File
from splitcli.formats.lines import FENCE, MOST_FOOTER_LINES, fence_start, last_lines
from splitcli.formats.records import RecordIndex
from splitcli.limits import LIMITS

_BLOCK_BYTES = 1 << 20
# What database shells and DOS put at the end.
_END_MARK = re.compile(rb"\s*(\(\d+ rows?( affected)?\)|\d+ rows? selected\.?|\x1a)\s*")
_NOTE_START = re.compile(rb"(?i)#|\*|(sources?|notes?):")
_TOTAL = re.compile(
    r"(?i)\W*((grand |overall )?totals?( general| général)?|sum|all|overall|totale|totaal|totalt"
    r"|summe|gesamt|insgesamt|gesamtergebnis|suma|somme|razem|итого|всего|合计|合計|总计)\W*"
)
_ENGLISH_TOTAL = re.compile(r"(?i)((grand )?totals?|sum):?")
_NUMBER = r"[^\w.,-]*-?[^\w.,-]*[.,]?\d[\d.,' ]*([eE][-+]?\d+)?[^\w.,-]*"


def find_end(file: File, layout: Layout) -> int:
    """The offset at which a delimited file's rows end and its footer begins."""
    stop = file.size
    if re.search(rb"(?m)^\s*%s" % FENCE, layout.skipped):
        stop = fence_start(file, layout.start)
    if len(layout.names) == 1:
        return stop
    stop = _notes_start(file, layout, stop)
    filled = ((offset, cells) for offset, cells in _last_records(file, layout, stop) if any(cells))
    last_row = next(filled, None)
    if last_row and _is_totals_row(file, layout, *last_row):
        stop = last_row[0]
    if stop < file.size:  # the blank lines above a footer belong to it
        for offset, cells in _last_records(file, layout, stop):
            if any(cells):
                break
            stop = offset
    return stop


def doubtful_total_notices(file: File, layout: Layout, stop: int) -> list[Notice]:
    """Point out a last row that is kept, though it alone near the end is labelled as a total."""
    lines = [line for _, line in last_lines(file, layout.start, stop) if line.strip()]
    label = rb'\s*"?((grand )?totals?|sum):?"?' + re.escape(layout.syntax.separator)
    is_total = re.compile(label, re.IGNORECASE).match
    if len(lines) < 3 or not is_total(lines[0]) or any(map(is_total, lines[1:])):
        return []
    message = (
        f"The last row of {file.origin.name} looks like a total: "
        f"{quote(lines[0].strip().decode('utf-8', 'replace'))}. It is split as data."
    )
    return [Notice("total-row", message)]


def _last_records(file: File, layout: Layout, stop: int) -> Iterator[tuple[int, list[str]]]:
    """The last lines' offsets and cells, backwards, until one that may be part of a record."""
    for offset, line in last_lines(file, layout.start, stop):
        if layout.syntax.quotes and line.count(b'"') % 2:
            return
        if not line.strip(b" \t\r\n,;" + layout.syntax.separator):
            yield offset, []
            continue
        index = RecordIndex(line.rstrip(b"\r\n") + b"\n", layout.syntax)
        if not len(index.widths):
            return
        cells = index.cells(np.array([0]), range(index.widths[0])).to_pylist()
        yield offset, [cell.decode("utf-8", "replace").strip() for cell in cells]


def _notes_start(file: File, layout: Layout, stop: int) -> int:
    """Where the lines of lone text at the end begin, if they can't be rows that lack cells."""
    start = last_note = stop
    notes = 0
    for offset, cells in _last_records(file, layout, stop):
        if not any(cells):
            if not layout.has_blank_lines:  # then a blank line sets the notes off
                start = last_note
            continue
        text = cells[0].encode()
        is_marked = bool(_END_MARK.fullmatch(text))
        is_prose = bool(_NOTE_START.match(text) or re.search(r"[^\W\d]{2}\S* \S", cells[0]))
        notes += 1
        if any(cells[1:]) or not (is_marked or is_prose) or notes > MOST_FOOTER_LINES:
            return start
        last_note = offset
        if is_marked or 0 in layout.numeric_columns:
            start = offset
    return start


def _is_totals_row(file: File, layout: Layout, offset: int, cells: list[str]) -> bool:
    """Whether the last row, which starts at `offset`, sums up the others.

    Its label is no proof, as a company may be called Total. So either the label stands in a column
    of numbers or dates, or the row's numbers are the sums of their columns.
    """
    cells = cells[: len(layout.names)]
    filled = [at for at, cell in enumerate(cells) if cell]
    is_number = matches(from_bytes([cell.encode() for cell in cells]).view(pa.string()), _NUMBER)
    numbers = [at for at in filled if is_number[at]]
    if not numbers or offset == layout.start:
        return False
    is_labelled = bool(_TOTAL.fullmatch(cells[filled[0]]))
    is_unlabelled = filled == numbers and filled[0] > 0 and layout.has_first_cells
    if not (is_labelled or is_unlabelled):
        return False
    if filled[0] in layout.numeric_columns and _ENGLISH_TOTAL.fullmatch(cells[filled[0]]):
        return True
    numbers = numbers[:100]
    totals = from_bytes([cells[at].encode() for at in numbers])
    is_sum = _equal_sums(file, layout, offset, numbers, totals)
    # Beside its sums a labelled row may hold means and shares. One small sum could be chance.
    is_large_sum = is_sum & [len(re.findall(r"\d", cells[at])) >= 3 for at in numbers]
    if is_unlabelled:
        return bool(is_sum.all() and is_large_sum.any())
    return bool(is_large_sum.any() or is_sum.mean() >= 0.5)


def _equal_sums(
    file: File, layout: Layout, stop: int, columns: list[int], totals: pa.Array
) -> Mask:
    """Which of the totals are the sums of their columns above `stop`, as bool of shape (columns,).

    Either decimal mark will do. Numbers with decimals may have been rounded after they were summed.
    """
    marks = ".,"
    sums, terms = np.zeros((2, len(marks), len(columns)))
    for index in _blocks(file, layout, stop):
        cells = index.cells(slice(None), columns)
        for at, mark in enumerate(marks):
            values = _numbers(cells, mark).reshape(len(columns), -1)
            sums[at] += values.sum(axis=1)
            terms[at] += np.count_nonzero(values, axis=1)
    is_sum = np.zeros(len(columns), bool)
    for at, mark in enumerate(marks):
        fractions = [re.search(rb"[%s](\d+)" % mark.encode(), cell) for cell in totals.to_pylist()]
        half_unit = np.array([0.5 * 10.0 ** -len(found[1]) if found else 0 for found in fractions])
        wanted = _numbers(totals, mark)
        rounding = np.minimum(half_unit * (1 + np.sqrt(terms[at])), 0.01 * np.abs(wanted))
        is_close = np.isclose(sums[at], wanted, rtol=1e-9, atol=rounding)
        is_sum |= is_close & (terms[at] > 1) & (wanted != 0)
    return is_sum


def _numbers(cells: pa.Array, decimal_mark: str) -> Floats:
    """Each cell's number, without its currency and thousands marks, or 0. Float64, (cells,)."""
    bare = pc.replace_substring_regex(cells, rf"[^\w{decimal_mark}:/-]", "")
    bare = pc.replace_substring(bare, decimal_mark, ".")
    is_number = matches(bare, r"-?(\d+\.?\d*|\.\d+)([eE]-?\d\d?)?")
    values = np.zeros(len(cells))
    if is_number.any():
        values[is_number] = to_numpy(pc.cast(keep(bare, is_number).view(pa.string()), pa.float64()))
    return values


def _blocks(file: File, layout: Layout, stop: int) -> Iterator[RecordIndex]:
    """The records above `stop`, a block at a time. A record over the limit ends them early."""
    start = layout.start
    size = _BLOCK_BYTES
    while start < stop and size <= 2 * LIMITS.most_record_bytes:
        index = RecordIndex(file.read(start, min(start + size, stop)), layout.syntax)
        if len(index.last):
            yield index
            start += int(index.offsets[-1])
        else:
            size *= 2
