"""Parsing dates, times of day and epochs in the spellings that people use.

One time format is chosen for a whole column, from all of its values. Arrow kernels parse the times
of day, and Python each distinct date.
"""

import re
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pandas as pd

from splitcli.arrays.interop import (
    encode,
    from_spans,
    keep,
    matches,
    offsets_of,
    present,
    scalar,
    to_numpy,
)
from splitcli.arrays.sorting import distinct
from splitcli.arrays.text import MISSING, is_ascii, trimmed
from splitcli.arrays.types import Array, Codes, Mask
from splitcli.columns.numbers import Numbers, read_numbers
from splitcli.engine.timeline import CLOCK, Times
from splitcli.errors import SplitError, UsageError, listing, quote
from splitcli.version import ALGORITHM_VERSION

ORDERS = {"day-first": "dmy", "month-first": "mdy", "year-first": "ymd"}
PIVOT = 69  # two-digit years from this one on are in the 1900s, as for strptime
NO_DATE = np.iinfo(np.int64).min
_MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {
    spelling: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d ?", re.ASCII)
_FILLER = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|of|at|t|[年月日]")
_CLOCK = (
    r"^(?:(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?P<utc>z|utc|gmt)?"
    r"\s*(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?: utc|\[[\w/+-]+\])?)?$"
)
_DOTTED_CLOCK = r"(\d[ t])(\d\d?)\.(\d\d)\.(\d\d)$"  # after a date
_EPOCH = date(1970, 1, 1).toordinal()
EPOCHS = {"epoch-s": 1, "epoch-ms": 10**3, "epoch-us": 10**6, "epoch-ns": 10**9}
TIME_FORMATS = ("iso", *ORDERS, *EPOCHS, CLOCK, "number")
_YEAR, _MONTH, _DAY = r"(1[89]|2[01])\d\d", "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_DATE_IN_DIGITS = (
    rf"{_YEAR}({_MONTH}({_DAY}(([01]\d|2[0-3])([0-5]\d){{1,2}})?)?)?|{_MONTH}\.{_YEAR}"
)
_FIRST_CELLS = 8
_ADVICE = "Give --time-format, such as '%d/%m/%Y %H:%M'."


class Clock(NamedTuple):
    """Parsed times of day. Each array has shape (cells,)."""

    nanoseconds: Array  # int64, since midnight UTC
    readable: Mask
    has_offset: Mask


def _year(digits: str, pivot: int) -> int:
    if len(digits) not in (2, 4):
        raise ValueError(digits)
    if len(digits) == 4:
        return int(digits)
    return int(digits) + (1900 if int(digits) >= pivot else 2000)


def _week_start(year: int, week: int) -> date:
    """An ISO week's Monday. Other numberings have a week 0 or 53, which falls between years."""
    if week == 0:
        return date.fromisocalendar(year, 1, 1) - timedelta(1)
    if week == 53 and date(year, 12, 28).isocalendar().week == 52:
        return date.fromisocalendar(year, 52, 7)
    return date.fromisocalendar(year, week, 1)


def _date(tokens: list[str], order: str, pivot: int) -> date:
    """Make a date of its words and numbers, or raise `ValueError`. `order` is such as "dmy"."""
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
        digits, _, quarter = tokens
        if tokens[0] == "q":
            _, quarter, digits = tokens
        return date(_year(digits, pivot), 3 * int(quarter) - 2, 1)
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


def _days_since_epoch(dates: list[str], order: str, pivot: int = PIVOT) -> Array:
    """Days since 1970 as int64, or NO_DATE. `order` applies where a spelling leaves a choice."""
    days = np.full(len(dates), NO_DATE)
    for at, text in enumerate(dates):
        if _ISO_DATE.fullmatch(text):  # by far the most common, and the same in any order
            with suppress(ValueError):
                days[at] = date.fromisoformat(text[:10]).toordinal() - _EPOCH
            continue
        if "'" in text:  # as in Jan '23
            text = re.sub(r"'(\d\d)\b", lambda year: f" {_year(year[1], pivot)}", text)
        tokens = re.findall(r"\d+|[a-z]+|[^\s,./_-]", text)
        try:
            day = _date([token for token in tokens if not _FILLER.fullmatch(token)], order, pivot)
        except ValueError, OverflowError:
            continue
        days[at] = day.toordinal() - _EPOCH
    return days


