"""Telling which field of a time each of several `--time` columns holds."""

import re
from collections.abc import Sequence
from itertools import permutations

import pyarrow as pa

from splitcli.arrays.bridge import encode, keep, matches
from splitcli.arrays.text import MISSING, trimmed
from splitcli.columns.dates import MONTH_NUMBERS
from splitcli.columns.time_text import try_parse_times, try_reading
from splitcli.engine.timeline import CLOCK
from splitcli.errors import UsageError, listing, quote
from splitcli.expressions import Argument, Call
from splitcli.formats.table import Table
from splitcli.formats.time_fields import CLOCK_FIELDS, DATE_FIELDS, TIME_FIELDS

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
    is_clock = try_reading(sample, CLOCK) is not None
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
