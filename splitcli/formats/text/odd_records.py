"""Records of delimited text that are not ordinary rows."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow.compute as pc

from splitcli.arrays.bridge import from_spans, matches, scalar, take, to_numpy
from splitcli.arrays.types import Array
from splitcli.errors import counted, quote
from splitcli.formats.base import Flaw
from splitcli.formats.text.quotes import QUOTE
from splitcli.formats.text.record_index import RecordIndex, count_lines

if TYPE_CHECKING:
    from splitcli.formats.text.delimited import Delimited

# A spreadsheet that saves a file with the other separator pads its empty rows with that one too.
_RESAVED_EMPTY_ROW = {b";": ";+,{2,}|;{2,},|,{2,};*", b",": ",+;{2,}|,{2,};|;{2,},*"}


def sift(source: "Delimited", index: RecordIndex) -> dict[str, Array]:
    records, starts = index.records(), index.offsets[:-1]
    first = index.data.take(starts)
    begins_blank = np.zeros(256, bool)
    begins_blank[list(b" \t\r\n,;" + source.delimiter)] = True
    maybe = begins_blank.take(first)
    if index.has_quotes:
        maybe |= (first == QUOTE) & (index.data.take(starts + 1, mode="clip") == QUOTE)
    blank = np.flatnonzero(maybe)
    if len(blank):
        cell = r'[ \t]*(""[ \t]*)?'
        delimiter = "".join(f"\\x{byte:02x}" for byte in source.delimiter)
        cells = r"[ \t]*" if source.keep_empty_rows else f"{cell}({delimiter}{cell})*"
        if source.skips_junk and source.delimiter in _RESAVED_EMPTY_ROW:
            cells += "|" + _RESAVED_EMPTY_ROW[source.delimiter]
        blank = blank[matches(take(records, blank), rf"({cells})\r?\n?")]
    uneven = np.flatnonzero(index.widths != len(source.names))
    uneven = uneven[~np.isin(uneven, blank)] if len(uneven) else uneven
    _refuse_extra_cells(source, index, uneven[index.widths[uneven] > len(source.names)])
    short = uneven[index.widths[uneven] < len(source.names)]
    if source.dialect.aligned and len(short):
        raise Flaw(
            count_lines(index.raw[: index.offsets[short[0]]]),
            f"the row has {counted(index.widths[short[0]], 'cell')} for {len(source.names):,} "
            "columns, and spaces don't show which is missing. Fill it, as with NA, or give "
            "--delimiter tab if each line is one cell.",
        )
    is_header = source.layout.typed and not source.keep_empty_rows
    return {
        "blank-skipped": blank,
        "header-skipped" if is_header else "header-repeated": _headers(source, index, first),
        "rows-in-quotes": _swallowed(source, index),
        "short-rows": short,
    }


def _headers(source: "Delimited", index: RecordIndex, first_bytes: Array) -> Array:
    """Records that repeat the header, as joining files with `cat` leaves them."""
    if not source.layout.header or (len(source.names) == 1 and not source.layout.typed):
        return np.zeros(0, np.intp)
    header = source.layout.header.splitlines()[0]
    if source.dialect.aligned:
        header = header.rstrip()
    found = np.flatnonzero(first_bytes == header[0])
    starts, ends = index.offsets[found], index.content_ends(index.offsets[found + 1] - 1)
    if not (fits := ends - starts == len(header)).any():
        return found[:0]
    records = from_spans(index.data, starts[fits], ends[fits])
    return np.asarray(found[fits][to_numpy(pc.equal(records, scalar(header)))])


def _swallowed(source: "Delimited", index: RecordIndex) -> Array:
    """Records of several lines that each look like a whole row. Tabs are rare in prose."""
    if source.delimiter != b"\t" or index.lines == len(index.last) or len(source.names) == 1:
        return np.zeros(0, np.intp)
    lines, tabs = (to_numpy(pc.count_substring(index.records(), mark)) for mark in "\n\t")
    return np.flatnonzero((lines > 1) & (tabs == lines * (len(source.names) - 1)))


def _refuse_extra_cells(source: "Delimited", index: RecordIndex, long: Array) -> None:
    if not len(long):
        return
    width = len(source.names)
    # One more cell, and that one empty, is a trailing separator.
    trails = (index.widths[long] == width + 1) & matches(index.cells(long, [width]), " *")
    if not trails.all():
        record = long[~trails][0]
        if width == 1 or source.dialect.aligned:
            advice = "--delimiter tab if each line is one cell"
        elif b"\t\t" in index.raw[index.offsets[record] : index.offsets[record + 1]]:
            advice = "--delimiter whitespace if a run of tabs is one separator"
        else:
            advice = "--delimiter or --skip-rows"
        raise Flaw(
            count_lines(index.raw[: index.offsets[record]]),
            f"the row has {index.widths[record]:,} cells for {counted(width, 'column')}. "
            f"Quote cells that hold {quote(source.delimiter.decode())}, or give {advice}.",
        )