def _shortest_pivot(days: Array) -> int:
    """The pivot that keeps a run of years such as 61 to 78 in one century.

    `days` were read with `PIVOT`. Years before 2030 are never moved.
    """
    years = distinct(days.astype("M8[D]").astype("M8[Y]").astype(np.int64)) + 1970
    if years[0] >= 2000:
        return PIVOT
    pivots = [PIVOT, *(year - 2000 for year in years.tolist() if 2030 <= year < 2000 + PIVOT)]
    return min(
        pivots, key=lambda pivot: np.ptp(np.where(years >= 2000 + pivot, years - 100, years))
    )


def _with_separators(dates: list[str], order: str) -> list[str]:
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
    if are_months and (_days_since_epoch(parted, order) == NO_DATE).any():
        return dates
    return parted


def _with_colons(text: pa.Array) -> pa.Array:
    """Times of day that stand alone, with 18.00.00 and 6 pm spelled as 18:00:00 and 6:00 pm."""
    text = pc.replace_substring_regex(text, r"^(\d\d?)\.(\d\d)\.(\d\d)$", r"\1:\2:\3")
    return pc.replace_substring_regex(text, r"(?i)^(\d\d?) ?([ap]m)$", r"\1:00\2")


def _split_at_hour(text: pa.Array) -> tuple[Codes, list[str], pa.Array]:
    """Return each cell's date code, the distinct dates, and each cell's time of day as text."""
    text = pc.ascii_lower(text) if is_ascii(text) else pc.utf8_lower(text)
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
    clocks = from_spans(data, hour, offsets[1:])
    return codes, [date.decode(errors="replace") for date in dates.to_pylist()], clocks


def _read_clocks(cells: pa.Array) -> Clock:
    codes, clocks = encode(cells)
    parts = pc.extract_regex(clocks, _CLOCK)

    def text(name: str) -> pa.Array:
        return parts.field(name).view(pa.string())

    def number(name: str) -> Array:
        pad = pc.ascii_rpad if name == "fraction" else pc.ascii_lpad
        return to_numpy(pad(text(name), 9, "0").cast(pa.int64()))

    def is_given(name: str) -> Array:
        return np.diff(offsets_of(text(name))[1]) > 0

    def equals(name: str, word: str) -> Array:
        return to_numpy(pc.equal(text(name), scalar(word)))

    hour, minute, second = map(number, ("hour", "minute", "second"))
    has_half = is_given("half")
    is_midnight = (hour == 24) & (minute + second == 0)
    readable = present(parts) & ((hour <= np.where(has_half, 12, 23)) | is_midnight)
    readable &= (minute < 60) & (second <= 60) & (number("hours") < 24)
    hour = np.where(has_half, hour % 12 + 12 * equals("half", "p"), hour)
    offset = (60 * number("hours") + number("minutes")) * np.where(equals("sign", "-"), -1, 1)
    seconds = 3600 * hour + 60 * (minute - offset) + second
    has_offset = is_given("sign") | is_given("utc")
    nanoseconds = seconds * 10**9 + number("fraction")
    return Clock(nanoseconds[codes], readable[codes], has_offset[codes])


class UnreadableTime(Exception):
    """Some cells are not times. `flagged` marks them, and `cause` ends a sentence about one."""

    def __init__(self, flagged: Mask, cause: str) -> None:
        self.flagged, self.cause = flagged, cause


