"""Dates and clock times in the spellings that people use."""

import re
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from splitcli.arrays.bridge import encode, from_spans, offsets_of, present, to_numpy
from splitcli.arrays.types import Array

ORDERS = {"day-first": "dmy", "month-first": "mdy", "year-first": "ymd"}
PIVOT = 69  # two-digit years from this one on are in the 1900s, as for strptime
NO_DATE = np.iinfo(np.int64).min
_MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {
    spelling: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_FILLER = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|of|at|t|[年月日]")
_CLOCK = (
    r"^(?:(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?P<utc>z|utc|gmt)?"
    r"\s*(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?: utc|\[[\w/+-]+\])?)?$"
)
_DOTTED_CLOCK = r"(\d[ t])(\d\d?)\.(\d\d)\.(\d\d)$"  # after a date
_EPOCH = date(1970, 1, 1).toordinal()


class Clock(NamedTuple):
    nanoseconds: Array  # since midnight UTC
    readable: Array
    has_offset: Array


def _year(digits: str, pivot: int) -> int:
    if len(digits) not in (2, 4):
        raise ValueError(digits)
    return int(digits) + (0 if len(digits) == 4 else 1900 if int(digits) >= pivot else 2000)


def _week_start(year: int, week: int) -> date:
    """An ISO week's Monday. Other numberings have a week 0 or 53, which falls between years."""
    if week == 0:
        return date.fromisocalendar(year, 1, 1) - timedelta(1)
    if week == 53 and date(year, 12, 28).isocalendar().week == 52:
        return date.fromisocalendar(year, 52, 7)
    return date.fromisocalendar(year, week, 1)


def _date(tokens: list[str], order: str, pivot: int) -> date:
    if len(tokens) == 2 and tokens[0] == "day":
        return date.fromordinal(_EPOCH + int(tokens[1]))
    if len(tokens) == 3 and tokens[1] == "d":
        year = _year(tokens[0], pivot)
        day = date(year, 1, 1) + timedelta(int(tokens[2]) - 1)
        if day.year != year:
            raise ValueError(tokens[2])
        return day
    if len(tokens) == 1 and len(tokens[0]) in (4, 6, 8):
        return date(int(tokens[0][:4]), int(tokens[0][4:6] or 1), int(tokens[0][6:] or 1))
    if "q" in tokens and len(tokens) == 3:
        quarter = tokens[(at := tokens.index("q")) + 1 :][:1]
        return date(_year(tokens[0 if at else 2], pivot), 3 * int("".join(quarter)) - 2, 1)
    if tokens[1:2] == ["w"] and len(tokens) == 3:
        return _week_start(_year(tokens[0], pivot), int(tokens[2]))
    if tokens[1:2] == ["w"] and len(tokens) == 4:
        return date.fromisocalendar(_year(tokens[0], pivot), int(tokens[2]), int(tokens[3]))
    is_long = [len(token) == 4 and token.isdigit() for token in tokens]
    if len(tokens) == 2 and (any(is_long) or tokens[0] in MONTH_NUMBERS):
        order = "ym" if is_long[0] else "my"
    elif is_long[:1] == [True]:
        order = "ymd"
    elif tokens[:1] and tokens[0] in MONTH_NUMBERS:
        order = "mdy"
    elif is_long[2:] == [True] and tokens[1] in MONTH_NUMBERS:
        order = "dmy"
    if not order:
        raise ValueError("the order of day, month and year is open")
    part = dict(zip(order, tokens, strict=True))
    month = MONTH_NUMBERS.get(part["m"]) or int(part["m"])
    return date(_year(part["y"], pivot), month, int(part.get("d", 1)))


def days_since_epoch(dates: list[str], order: str, pivot: int = PIVOT) -> Array:
    """Each date's day, or NO_DATE. The order counts only where the spelling leaves a choice."""
    days = np.full(len(dates), NO_DATE)
    for at, text in enumerate(dates):
        if "'" in text:  # as in Jan '23
            text = re.sub(r"'(\d\d)\b", lambda year: f" {_year(year[1], pivot)}", text)
        tokens = re.findall(r"\d+|[a-z]+|[^\s,./_-]", text)
        try:
            day = _date([token for token in tokens if not _FILLER.fullmatch(token)], order, pivot)
        except (ValueError, OverflowError):
            continue
        days[at] = day.toordinal() - _EPOCH
    return days


def shortest_pivot(days: Array) -> int:
    """The pivot that keeps a run of years such as 61 to 78 in one century.

    `days` were read with `PIVOT`. Years before 2030 are never moved.
    """
    years = np.unique(days.astype("M8[D]").astype("M8[Y]").astype(np.int64)) + 1970
    if years[0] >= 2000:
        return PIVOT
    pivots = [PIVOT, *(year - 2000 for year in years.tolist() if 2030 <= year < 2000 + PIVOT)]
    return min(
        pivots, key=lambda pivot: np.ptp(np.where(years >= 2000 + pivot, years - 100, years))
    )


def with_separators(dates: list[str], order: str) -> list[str]:
    """Part dates such as 310123 and 31012023 into their fields, which are in the given order.

    A number may have lost its leading zero. 20230131 stays, as does a column of months like 202301
    that the order doesn't fit.
    """
    parted = []
    for text in dates:
        found = re.fullmatch(r"(\d\d?)(\d\d)(\d\d)\s*", text)
        if not found and order != "ymd":
            found = re.fullmatch(r"(\d\d?)(\d\d)((?:19|20)\d\d)\s*", text)
        parted.append(f"{found[1]:0>2}-{found[2]}-{found[3]}" if found else text)
    are_months = all(re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])", text) for text in dates)
    if are_months and (days_since_epoch(parted, order) == NO_DATE).any():
        return dates
    return parted


