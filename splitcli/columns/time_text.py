"""One reading for a whole column of times, decided from all of its values."""

import re

import numpy as np
import pyarrow as pa

from splitcli.arrays.bridge import matches
from splitcli.arrays.text import MISSING, trimmed
from splitcli.arrays.types import Array
from splitcli.columns.dates import (
    NO_DATE,
    ORDERS,
    PIVOT,
    Clock,
    dates_and_clocks,
    days_since_epoch,
    shortest_pivot,
    with_colons,
    with_separators,
)
from splitcli.columns.numbers import Numbers, read_numbers
from splitcli.engine.timeline import CLOCK, Times
from splitcli.errors import SplitError, UsageError, listing, quote
from splitcli.version import ALGORITHM_VERSION

EPOCHS = {"epoch-s": 1, "epoch-ms": 10**3, "epoch-us": 10**6, "epoch-ns": 10**9}
READINGS = ("iso", *ORDERS, *EPOCHS, CLOCK, "number")
_YEAR, _MONTH, _DAY = r"(1[89]|2[01])\d\d", "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_DATE_IN_DIGITS = (
    rf"{_YEAR}({_MONTH}({_DAY}(([01]\d|2[0-3])([0-5]\d){{1,2}})?)?)?|{_MONTH}\.{_YEAR}"
)
_FIRST_CELLS = 8
_ADVICE = "Give --time-format, such as '%d/%m/%Y %H:%M'."


class UnreadableTime(Exception):
    def __init__(self, flagged: Array, cause: str) -> None:
        self.flagged, self.cause = flagged, cause


class AmbiguousOrder(UnreadableTime):
    """The dates can be read in several orders of day, month and year."""

    def __init__(self, flagged: Array, orders: list[str]) -> None:
        super().__init__(flagged, f"is ambiguous. Give --time-format {' or '.join(orders)}.")
        self.orders = orders


def _require(good: Array, cause: str) -> None:
    if not good.all():
        raise UnreadableTime(~good, cause)


def parse_times(
    values: pa.Array,
    reading: str | None,
    decimal: str | None = None,
    algorithm: int = ALGORITHM_VERSION,
) -> Times:
    """Read a column's cells in the given `--time-format`, or else in the one that fits them all.

    Raises `UnreadableTime`, which flags the cells at fault.
    """
    if reading and "%" not in reading and reading not in READINGS:
        raise UsageError(
            f"--time-format {quote(reading)} is not a pattern such as '%d/%m/%Y', "
            f"nor one of {listing(READINGS, 20)}."
        )
    text = trimmed(values)
    _require(~matches(text, f"{MISSING}|NaT"), "is missing. Every row needs a time.")
    if reading and "%" in reading:
        return _by_pattern(text, reading)
    if reading in ("iso", *ORDERS):
        return _from_dates(text, reading, algorithm)
    if reading == CLOCK:
        return _from_clocks(text)
    starts_as_numbers = read_numbers(text[:100], decimal).unread.mean() < 0.5
    if reading or (starts_as_numbers and not _are_dates(text)):
        numbers = read_numbers(values, decimal, "--time")
        _require(~numbers.unread & np.isfinite(numbers.values), f"is not a number. {_ADVICE}")
        return _from_numbers(numbers, reading or _numeric_reading(text, numbers))
    if matches(text[:1], r"(?i)\d\d?(:.*| ?[ap]m)").all():
        return _from_clocks(text)
    try:
        return _from_dates(text, None, algorithm)
    except UnreadableTime as fault:
        # 18.00.00 is a time of day only in a column that can't be dates.
        is_dotted = matches(text, r"\d\d?\.\d\d\.\d\d").all()
        if (
            is_dotted
            and not isinstance(fault, AmbiguousOrder)
            and matches(text, r".*\.00\..*").any()
        ):
            return _from_clocks(text)
        raise


def try_parse_times(values: pa.Array) -> Times | None:
    """The times in a column whose cells are all dates or date-times, or else None.

    Plain numbers, bare years, bare times of day and missing cells are not dates. Where the order
    of day and month is open, the first that fits is taken. `Times.values` has shape (cells,).
    """
    # Most columns are not dates, and their first cells show it.
    if not len(values) or not _each_is_a_date(trimmed(values[:_FIRST_CELLS])):
        return None
    text = trimmed(values)
    if matches(text, r"\d{4}|(?i:day).*").any():
        return None
    try:
        times = parse_times(text, None)
    except AmbiguousOrder as ambiguity:
        return try_reading(text, ambiguity.orders[0])
    except (UnreadableTime, SplitError):
        return None
    return times if times.reading in ("iso", *ORDERS) else None


def try_reading(values: pa.Array, reading: str | None) -> Times | None:
    """What `parse_times` gives, or None if some cell can't be read that way."""
    try:
        return parse_times(values, reading)
    except UnreadableTime:
        return None


def _each_is_a_date(text: pa.Array) -> bool:
    """Whether every cell, taken alone, is a date in some order."""
    if not matches(text, r"(?s).{0,40}\d\d.{0,60}").all():
        return False
    _, dates, clock = dates_and_clocks(text)
    fits = [days_since_epoch(dates, order) != NO_DATE for order in ORDERS.values()]
    return bool(clock.readable.all() and np.any(fits, axis=0).all())