class AmbiguousOrder(UnreadableTime):
    """The dates can be read in several orders of day, month and year."""

    def __init__(self, flagged: Array, orders: list[str]) -> None:
        super().__init__(flagged, f"is ambiguous. Give --time-format {' or '.join(orders)}.")
        self.orders = orders


def _require(good: Mask, cause: str) -> None:
    if not good.all():
        raise UnreadableTime(~good, cause)


def parse_times(
    values: pa.Array,
    time_format: str | None,
    decimal: str | None = None,
    algorithm: int = ALGORITHM_VERSION,
) -> Times:
    """Read a column's cells in the given `--time-format`, or else in the one that fits them all.

    Raises `UnreadableTime`, which flags the cells at fault.
    """
    if time_format and "%" not in time_format and time_format not in TIME_FORMATS:
        raise UsageError(
            f"--time-format {quote(time_format)} is not a pattern such as '%d/%m/%Y', "
            f"nor one of {listing(TIME_FORMATS, 20)}."
        )
    text = trimmed(values)
    _require(~matches(text, f"{MISSING}|NaT"), "is missing. Every row needs a time.")
    if time_format and "%" in time_format:
        return _by_pattern(text, time_format)
    if time_format in ("iso", *ORDERS):
        return _from_dates(text, time_format, algorithm)
    if time_format == CLOCK:
        return _from_clocks(text)
    starts_as_numbers = read_numbers(text[:100], decimal).unread.mean() < 0.5
    if time_format or (starts_as_numbers and not _are_dates_in_digits(text)):
        numbers = read_numbers(values, decimal, "--time")
        _require(~numbers.unread & np.isfinite(numbers.values), f"is not a number. {_ADVICE}")
        return _from_numbers(numbers, time_format or _numeric_format(text, numbers))
    if matches(text[:1], r"(?i)\d\d?(:.*| ?[ap]m)").all():
        return _from_clocks(text)
    try:
        return _from_dates(text, None, algorithm)
    except UnreadableTime as fault:
        # 18.00.00 is a time of day only in a column that can't be dates.
        is_dotted = matches(text, r"\d\d?\.\d\d\.\d\d").all()
        is_on_the_hour = matches(text, r".*\.00\..*").any()
        if is_dotted and is_on_the_hour and not isinstance(fault, AmbiguousOrder):
            return _from_clocks(text)
        raise


def try_parse_times(values: pa.Array) -> Times | None:
    """The times in a column whose cells are all dates or date-times, or else None.

    Plain numbers, bare years, bare times of day and missing cells are not dates. Where the order
    of day and month is open, the first that fits is taken. `Times.values` has shape (cells,).
    """
    # Most columns are not dates, and their first cells show it.
    if not len(values) or not _begin_with_dates(trimmed(values[:_FIRST_CELLS])).all():
        return None
    text = trimmed(values)
    if matches(text, r"\d{4}|(?i:day).*").any():
        return None
    try:
        times = parse_times(text, None)
    except AmbiguousOrder as ambiguity:
        return try_time_format(text, ambiguity.orders[0])
    except UnreadableTime, SplitError:
        return None
    return times if times.time_format in ("iso", *ORDERS) else None


def try_time_format(values: pa.Array, time_format: str | None) -> Times | None:
    """What `parse_times` gives, or None if some cell can't be read that way."""
    try:
        return parse_times(values, time_format)
    except UnreadableTime:
        return None


def _begin_with_dates(text: pa.Array) -> Mask:
    """Flag the cells that, each taken alone, begin with a date in some order."""
    flags = matches(text, r"(?s).{0,40}\d\d.{0,60}")
    if flags.any():
        codes, dates, _ = _split_at_hour(keep(text, flags))
        fits = np.zeros(len(dates), bool)
        for order in ORDERS.values():
            unfit = [dates[at] for at in np.flatnonzero(~fits)]
            fits[~fits] = _days_since_epoch(unfit, order) != NO_DATE
        flags[flags] = fits[codes]
    return flags


