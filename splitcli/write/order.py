"""The order of rows in the output, as a sort key for each row."""

from functools import cached_property
from typing import Protocol

import numpy as np

from splitcli.arrays.sorting import inverse, stable_order
from splitcli.arrays.types import Array
from splitcli.engine.seeded import SeededPermutation, Use


class Order(Protocol):
    """A one-to-one map between row numbers and sort keys. Rows are written by ascending key."""

    span: int  # the keys are spread evenly below this

    def keys(self, rows: Array) -> Array:
        """Return the key of each row number. Both are 32-bit integers of shape (n,)."""

    def rows(self, keys: Array) -> Array:
        """Return the row number of each key, as int32 of shape (n,)."""

    def sorted_keys(self, count: int) -> Array:
        """Return the keys of all `count` rows in ascending order, as uint32."""

    def within(self, rows: slice) -> Order:
        """Return an order for a range of the rows alone, which numbers them from 0."""


class Shuffled:
    """A seeded random order. Keys are computed on demand, so it takes no memory."""

    span = 2**32

    def __init__(self, seed: int) -> None:
        self.priority = SeededPermutation(seed, Use.ORDER)

    def keys(self, rows: Array) -> Array:
        return self.priority.of(rows)

    def rows(self, keys: Array) -> Array:
        return self.priority.undo(keys.copy()).view(np.int32)

    def sorted_keys(self, count: int) -> Array:
        return self.priority.ascending(count)

    def within(self, rows: slice) -> Order:
        return self


class Listed:
    """A given order: `order` is int32 of shape (rows,), and lists the row numbers to write."""

    def __init__(self, order: Array) -> None:
        self.order = order
        self.span = len(order)

    @cached_property
    def ranks(self) -> Array:
        return inverse(self.order)

    def keys(self, rows: Array) -> Array:
        return self.ranks.take(rows)

    def rows(self, keys: Array) -> Array:
        return self.order.take(keys)

    def sorted_keys(self, count: int) -> Array:
        return np.arange(count, dtype=np.uint32)

    def within(self, rows: slice) -> Order:
        return Listed(stable_order(self.ranks[rows]))
