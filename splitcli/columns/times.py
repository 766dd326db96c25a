"""The `--time` of a table: reading the column and cutoffs, and joining several columns."""

import re
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from functools import partial
from itertools import permutations
from math import ceil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.interop import encode, from_strings, keep, matches, to_numpy
from splitcli.arrays.text import MISSING, as_text, is_bytes, plain, trimmed
from splitcli.columns.coded import Coded, CodedBatch, coded_batch
from splitcli.columns.time_parser import (
    EPOCHS,
    MONTH_NUMBERS,
    UnreadableTime,
    parse_times,
    try_parse_times,
    try_time_format,
)
from splitcli.engine.timeline import CLOCK, Times
from splitcli.errors import InputError, UsageError, listing, quote
from splitcli.expressions import Argument, Call
from splitcli.formats.base import Batch
from splitcli.formats.table import ColumnReducer, Table
from splitcli.formats.time_fields import CLOCK_FIELDS, DATE_FIELDS, TIME_FIELDS
from splitcli.version import ALGORITHM_VERSION

_ISO_TYPES = [pa.timestamp(unit, zone) for unit in ("s", "us", "ns") for zone in (None, "UTC")]
type TimeBatch = pa.Array | CodedBatch
# The first pattern that is among a name's words decides, so `day_of_month` is a day.
_NAMES = {
    "weekday": "day ?of ?(the )?week|week ?day|dow|wday",
    "dayofyear": "day ?of ?(the )?year|year ?day|doy|yday|julian",
    "second": "seconds?|secs?|ss",
    "minute": "minutes?|mins?",
    "hour": "hours?|hour ?of ?day|hrs?|hh",
    "time": "time ?of ?day",
    "day": "days?|day ?of ?month|dy|dd|dom|mday",
    "week": "weeks?|week ?of ?year|week(num|no)|isoweek|wk",
    "month": "months?|mon|mo|mnth|mth",
    "quarter": "quarters?|qtr",
    "year": "years?|yr|yy|yyyy",
    "hhmm": "time|hhmm|hhmmss",
    "date": "date",
}
_RANGES = {"month": (1, 12), "day": (1, 31), "hour": (0, 24), "minute": (0, 59), "second": (0, 60)}
_CALENDARS = [
    {"date"},
    {"day"},
    {"year", "quarter"},
    {"year", "month"},
    {"year", "quarter", "month"},
    {"year", "week"},
]
_CLOCKS = [
    set(),
    {"time"},
    {"hhmm"},
    {"hhmmss"},
    {"hour"},
    {"hour", "minute"},
    {"hour", "minute", "second"},
]
_ADVICE = (
    "Say what each column holds, as in --time year=COL --time month=COL. "
    f"The fields: {', '.join(TIME_FIELDS)}."
)


def _as_timestamps(cells: pa.Array) -> pa.Array | None:
    """Cast ISO 8601 text to the coarsest timestamps that hold it, or return None."""
    text = as_text(cells)
    for kind in _ISO_TYPES:
        with suppress(pa.ArrowInvalid):
            pc.cast(text[:16], kind)  # a failed cast is slow on many values
            return pc.cast(text, kind)
    return None


def _reduce_times(name: str, time_format: str | None, batch: Batch) -> TimeBatch:
    """Return timestamps for typed or ISO cells. Others are encoded, to be parsed all together."""
    values = plain(batch.columns([name])[0])
    kind = values.type
    read = None
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        read = values if pa.types.is_timestamp(kind) else values.cast(pa.timestamp("ms"))
    elif pa.types.is_temporal(kind):
        values = values.view(f"int{kind.bit_width}")
    elif time_format in (None, "iso") and (is_bytes(kind) or "string" in str(kind)):
        read = _as_timestamps(values)
    return coded_batch(values) if read is None or read.null_count else read


def time_reader(name: str, time_format: str | None) -> ColumnReducer[TimeBatch]:
    return ColumnReducer([name], partial(_reduce_times, name, time_format))


