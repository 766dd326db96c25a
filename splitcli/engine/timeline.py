"""Time values, arithmetic with spans, and rows sorted into series by time."""

from collections.abc import Sequence
from fractions import Fraction
from math import ceil, floor
from typing import NamedTuple

import numpy as np

from splitcli.arrays.interop import running_total
from splitcli.arrays.sorting import is_sorted, stable_order
from splitcli.arrays.types import Array, Codes, Counts
from splitcli.errors import UsageError
from splitcli.sizes import Size
from splitcli.version import ALGORITHM_VERSION

CLOCK = "time-of-day"  # the format of times that have no date


class Times(NamedTuple):
    """A parsed time column."""

    values: Array  # (rows,): int64 ticks since 1970, or plain numbers
    per_second: int | None  # ticks in a second, or None for plain numbers
    time_format: str  # the time format that the cells were parsed with
    is_utc: bool = False
    algorithm: int = ALGORITHM_VERSION  # whose rules parsed them, and will parse a cutoff

    def show(self, value: float) -> str | float:
        """One value as ISO 8601 text, or as a plain number."""
        if self.per_second is None:
            return np.asarray(value).item()
        seconds, ticks = divmod(int(value), self.per_second)
        digits = len(str(self.per_second)) - 1
        fraction = f".{ticks:0{digits}}".rstrip("0") if ticks else ""
        shown = str(np.datetime64(seconds, "s"))
        if self.time_format == CLOCK:
            shown = shown.partition("T")[2]
        return shown + fraction + ("+00:00" if self.is_utc else "")

    def in_ticks_of(self, other: Times) -> Array:
        """The values in the other's ticks. Rounding down keeps comparisons with its instants."""
        if (self.per_second is None) != (other.per_second is None):
            raise UsageError("--label-end and --time must both be dates, or both plain numbers.")
        if (self.time_format == CLOCK) != (other.time_format == CLOCK):
            raise UsageError("--label-end and --time must both have dates, or neither.")
        if self.per_second is None or other.per_second is None:
            return self.values
        if self.per_second >= other.per_second:
            return self.values // (self.per_second // other.per_second)
        factor = other.per_second // self.per_second
        clipped: Array = np.clip(self.values, -(2**63) // factor + 1, 2**63 // factor - 1)
        return clipped * factor

    def subtract(self, instants: Array, spans: Sequence[Size], inclusive: bool = True) -> Array:
        """Each instant minus the sum of the spans or, if not `inclusive`, the value just after."""
        totals: dict[str, Fraction] = {}
        for span in spans:
            totals[span.unit] = totals.get(span.unit, 0) + span.amount
        if (self.per_second is None) != ("units" in totals):
            raise UsageError(
                "The --time column holds plain numbers: give rows (10) or its own units (10u)."
                if self.per_second is None
                else "The --time column holds dates: give a span such as 30d, not in units (u)."
            )
        if "months" in totals:
            instants = self._subtract_months(instants, min(int(totals["months"]), 10**6))
        ticks = Fraction(totals.get("units") or totals.get("seconds", 0) * (self.per_second or 1))
        if instants.dtype.kind == "f":
            # In decimals, as they were written: 0.3 - 0.1 is 0.2.
            starts = np.array([float(Fraction(repr(at)) - ticks) for at in instants.tolist()])
            return starts if inclusive else np.nextafter(starts, np.inf)
        steps = min(floor(ticks) if inclusive else ceil(ticks) - 1, 2**62)
        return np.asarray(np.maximum(instants, -(2**62)) - steps)

    def _subtract_months(self, instants: Array, months: int) -> Array:
        """The same day of an earlier month. From a month's last day, that month's last day."""
        assert self.per_second
        per_day = 86400 * self.per_second
        days, time_of_day = np.divmod(instants, per_day)
        month = days.astype("M8[D]").astype("M8[M]")

        def first_day(months_on: int) -> Array:
            return np.asarray(month + np.timedelta64(months_on, "M"), "M8[D]").astype(np.int64)

        last_day = first_day(1 - months) - 1
        same_day = np.minimum(first_day(-months) + days - first_day(0), last_day)
        earlier = np.where(days + 1 == first_day(1), last_day, same_day)
        return np.asarray(np.maximum(earlier, -(2**62) // per_day) * per_day + time_of_day)


class Series:
    """The rows sorted by series and then by time. A position is an index into that order.

    Methods work on all series at once: positions and instants have shape (series,).
    """

    def __init__(self, times: Times, series_ids: Codes | None) -> None:
        self.times = times
        # An order of None means that the rows are in order already.
        self.time_order = None if is_sorted(times.values) else stable_order(times.values)
        self.order = self.time_order
        bounds = np.array([0, len(times.values)])
        if series_ids is not None:
            order = np.arange(len(times.values)) if self.order is None else self.order
            self.order = order[stable_order(series_ids[order])]
            bounds = running_total(np.bincount(series_ids))
        self.starts, self.ends = bounds[:-1], bounds[1:]
        self.lengths = np.diff(bounds)

    def time_at(self, positions: Array) -> Array:
        positions = np.clip(positions, self.starts, self.ends - 1)
        return self.times.values[positions if self.order is None else self.order[positions]]

    def search(self, instants: Array, after: bool = False) -> Array:
        """Bisect for the first position at the instant or later or, with `after`, only later."""
        low, high = self.starts, self.ends
        while (is_open := low < high).any():
            middle = (low + high) // 2
            times = self.time_at(middle)
            is_early = times <= instants if after else times < instants
            low = np.where(is_open & is_early, middle + 1, low)
            high = np.where(is_open & ~is_early, middle, high)
        return low

    def instant_start(self, positions: Array) -> Array:
        """The first position with the same time."""
        return np.where(positions >= self.ends, self.ends, self.search(self.time_at(positions)))

    def instant_end(self, positions: Array) -> Array:
        """The first position with a later time."""
        return self.search(self.time_at(positions), after=True)

    def nearest_cut(self, positions: Array) -> Array:
        """The nearest position between two instants, or the later of two that are as near."""
        before, after = self.instant_start(positions), self.instant_end(positions)
        return np.where(positions - before < after - positions, before, after)

    def cut_before(self, cuts: Array, rows: Counts) -> Array:
        """The nearest cut to `rows` before each of `cuts`, and at least one instant before it."""
        return np.minimum(self.nearest_cut(cuts - rows), self.instant_start(cuts - 1))

    def window_start(self, cuts: Array, instants: Array, size: Size) -> Array:
        """Where [cut - size, cut) begins. A size in rows grows to whole instants."""
        if size.is_span:
            return self.search(self.times.subtract(instants, [size]))
        return self.instant_start(cuts - self.rows(size))

    def rows(self, size: Size) -> Counts:
        """What a share or a number of rows comes to in each series."""
        lengths, inverse = np.unique(self.lengths, return_inverse=True)
        rows = [max(1, min(round(size.rows_of(length)), 2**31)) for length in lengths.tolist()]
        return np.array(rows)[inverse]

    def decode_runs(self, runs: Sequence[tuple[Array, int]]) -> Codes:
        """From each run's end positions and code, int8 (rows,) in the table's own order."""
        ends = np.maximum.accumulate(np.array([self.starts, *(end for end, _ in runs)]))
        codes = np.tile(np.array([code for _, code in runs], np.int8), len(self.starts))
        by_position = np.repeat(codes, np.diff(ends, axis=0).T.ravel())
        if self.order is None:
            return by_position
        by_row = np.empty_like(by_position)
        by_row[self.order] = by_position
        return by_row