def are_dates(text: pa.Array) -> Mask:
    """Flag the trimmed strings that are dates on their own, with or without a time of day.

    Numbers and codes, such as 2020.10 and 1001-2, are dates only in a column known to hold times.
    """
    flags = ~matches(text, r"-?\d+([.,]\d+)?|\d+\W\d|(?i:day).*")
    if flags.any():
        flags[flags] = _begin_with_dates(keep(text, flags))
    return flags


def _are_dates_in_digits(text: pa.Array) -> bool:
    """Digits that spell dates. As numbers, 2020.10 would come before 2020.9."""
    if matches(text, rf"{_YEAR}\.(0?[1-9]|1[0-2])").all():
        return bool(matches(text, r".*\.\d\d").any())
    return bool(matches(text, _DATE_IN_DIGITS).all())


def _require_years(text: pa.Array, days: Array) -> None:
    """Jan-23 is a month only if the column is a short run of months. Else it may be a day."""
    is_short = matches(text, r"[A-Za-z]+\W+([0-2]\d|3[01])")
    if is_short.all():
        months = distinct(days.astype("M8[D]").astype("M8[M]").astype(np.int64))
        if len(months) and np.ptp(months) > min(20 * 12, 3 * len(months)):
            raise UnreadableTime(is_short, "is ambiguous. Give --time-format '%b-%y' or '%b-%d'.")


def _numeric_format(text: pa.Array, numbers: Numbers) -> str:
    """Choose an epoch unit or plain numbers. Digits that may be year-last dates are refused."""
    # As numbers, 31012023 would come after 01022023.
    backwards = matches(text, rf"(0?[1-9]|[12]\d|3[01]){_DAY}(19|20)\d\d")
    if backwards.all():
        raise UnreadableTime(backwards, "is ambiguous. Give --time-format '%d%m%Y', or number.")
    _refuse_six_digit_dates(text)
    for time_format, per_second in EPOCHS.items():  # from 1973 to 2128
        if 10**8 * per_second <= numbers.values.min() <= numbers.values.max() < 5e9 * per_second:
            return time_format
    return "number"


def _refuse_six_digit_dates(text: pa.Array) -> None:
    """As numbers, 310123 would come after 010223. With the year first, numbers are in order."""
    is_date = matches(text, rf"(0?[1-9]|[12]\d|3[01]){_DAY}\d\d")
    if not is_date.all():
        return
    cells = sorted(set(text.to_pylist()))
    # A counter can stay among such numbers only while its first digits don't change.
    if len({cell[:-4] for cell in cells}) == 1:
        return
    spans = {}
    for name, order in ORDERS.items():
        days = _days_since_epoch(_with_separators(cells, order), order)
        if (days != NO_DATE).all():
            spans[name] = int(np.ptp(days))
    year_first = spans.pop("year-first", None)
    if spans and (year_first is None or year_first > min(spans.values())):
        raise UnreadableTime(
            is_date, f"is ambiguous. Give --time-format {', '.join(spans)} or number."
        )