def read_times(
    table: Table,
    reader: ColumnReducer[TimeBatch],
    time_format: str | None,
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
        times = parse_times(coded.values, time_format, decimal, algorithm)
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
    found = [re.search(r"[-+]\d\d(:?\d\d)?$", cell.strip()) for cell in cells]
    offset, *others = {match[0] if match else "" for match in found}
    if others or not offset or ":" not in cells[0]:
        return 0
    digits = offset[1:].replace(":", "")
    seconds = 3600 * int(digits[:2]) + 60 * int(digits[2:] or 0)
    return (-seconds if offset[0] == "-" else seconds) * times.per_second


def _cutoff_formats(text: str, table: Table, column: str, times: Times) -> list[str | None]:
    """The ways to read a cutoff, in the order to try them."""
    if times.per_second is None or times.time_format == CLOCK:
        return [times.time_format]
    # In ISO, 200607 is a month. Beside cells like it, it is what they are.
    six_digits = re.compile(r"\s*\d{5,6}\b")
    if times.algorithm > 1 and six_digits.match(text) and six_digits.match(table.cell(column, 0)):
        return [times.time_format]
    return ["iso", times.time_format, None]


def read_cutoff(text: str, table: Table, column: str, times: Times) -> float:
    """A cutoff in the column's ticks. It may be spelled like the column, or in ISO."""
    for time_format in _cutoff_formats(text, table, column, times):
        with suppress(UnreadableTime):
            cutoff = parse_times(from_strings([text]), time_format, algorithm=times.algorithm)
            value: float = cutoff.values[0].item()
            if times.per_second is None:
                return value
            if cutoff.per_second and (cutoff.time_format == CLOCK) == (times.time_format == CLOCK):
                ticks = ceil(Fraction(value) * times.per_second / cutoff.per_second)
                ticks = max(-(2**63), min(ticks, 2**63 - 1))
                is_local = times.is_utc and not cutoff.is_utc and abs(ticks) < 2**62
                return ticks - _local_offset(table, column, times, ticks) if is_local else ticks
    example = "a number" if times.per_second is None else "a date, such as 2023-01-31"
    if times.time_format == CLOCK:
        example = "a time of day, such as 09:30"
    raise UsageError(f"--cutoff {quote(text)} can't be read: give {example}.")


def time_expression(table: Table, arguments: Sequence[Argument]) -> str:
    """The name of the derived column that joins these columns of the table into one time.

    A column with no keyword gets its field from its name and first rows. The expression states
    every field, so that a replay guesses nothing.
    """
    names = [argument.value for argument in arguments]
    if len(set(names)) < len(names):
        raise UsageError(f"--time names a column twice: {listing(names)}.")
    samples = _samples(table, names)
    fields = {name: keyword or _field_of(name, samples[name]) for keyword, name in arguments}
    known = {name: field for name, field in fields.items() if field}
    if len(known) < len(names):
        known |= _fields_by_range(names, known, samples)
    if {"year", "day"} <= {*known.values()} and not {"month", "week"} & {*known.values()}:
        known |= _days_of_year(known, samples)
    _require_one_time(known)
    ordered = sorted(names, key=lambda name: TIME_FIELDS.index(known[name]))
    stated = (Argument(None if n.lower() == known[n] else known[n], n) for n in ordered)
    return str(Call("time", tuple(stated)))


def _samples(table: Table, names: Sequence[str]) -> dict[str, pa.Array]:
    """Each column's distinct values in the first rows, as text, without missing ones."""
    if table.head is None:
        return dict.fromkeys(names, pa.nulls(0, pa.string()))
    samples = {}
    for name, column in zip(names, table.head.columns(names), strict=True):
        _, text = encode(trimmed(column))
        samples[name] = keep(text, ~matches(text, f"{MISSING}|NaT"))
    return samples


def _whole_range(sample: pa.Array) -> tuple[int, int] | None:
    """The least and greatest value, if all are whole numbers."""
    if not len(sample) or not matches(sample, r"\d{1,9}(\.0+)?").all():
        return None
    numbers = [int(float(cell)) for cell in sample.to_pylist()]
    return min(numbers), max(numbers)


def _is_within(sample: pa.Array, least: int, most: int) -> bool:
    found = _whole_range(sample)
    return found is not None and least <= found[0] and found[1] <= most


def _field_by_name(name: str) -> str | None:
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
    for field, pattern in _NAMES.items():
        if re.search(rf"\b({pattern})\b", words):
            return field
    return None


def _field_of(name: str, sample: pa.Array) -> str | None:
    """The field that a column's values or, failing that, its name shows."""
    named = _field_by_name(name)
    if not len(sample):
        return named
    # 10.03.04 is both a date and a time of day.
    is_clock = try_time_format(sample, CLOCK) is not None
    if is_clock and named in CLOCK_FIELDS:
        return "time"
    if named != "hhmm" and try_parse_times(sample) is not None:
        return "date"
    if is_clock:
        return "time"
    if all(cell.lower() in MONTH_NUMBERS for cell in sample.to_pylist()):
        return "month"
    if matches(sample, "[Qq][1-4]").all():
        return "quarter"
    if named in ("hhmm", "hour") and _whole_range(sample):
        if _is_within(sample, 0, 24) and not matches(sample, r"\d{3,}").any():
            return "hour"
        is_short = _is_within(sample, 0, 2400) and not matches(sample, r"\d{5,}").any()
        return "hhmm" if is_short else "hhmmss"
    if named == "hhmm":
        return "date" if try_parse_times(sample) else "time"
    if named == "date" and _is_within(sample, 1, 31):
        return "day"
    if named in (None, "date") and _is_within(sample, 1800, 2199):
        return "year"
    return named


def _fields_by_range(
    names: Sequence[str], known: dict[str, str], samples: dict[str, pa.Array]
) -> dict[str, str]:
    """Give the columns that are left the largest free fields, as far as their values allow."""
    left = [name for name in names if name not in known]
    taken = set(known.values())
    if "date" in taken:
        taken |= {"year", "month", "day"}
    free = [field for field in _RANGES if field not in taken][: len(left)]
    fitting = [
        dict(zip(left, order, strict=True))
        for order in permutations(free, len(left))
        if all(_is_within(samples[n], *_RANGES[f]) for n, f in zip(left, order, strict=True))
    ]
    if "year" in taken and fitting:
        is_largest_first = known.get(names[0]) in ("year", "date")
        if len(fitting) == 1 or (is_largest_first and list(fitting[0].values()) == free):
            return fitting[0]
    raise UsageError(f"--time can't tell which field of a time is in {listing(left)}. {_ADVICE}")


def _days_of_year(fields: dict[str, str], samples: dict[str, pa.Array]) -> dict[str, str]:
    """With no month, a day counts through the year, unless its values say otherwise."""
    days = [name for name, field in fields.items() if field == "day"]
    return {name: "dayofyear" for name in days if not _is_within(samples[name], 1, 31)}


def _require_one_time(fields: dict[str, str]) -> None:
    """Refuse fields that overlap or leave a hole, since rows would be ordered wrongly."""
    held = set(fields.values())
    calendar, clock = held & set(DATE_FIELDS), held & set(CLOCK_FIELDS)
    # Beside a whole date in fields, a quarter or a week adds nothing and does no harm.
    has_day = "date" not in held and (
        {"year", "month", "day"} <= held or {"year", "dayofyear"} <= held
    )
    if clock:
        is_whole = clock in _CLOCKS and (has_day or calendar in ({"date"}, {"day"}, set()))
    else:
        is_whole = has_day or calendar in _CALENDARS
    if not is_whole or len(held) < len(fields) or not held <= set(TIME_FIELDS):
        found = ", ".join(f"{quote(name)} as {field}" for name, field in fields.items())
        raise UsageError(
            f"--time can't make one time of {found}. Give a date and a time of day, or a year and "
            f"each smaller field down to the last. {_ADVICE}"
        )