def _are_dates(text: pa.Array) -> bool:
    """Digits that spell dates. As numbers, 2020.10 would come before 2020.9."""
    if matches(text, rf"{_YEAR}\.(0?[1-9]|1[0-2])").all():
        return bool(matches(text, r".*\.\d\d").any())
    return bool(matches(text, _DATE_IN_DIGITS).all())


def _require_years(text: pa.Array, days: Array) -> None:
    """Jan-23 is a month only if the column is a short run of months. Else it may be a day."""
    if (is_short := matches(text, r"[A-Za-z]+\W+([0-2]\d|3[01])")).all():
        months = np.unique(days.astype("M8[D]").astype("M8[M]").astype(np.int64))
        if len(months) and np.ptp(months) > min(20 * 12, 3 * len(months)):
            raise UnreadableTime(is_short, "is ambiguous. Give --time-format '%b-%y' or '%b-%d'.")


def _numeric_reading(text: pa.Array, numbers: Numbers) -> str:
    # As numbers, 31012023 would come after 01022023.
    backwards = matches(text, rf"(0?[1-9]|[12]\d|3[01]){_DAY}(19|20)\d\d")
    if backwards.all():
        raise UnreadableTime(backwards, "is ambiguous. Give --time-format '%d%m%Y', or number.")
    _refuse_six_digit_dates(text)
    for reading, per_second in EPOCHS.items():  # from 1973 to 2128
        if 10**8 * per_second <= numbers.values.min() <= numbers.values.max() < 5e9 * per_second:
            return reading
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
        days = days_since_epoch(with_separators(cells, order), order)
        if (days != NO_DATE).all():
            spans[name] = int(np.ptp(days))
    year_first = spans.pop("year-first", None)
    if spans and (year_first is None or year_first > min(spans.values())):
        raise UnreadableTime(
            is_date, f"is ambiguous. Give --time-format {', '.join(spans)} or number."
        )


def _from_numbers(numbers: Numbers, reading: str) -> Times:
    values = numbers.values
    if (
        values.dtype.kind == "f"
        and (values == np.round(values)).all()
        and abs(values).max() < 2**62
    ):
        values = values.astype(np.int64)
    if reading == "number":
        return Times(values, None, reading)
    per_second = EPOCHS[reading]
    if values.dtype.kind == "f":
        finer = max(1, 10**6 // per_second)
        values, per_second = np.round(values * finer).astype(np.int64), per_second * finer
    return Times(values, per_second, reading, is_utc=True)


def _by_pattern(text: pa.Array, pattern: str) -> Times:
    import pandas as pd

    try:
        parsed = pd.to_datetime(text.to_pandas(), format=pattern, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise UsageError(f"--time-format {quote(pattern)} can't be used: {error}") from None
    _require(parsed.notna().to_numpy(), f"does not fit --time-format {quote(pattern)}.")
    per_second = EPOCHS[f"epoch-{parsed.dt.unit}"]
    return Times(parsed.astype("int64").to_numpy(), per_second, pattern, "%z" in pattern.lower())


def _read_clock(clock: Clock, is_found: bool) -> int:
    """Require sound times of day, and return the ticks per second that they need."""
    _require(clock.readable, f"can't be read as a time. {_ADVICE}")
    if is_found and clock.has_offset.any():
        cause = "has no offset, but others have. Give --time-format iso to take it as UTC."
        _require(clock.has_offset, cause)
    return next(n for n in (1, 10**6, 10**9) if not (clock.nanoseconds % (10**9 // n)).any())


def _from_clocks(text: pa.Array) -> Times:
    codes, dates, clock = dates_and_clocks(with_colons(text))
    has_no_date = np.array([not date.strip() for date in dates])
    _require(has_no_date[codes], "is not a time of day, such as 09:30.")
    per_second = _read_clock(clock, is_found=False)
    ticks = clock.nanoseconds // (10**9 // per_second)
    return Times(ticks, per_second, CLOCK, bool(clock.has_offset.any()))


def _from_dates(text: pa.Array, reading: str | None, algorithm: int) -> Times:
    codes, dates, clock = dates_and_clocks(text)
    per_second = _read_clock(clock, is_found=reading is None)
    orders = {"iso": "", **ORDERS}
    if reading:
        orders = {reading: orders[reading]}
    elif matches(text[:1], r"\d{5,6}\s.*").all():
        del orders["iso"]  # before a time of day, six digits are not a year and a month
    spelled = {
        name: with_separators(dates, order) if order and algorithm > 1 else dates
        for name, order in orders.items()
    }
    by_order = {name: days_since_epoch(spelled[name], order) for name, order in orders.items()}
    if reading is None:
        reading = _only_order(by_order, codes)
        _require_years(text, by_order[reading][by_order[reading] != NO_DATE])
    days = by_order[reading]
    _require((days != NO_DATE)[codes], f"can't be read as a date ({reading}). {_ADVICE}")
    pivot = shortest_pivot(days) if algorithm > 1 else PIVOT
    if pivot != PIVOT:
        days = days_since_epoch(spelled[reading], orders[reading], pivot)
    if abs(days).max() > 106_000:  # nanoseconds would overflow
        per_second = min(per_second, 10**6)
    ticks = days[codes] * (86400 * per_second) + clock.nanoseconds // (10**9 // per_second)
    return Times(ticks, per_second, reading, bool(clock.has_offset.any()))


def _only_order(days: dict[str, Array], codes: Array) -> str:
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