def _from_numbers(numbers: Numbers, time_format: str) -> Times:
    values = numbers.values
    is_whole = values.dtype.kind == "f" and (values == np.round(values)).all()
    if is_whole and abs(values).max() < 2**62:
        values = values.astype(np.int64)
    if time_format == "number":
        return Times(values, None, time_format)
    per_second = EPOCHS[time_format]
    if values.dtype.kind == "f":
        finer = max(1, 10**6 // per_second)
        values, per_second = np.round(values * finer).astype(np.int64), per_second * finer
    return Times(values, per_second, time_format, is_utc=True)


def _by_pattern(text: pa.Array, pattern: str) -> Times:
    """Parse with a `strptime` pattern."""
    try:
        parsed = pd.to_datetime(text.to_pandas(), format=pattern, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise UsageError(f"--time-format {quote(pattern)} can't be used: {error}") from None
    _require(parsed.notna().to_numpy(), f"does not fit --time-format {quote(pattern)}.")
    per_second = EPOCHS[f"epoch-{parsed.dt.unit}"]
    return Times(parsed.astype("int64").to_numpy(), per_second, pattern, "%z" in pattern.lower())


def _ticks_per_second(clock: Clock, is_inferred: bool) -> int:
    """Require sound times of day, and return the ticks per second that they need."""
    _require(clock.readable, f"can't be read as a time. {_ADVICE}")
    if is_inferred and clock.has_offset.any():
        cause = "has no offset, but others have. Give --time-format iso to take it as UTC."
        _require(clock.has_offset, cause)
    return next(n for n in (1, 10**6, 10**9) if not (clock.nanoseconds % (10**9 // n)).any())


def _from_clocks(text: pa.Array) -> Times:
    codes, dates, clocks = _split_at_hour(_with_colons(text))
    clock = _read_clocks(clocks)
    has_no_date = np.array([not date.strip() for date in dates])
    _require(has_no_date[codes], "is not a time of day, such as 09:30.")
    per_second = _ticks_per_second(clock, is_inferred=False)
    ticks = clock.nanoseconds // (10**9 // per_second)
    return Times(ticks, per_second, CLOCK, bool(clock.has_offset.any()))


def _from_dates(text: pa.Array, time_format: str | None, algorithm: int) -> Times:
    """Parse dates with optional times of day, inferring the order if no format is given."""
    codes, dates, clocks = _split_at_hour(text)
    clock = _read_clocks(clocks)
    per_second = _ticks_per_second(clock, is_inferred=time_format is None)
    orders = {"iso": "", **ORDERS}
    if time_format:
        orders = {time_format: orders[time_format]}
    elif matches(text[:1], r"\d{5,6}\s.*").all():
        del orders["iso"]  # before a time of day, six digits are not a year and a month
    spelled, by_order = {}, {}
    for name, order in orders.items():
        spelled[name] = _with_separators(dates, order) if order and algorithm > 1 else dates
        by_order[name] = _days_since_epoch(spelled[name], order)
        if name == "iso" and (by_order[name] != NO_DATE).all():
            break  # it would be chosen whatever the others give
    if time_format is None:
        time_format = _only_order(by_order, codes)
        _require_years(text, by_order[time_format][by_order[time_format] != NO_DATE])
    days = by_order[time_format]
    _require((days != NO_DATE)[codes], f"can't be read as a date ({time_format}). {_ADVICE}")
    pivot = _shortest_pivot(days) if algorithm > 1 else PIVOT
    if pivot != PIVOT:
        days = _days_since_epoch(spelled[time_format], orders[time_format], pivot)
    if abs(days).max() > 106_000:  # nanoseconds would overflow
        per_second = min(per_second, 10**6)
    ticks = days[codes] * (86400 * per_second) + clock.nanoseconds // (10**9 // per_second)
    return Times(ticks, per_second, time_format, bool(clock.has_offset.any()))


def _only_order(days: dict[str, Array], codes: Codes) -> str:
    """Choose among orders, given the days that each yields. Raises `AmbiguousOrder` on a tie."""
    failures = {name: int((values == NO_DATE).sum()) for name, values in days.items()}
    fitting = [name for name in days if failures[name] == 0]
    if not fitting or "iso" in fitting:
        return min(failures, key=failures.__getitem__)
    # 31/01/23 could be in 2031, but days read as years scatter a column over decades.
    spans = {name: int(np.ptp(days[name])) for name in fitting}
    year_last = [name for name in fitting if name != "year-first"]
    if year_last and "year-first" in fitting:
        shortest = min(spans[name] for name in year_last)
        if spans["year-first"] > 3 * shortest:
            fitting = year_last
        elif 3 * spans["year-first"] < shortest:
            fitting = ["year-first"]
    agree = np.all([days[name] == days[fitting[0]] for name in fitting], axis=0)
    if not agree.all():
        raise AmbiguousOrder(~agree[codes], fitting)
    return fitting[0]
