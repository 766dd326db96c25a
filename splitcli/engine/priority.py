"""All the chance in a split.

It comes from fixed integer arithmetic, because NumPy's generators may change between releases.
"""

from enum import IntEnum

import numpy as np

from splitcli.arrays.hashing import hash_words
from splitcli.arrays.sorting import chunks, distinct
from splitcli.arrays.types import Array

_MULTIPLIERS = (0x7FEB352D, 0x846CA68B, 0x9E3779B1)


class Use(IntEnum):
    """Each use has its own stream, so that no two choices echo each other."""

    DEAL = 1
    ROUNDING = 2
    SPREAD = 3
    SEARCH = 4
    ORDER = 5
    SAMPLE = 6
    STAGE = 7


def derive(seed: int, *path: int) -> int:
    for step in path:
        seed = int(
            hash_words(np.array([seed ^ int(hash_words(np.array([step]))[0, 0])], "u8"))[0, 0]
        )
    return seed


class Priority:
    """A seeded one-to-one scramble of 32-bit numbers. No two units ever tie."""

    def __init__(self, seed: int, use: Use) -> None:
        self.keys = [np.uint32(derive(seed, use, at) >> 32) for at in range(len(_MULTIPLIERS))]

    def of(self, numbers: Array) -> Array:
        state = numbers.astype(np.uint32)
        for key, multiplier in zip(self.keys, _MULTIPLIERS, strict=True):
            state += key
            state *= np.uint32(multiplier)
            state ^= state >> 16
        return state

    def undo(self, state: Array) -> Array:
        for key, multiplier in zip(self.keys[::-1], _MULTIPLIERS[::-1], strict=True):
            state ^= state >> 16
            state *= np.uint32(pow(multiplier, -1, 2**32))
            state -= key
        return state

    def lined_up(self, numbers: Array, strata: Array) -> Array:
        """The numbers by their stratum, and then by priority."""
        keys = self.of(numbers) | strata[numbers].astype(np.uint64) << 32
        keys.sort()
        return self.undo(keys.astype(np.uint32)).view(np.int32)

    def ascending(self, count: int) -> Array:
        """The priorities of all numbers below `count`."""
        priorities = np.arange(count, dtype=np.uint32)
        for some in chunks(count):
            priorities[some] = self.of(priorities[some])
        priorities.sort()
        return priorities

    def shuffled(self, count: int) -> Array:
        return self.undo(self.ascending(count)).view(np.int32)


class Draws:
    """An endless stream of seeded numbers."""

    def __init__(self, seed: int, use: Use) -> None:
        self.priority, self.drawn = Priority(seed, use), 0
        self.stock = np.zeros(0, np.int64)

    def below(self, limit: int | Array, count: int) -> Array:
        if len(self.stock) < count:
            fresh = np.arange(self.drawn, self.drawn + max(count, 4096))
            self.stock, self.drawn = self.priority.of(fresh).astype(np.int64), int(fresh[-1]) + 1
        taken, self.stock = self.stock[:count], self.stock[count:]
        return taken * limit >> 32

    def permutation(self, count: int) -> Array:
        return np.argsort(self.below(2**31, count), kind="stable")

    def some(self, items: Array, count: int) -> Array:
        """At most `count` different items, in random order."""
        if len(items) > 4 * count:
            items = items[distinct(self.below(len(items), count))]
        return items[self.permutation(len(items))[:count]]


def sample_of(total: int, count: int, seed: int) -> Array:
    """About `count` ascending positions below `total`, or all if there are no more."""
    if total <= count:
        return np.arange(total)
    if total <= 20 * count:
        return np.sort(Priority(seed, Use.SAMPLE).shuffled(total)[:count])
    return distinct(Draws(seed, Use.SAMPLE).below(total, count))
