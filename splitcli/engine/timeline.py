"""Instants, and stepping back from them by a span."""

from collections.abc import Sequence
from fractions import Fraction
from math import ceil, floor
from typing import NamedTuple

import numpy as np

from splitcli.arrays.types import Array
from splitcli.errors import UsageError
from splitcli.sizes import Size
from splitcli.version import ALGORITHM_VERSION

CLOCK = "time-of-day"  # the reading of times that have no date


class Times(NamedTuple):
    values: Array
    per_second: int | None  # ticks since 1970. None: plain numbers
    reading: str
    is_utc: bool = False
    algorithm: int = ALGORITHM_VERSION  # whose rules read them, and will read a cutoff

    def show(self, value: float) -> str | float:
        if self.per_second is None:
            return np.asarray(value).item()  # type: ignore[no-any-return]
        seconds, ticks = divmod(int(value), self.per_second)
        digits = len(str(self.per_second)) - 1
        fraction = f".{ticks:0{digits}}".rstrip("0") if ticks else ""
        shown = str(np.datetime64(seconds, "s"))
        if self.reading == CLOCK:
            shown = shown.partition("T")[2]
        return shown + fraction + ("+00:00" if self.is_utc else "")

    def in_ticks_of(self, other: "Times") -> Array:
        """Rounded down, which keeps every comparison with one of the other's instants."""
        if (self.per_second is None) != (other.per_second is None):
            raise UsageError("--label-end and --time must both be dates, or both plain numbers.")
        if (self.reading == CLOCK) != (other.reading == CLOCK):
            raise UsageError("--label-end and --time must both have dates, or neither.")
        if self.per_second is None or other.per_second is None:
            return self.values
        if self.per_second >= other.per_second:
            return self.values // (self.per_second // other.per_second)
        factor = other.per_second // self.per_second
        return np.asarray(
            np.clip(self.values, -(2**63) // factor + 1, 2**63 // factor - 1) * factor
        )

    def back(self, instants: Array, spans: Sequence[Size], with_start: bool) -> Array:
        """The earliest value within the spans before each instant, their very start or not."""
        totals = {
            unit: sum(s.amount for s in spans if s.unit == unit) for unit in {s.unit for s in spans}
        }
        if (self.per_second is None) != ("units" in totals):
            raise UsageError(
                "The --time column holds plain numbers: give rows (10) or its own units (10u)."
                if self.per_second is None
                else "The --time column holds dates: give a span such as 30d, not in units (u)."
            )
        if "months" in totals:
            instants = self._months_back(instants, min(int(totals["months"]), 10**6))
        ticks = Fraction(totals.get("units") or totals.get("seconds", 0) * (self.per_second or 1))
        if instants.dtype.kind == "f":
            # In decimals, as they were written: 0.3 - 0.1 is 0.2.
            starts = np.array([float(Fraction(repr(at)) - ticks) for at in instants.tolist()])
            return starts if with_start else np.nextafter(starts, np.inf)
        steps = min(floor(ticks) if with_start else ceil(ticks) - 1, 2**62)
        return np.maximum(instants, -(2**62)) - steps

    def _months_back(self, instants: Array, months: int) -> Array:
        """The same day of an earlier month. From a month's last day, that month's last day."""
        assert self.per_second
        days, clock = np.divmod(instants, 86400 * self.per_second)
        month = days.astype("M8[D]").astype("M8[M]")

        def first_day(months_on: int) -> Array:
            return np.asarray(month + np.timedelta64(months_on, "M"), "M8[D]").astype(np.int64)

        last_day = first_day(1 - months) - 1
        same_day = np.minimum(first_day(-months) + days - first_day(0), last_day)
        earlier = np.where(days + 1 == first_day(1), last_day, same_day)
        earliest = -(2**62) // (86400 * self.per_second)
        result: Array = np.maximum(earlier, earliest) * (86400 * self.per_second) + clock
        return result
