"""A time column, from cells or Parquet's own types to instants."""

import re
from contextlib import suppress
from fractions import Fraction
from functools import partial
from math import ceil
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.bridge import from_strings, to_numpy
from splitcli.arrays.text import as_text, is_bytes, plain
from splitcli.columns.coded import Coded, CodedBatch, coded_batch
from splitcli.columns.time_text import EPOCHS, UnreadableTime, parse_times
from splitcli.engine.timeline import CLOCK, Times
from splitcli.errors import InputError, UsageError, quote
from splitcli.formats.base import Batch
from splitcli.formats.table import Reader, Table
from splitcli.version import ALGORITHM_VERSION

_ISO_TYPES = [pa.timestamp(unit, zone) for unit in ("s", "us", "ns") for zone in (None, "UTC")]
TimeBatch: TypeAlias = "pa.Array | CodedBatch"


def _as_timestamps(cells: pa.Array) -> pa.Array | None:
    text = as_text(cells)
    for kind in _ISO_TYPES:
        with suppress(pa.ArrowInvalid):
            pc.cast(text[:16], kind)  # a failed cast is slow on many values
            return pc.cast(text, kind)
    return None


def _reduce(name: str, reading: str | None, batch: Batch) -> TimeBatch:
    """ISO text and typed times are read on the spot. The rest waits for the whole column."""
    values = plain(batch.columns([name])[0])
    kind, read = values.type, None
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        read = values if pa.types.is_timestamp(kind) else values.cast(pa.timestamp("ms"))
    elif pa.types.is_temporal(kind):
        values = values.view(f"int{kind.bit_width}")
    elif reading in (None, "iso") and (is_bytes(kind) or "string" in str(kind)):
        read = _as_timestamps(values)
    return coded_batch(values) if read is None or read.null_count else read


def time_reader(name: str, reading: str | None) -> Reader[TimeBatch]:
    return Reader([name], partial(_reduce, name, reading))


def read_times(
    table: Table,
    reader: Reader[TimeBatch],
    reading: str | None,
    decimal: str | None,
    algorithm: int = ALGORITHM_VERSION,
) -> Times:
    """Each row's time, once a scan has fed the reader. `algorithm` is the recipe's."""
    batches, (name,) = reader.drain(), reader.columns
    typed = [batch for batch in batches if not isinstance(batch, tuple)]
    if len(typed) == len(batches) and len({batch.type.tz is None for batch in typed}) == 1:
        scales = [EPOCHS[f"epoch-{batch.type.unit}"] for batch in typed]
        finest = max(scales)
        ticks = [to_numpy(batch) for batch in typed]
        pairs = list(zip(ticks, scales, strict=True))
        if all(s == finest or abs(t).max() < 2**63 // (finest // s) for t, s in pairs):
            values = np.concatenate([t if s == finest else t * (finest // s) for t, s in pairs])
            return Times(values, finest, "iso", typed[0].type.tz is not None, algorithm)
    coded = Coded([b if isinstance(b, tuple) else coded_batch(as_text(b)) for b in batches])
    try:
        times = parse_times(coded.values, reading, decimal, algorithm)
    except UnreadableTime as fault:
        row = coded.first_row(fault.flagged)
        value = quote(table.cell(name, row))
        raise InputError(
            f"{table.locate(row)}: time {value} in {quote(name)} {fault.cause}"
        ) from None
    return times._replace(values=coded.expand(times.values), algorithm=algorithm)


def _local_offset(table: Table, column: str, times: Times, ticks: int) -> int:
    """The offset, in ticks, that the rows around an instant share. If they differ, none."""
    assert times.per_second
    rows = np.sort(np.argpartition(np.abs(times.values - ticks), min(5, len(times.values) - 1))[:6])
    cells = table.texts([column], rows)[0].to_pylist()
    offsets = {
        found[0] if (found := re.search(r"[-+]\d\d(:?\d\d)?$", cell.strip())) else ""
        for cell in cells
    }
    if len(offsets) > 1 or not (offset := offsets.pop().replace(":", "")) or ":" not in cells[0]:
        return 0
    return (
        int(offset[0] + "1")
        * (3600 * int(offset[1:3]) + 60 * int(offset[3:] or 0))
        * times.per_second
    )


def _cutoff_readings(text: str, table: Table, column: str, times: Times) -> list[str | None]:
    """The ways to read a cutoff, in the order to try them."""
    if times.per_second is None or times.reading == CLOCK:
        return [times.reading]
    # In ISO, 200607 is a month. Beside cells like it, it is what they are.
    six_digits = re.compile(r"\s*\d{5,6}\b")
    if times.algorithm > 1 and six_digits.match(text) and six_digits.match(table.cell(column, 0)):
        return [times.reading]
    return ["iso", times.reading, None]


def read_cutoff(text: str, table: Table, column: str, times: Times) -> float:
    """A cutoff in the column's ticks. It may be spelled like the column, or in ISO."""
    for reading in _cutoff_readings(text, table, column, times):
        with suppress(UnreadableTime):
            cutoff = parse_times(from_strings([text]), reading, algorithm=times.algorithm)
            value: float = cutoff.values[0].item()
            if times.per_second is None:
                return value
            if cutoff.per_second and (cutoff.reading == CLOCK) == (times.reading == CLOCK):
                ticks = ceil(Fraction(value) * times.per_second / cutoff.per_second)
                ticks = max(-(2**63), min(ticks, 2**63 - 1))
                is_local = times.is_utc and not cutoff.is_utc and abs(ticks) < 2**62
                return ticks - _local_offset(table, column, times, ticks) if is_local else ticks
    example = "a number" if times.per_second is None else "a date, such as 2023-01-31"
    if times.reading == CLOCK:
        example = "a time of day, such as 09:30"
    raise UsageError(f"--cutoff {quote(text)} can't be read: give {example}.")
