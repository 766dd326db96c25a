"""The order of rows in the output, as a key for each row."""

from typing import Protocol

from splitcli.arrays.bridge import Array
from splitcli.arrays.sorting import inverse, stable_order
from splitcli.engine.priority import Priority, Use


class Order(Protocol):
    span: int  # keys are distinct, and spread evenly below this

    def keys(self, rows: Array) -> Array: ...

    def within(self, rows: slice) -> "Order":
        """An order for a stretch of the rows, numbered from 0."""


class Shuffled:
    span = 2**32

    def __init__(self, seed: int) -> None:
        self.priority = Priority(seed, Use.ORDER)

    def keys(self, rows: Array) -> Array:
        return self.priority.of(rows)

    def within(self, rows: slice) -> Order:
        return self


class Listed:
    def __init__(self, order: Array) -> None:
        self.ranks, self.span = inverse(order), len(order)

    def keys(self, rows: Array) -> Array:
        return self.ranks.take(rows)

    def within(self, rows: slice) -> Order:
        return Listed(stable_order(self.ranks[rows]))
