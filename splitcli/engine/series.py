"""Rows lined up by time, as one series or many, and the places where they can be cut.

A position is a place in that line. Each method takes and gives one for every series.
"""

from collections.abc import Sequence

import numpy as np

from splitcli.arrays.bridge import running_total
from splitcli.arrays.sorting import is_sorted, stable_order
from splitcli.arrays.types import Array
from splitcli.engine.timeline import Times
from splitcli.sizes import Size


class Series:
    def __init__(self, times: Times, per: Array | None) -> None:
        self.times, values = times, times.values
        self.time_order = None if is_sorted(values) else stable_order(values)
        self.order, bounds = self.time_order, np.array([0, len(values)])
        if per is not None:
            order = np.arange(len(values)) if self.order is None else self.order
            self.order, bounds = order[stable_order(per[order])], running_total(np.bincount(per))
        self.starts, self.ends = bounds[:-1], bounds[1:]

    def at(self, positions: Array) -> Array:
        positions = np.clip(positions, self.starts, self.ends - 1)
        return self.times.values[positions if self.order is None else self.order[positions]]

    def first(self, instants: Array | float, after: bool = False) -> Array:
        """The first position at the instant or, with `after`, beyond it."""
        low, high = self.starts, self.ends
        while (is_open := low < high).any():
            middle = (low + high) // 2
            is_early = self.at(middle) <= instants if after else self.at(middle) < instants
            low = np.where(is_open & is_early, middle + 1, low)
            high = np.where(is_open & ~is_early, middle, high)
        return low

    def instant_start(self, positions: Array) -> Array:
        return np.where(positions >= self.ends, self.ends, self.first(self.at(positions)))

    def instant_end(self, positions: Array) -> Array:
        return self.first(self.at(positions), after=True)

    def nearest_cut(self, positions: Array) -> Array:
        """Rows of one instant stay together. At a tie they go to the earlier part."""
        before, after = self.instant_start(positions), self.instant_end(positions)
        return np.where(positions - before < after - positions, before, after)

    def before(self, cuts: Array, instants: Array, size: Size) -> Array:
        """Where [cut - size, cut) begins. A size in rows grows to whole instants."""
        if size.is_span:
            return self.first(self.times.back(instants, [size], with_start=True))
        return self.instant_start(cuts - self.rows(size))

    def rows(self, size: Size) -> Array:
        lengths, which = np.unique(self.ends - self.starts, return_inverse=True)
        rows = [max(1, min(round(size.rows_of(length)), 2**31)) for length in lengths.tolist()]
        return np.array(rows)[which]

    def paint(self, stretches: Sequence[tuple[Array, int]]) -> Array:
        """A code for each row, from each stretch's end and code, in order."""
        ends = np.maximum.accumulate(np.array([self.starts, *(end for end, _ in stretches)]))
        codes = np.tile(np.array([code for _, code in stretches], np.int8), len(self.starts))
        in_line = np.repeat(codes, np.diff(ends, axis=0).T.ravel())
        if self.order is None:
            return in_line
        by_row = np.empty_like(in_line)
        by_row[self.order] = in_line
        return by_row
