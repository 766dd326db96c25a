"""Seeded permutations and draws, in fixed arithmetic: NumPy's generators may change."""

from enum import IntEnum

import numpy as np

from splitcli.arrays.hashing import hash_words
from splitcli.arrays.sorting import distinct, row_slices
from splitcli.arrays.types import Array, Codes, RowIds

_MULTIPLIERS = (0x7FEB352D, 0x846CA68B, 0x9E3779B1)


class Use(IntEnum):
    """Each use of a seed has its own stream, so that choices are independent."""

    ALLOCATE = 1
    ROUNDING = 2
    SPREAD = 3
    SEARCH = 4
    ORDER = 5
    SAMPLE = 6
    REPEAT = 7
    SUBSET = 8


def derive_seed(seed: int, *path: int) -> int:
    """A 64-bit seed of its own for each path of integers."""
    for step in path:
        mixed = seed ^ int(hash_words(np.array([step]))[0, 0])
        seed = int(hash_words(np.array([mixed], np.uint64))[0, 0])
    return seed


class SeededPermutation:
    """A seeded permutation of the 32-bit integers, by three rounds of add, multiply, xorshift.

    A number's image is its priority. Priorities never tie, and sorting by them shuffles.
    """

    def __init__(self, seed: int, use: Use) -> None:
        self.keys = [np.uint32(derive_seed(seed, use, at) >> 32) for at in range(len(_MULTIPLIERS))]

    def of(self, numbers: Array) -> Array:
        """The uint32 priority of each number."""
        state = numbers.astype(np.uint32)
        for key, multiplier in zip(self.keys, _MULTIPLIERS, strict=True):
            state += key
            state *= np.uint32(multiplier)
            state ^= state >> 16
        return state

    def undo(self, priorities: Array) -> Array:
        """Turn uint32 priorities back into their numbers, in place."""
        for key, multiplier in zip(self.keys[::-1], _MULTIPLIERS[::-1], strict=True):
            priorities ^= priorities >> 16
            priorities *= np.uint32(pow(multiplier, -1, 2**32))
            priorities -= key
        return priorities

    def sort_within(self, rows: RowIds, strata: Codes) -> RowIds:
        """Sort `rows` by `strata[rows]`, and then by priority."""
        keys = self.of(rows) | strata[rows].astype(np.uint64) << 32
        keys.sort()
        return self.undo(keys.astype(np.uint32)).view(np.int32)

    def ascending(self, count: int) -> Array:
        """The sorted uint32 priorities of `range(count)`."""
        priorities = np.arange(count, dtype=np.uint32)
        for rows in row_slices(count):
            priorities[rows] = self.of(priorities[rows])
        priorities.sort()
        return priorities

    def shuffled(self, count: int) -> RowIds:
        """`range(count)` in order of priority, as int32."""
        return self.undo(self.ascending(count)).view(np.int32)


class Generator:
    """A counter-based random generator: its nth number is the priority of n."""

    def __init__(self, seed: int, use: Use) -> None:
        self._permutation = SeededPermutation(seed, use)
        self._counter = 0
        self._buffer = np.zeros(0, np.int64)

    def integers(self, limit: int | Array, count: int) -> Array:
        """`count` int64 values from 0 up to `limit`, which may differ for each."""
        if len(self._buffer) < count:
            counters = np.arange(self._counter, self._counter + max(count, 4096))
            self._buffer = self._permutation.of(counters).astype(np.int64)
            self._counter += len(counters)
        taken, self._buffer = self._buffer[:count], self._buffer[count:]
        return taken * limit >> 32

    def permutation(self, count: int) -> Array:
        return np.argsort(self.integers(2**31, count), kind="stable")

    def sample(self, items: Array, count: int) -> Array:
        """At most `count` different items, in random order."""
        if len(items) > 4 * count:
            items = items[distinct(self.integers(len(items), count))]
        return items[self.permutation(len(items))[:count]]


def sample_of(total: int, count: int, seed: int) -> RowIds:
    """About `count` ascending positions below `total`, or all if there are no more."""
    if total <= count:
        return np.arange(total)
    if total <= 20 * count:
        return np.sort(SeededPermutation(seed, Use.SAMPLE).shuffled(total)[:count])
    return distinct(Generator(seed, Use.SAMPLE).integers(total, count))