def with_colons(text: pa.Array) -> pa.Array:
    """Times of day that stand alone, with 18.00.00 and 6 pm spelled as 18:00:00 and 6:00 pm."""
    text = pc.replace_substring_regex(text, r"^(\d\d?)\.(\d\d)\.(\d\d)$", r"\1:\2:\3")
    return pc.replace_substring_regex(text, r"(?i)^(\d\d?) ?([ap]m)$", r"\1:00\2")


def dates_and_clocks(text: pa.Array) -> tuple[Array, list[str], Clock]:
    """Split at the hour: each value's number among the distinct dates, those, and the clocks."""
    text = pc.utf8_lower(text)
    # Put colons into 20230131T1030 and 2023-01-31 10 am, since the hour is found by its colon.
    if pc.match_substring_regex(text, r"^[^:]*([ap]m|\dt\d+z?|\d{12})$").true_count:
        for pattern, replacement in (
            (r"^(\d{8})t?(\d\d)(\d\d)(\d\d)(z?)$", r"\1 \2:\3:\4\5"),
            (r"^(\d{8})t?(\d\d)(\d\d)(z?)$", r"\1 \2:\3\4"),
            (r"^([^:]*(?:\dt| )\d\d?) ?([ap]m)$|^([^:]*\dt\d\d)(z?)$", r"\1\3:00\2\4"),
        ):
            text = pc.replace_substring_regex(text, pattern, replacement)
    if pc.match_substring(text, ".").true_count:
        text = pc.replace_substring_regex(text, _DOTTED_CLOCK, r"\1\2:\3:\4")
    data, offsets = offsets_of(text)
    colon = to_numpy(pc.find_substring(text, ":"))
    two_digits = (colon >= 2) & (data.take(offsets[:-1] + colon - 2, mode="clip") - 48 < 10)
    hour = np.where(colon < 1, offsets[1:], offsets[:-1] + colon - 1 - two_digits)
    codes, dates = encode(from_spans(data, offsets[:-1], hour))
    clock_codes, clocks = encode(from_spans(data, hour, offsets[1:]))
    clock = Clock(*(values[clock_codes] for values in _read_clocks(clocks)))
    return codes, [date.decode(errors="replace") for date in dates.to_pylist()], clock


def _read_clocks(clocks: pa.Array) -> Clock:
    parts = pc.extract_regex(clocks, _CLOCK)

    def text(name: str) -> pa.Array:
        return parts.field(name).view(pa.string())

    def number(name: str) -> Array:
        pad = pc.ascii_rpad if name == "fraction" else pc.ascii_lpad
        return to_numpy(pad(text(name), 9, "0").cast(pa.int64()))

    def begins(name: str, letters: str) -> Array:
        return to_numpy(pc.match_substring_regex(text(name), f"^[{letters}]"))

    hour, minute, second, has_half = (
        *map(number, ("hour", "minute", "second")),
        begins("half", "ap"),
    )
    is_midnight = (hour == 24) & (minute + second == 0)
    readable = present(parts) & ((hour <= np.where(has_half, 12, 23)) | is_midnight)
    readable &= (minute < 60) & (second <= 60) & (number("hours") < 24)
    hour = np.where(has_half, hour % 12 + 12 * begins("half", "p"), hour)
    offset = (60 * number("hours") + number("minutes")) * np.where(begins("sign", "-"), -1, 1)
    seconds = 3600 * hour + 60 * (minute - offset) + second
    has_offset = begins("sign", "-+") | begins("utc", "zug")
    return Clock(seconds * 10**9 + number("fraction"), readable, has_offset)
