"""Controlled rounding by min-cost flow: how many rows of each stratum go to each part.

Every stratum's share is rounded up or down so that the parts' sizes come out exact. Rows that are
placed already may push a cell further, at a cost that rises with the distance. The flow is solved
by successive shortest paths, each in O(strata * parts^2). Tables are int64 (strata, parts).
"""

from itertools import pairwise

import numpy as np

from splitcli.arrays.types import Array, Counts
from splitcli.engine.seeded import SeededPermutation, Use

_LEVELS = 16  # how finely remainders are told apart; ties let many strata move at once
# What a row is worth, in rising order. Each outweighs those before it.
_PRESENT = 2**8  # it is its stratum's only row in the part
_IN_TRAIN = 2**16  # and the part is trained on
_OUTSIDE = 2**28  # it decides whether the cell is within a row of its share
_INFINITE = 2**50


def _bit_length(values: Array) -> Array:
    lengths: Array = np.frexp(values)[1].astype(np.int64)
    return lengths


class _MarginalValues:
    """What a row in each cell is worth. The value falls, in steps, as the cell fills."""

    def __init__(self, totals: Counts, shares: Counts, least: Counts, train_parts: int) -> None:
        self.least = least
        self.scale = 34 - _bit_length(totals)[:, None]  # a miss matters more in a small stratum
        self.floor, remainder = np.divmod(totals[:, None] * shares, shares.sum())
        self.ceiling = self.floor + (remainder > 0)
        self.rounding_up = remainder * _LEVELS // shares.sum()
        if train_parts > 1 and len(shares) > 3:  # many equal folds differ only in what is present
            self.rounding_up[:, :train_parts] = _LEVELS // 2
        self.rounding_up += _PRESENT * (self.floor == 0)
        self.rounding_up[:, :train_parts] += _IN_TRAIN * (self.floor[:, :train_parts] == 0)

    def _of_row(self, number: Counts) -> tuple[Array, Counts, Counts]:
        """The value of each cell's `number`th row, and the first and last row of that value."""
        below, above = self.floor - number + 1, number - self.ceiling
        level = _bit_length(np.maximum(np.maximum(below, above), 1))
        near, far = 1 << (level - 1), (1 << level) - 1
        outside = _OUTSIDE * (level + self.scale)
        cases = [below > 0, above > 0]
        value = np.select(cases, [outside, -outside], self.rounding_up)
        value[(number == 1) & (below > 0)] += 64 * _OUTSIDE  # a cell gives up its only row last
        first = np.select(cases, [np.maximum(self.floor + 1 - far, 2), self.ceiling + near], number)
        last = np.select(cases, [self.floor + 1 - near, self.ceiling + far], number)
        return value, np.minimum(first, number), np.where(number == 1, 1, last)

    def of_adding(self, table: Counts) -> tuple[Array, Counts]:
        """For each cell: the gain from one more row, and how many rows gain as much."""
        value, _, last = self._of_row(table + 1)
        return value, last - table

    def of_removing(self, table: Counts) -> tuple[Array, Counts]:
        """For each cell: the loss from one row fewer, and how many rows lose as much."""
        value, first, _ = self._of_row(table)
        loss = np.where(table > self.least, value, _INFINITE)
        return loss, table - np.maximum(first - 1, self.least)


def _round_each_stratum(values: _MarginalValues, totals: Counts) -> Counts:
    """The best table with the strata's totals, whatever the parts' sizes come to."""
    table: Counts = np.maximum(values.floor, values.least)
    spare = totals - table.sum(axis=1)
    parts = table.shape[1]
    # Ties go round the parts in turn, so that the sizes start out nearly right.
    turn = (np.arange(parts) - (np.cumsum(spare) - spare)[:, None]) % parts
    preference = np.where(table < values.ceiling, values.rounding_up * parts - turn, -_INFINITE)
    table += np.argsort(np.argsort(-preference, kind="stable"), kind="stable") < spare[:, None]
    while (excess := table.sum(axis=1) - totals).max() > 0:
        over = np.flatnonzero(excess > 0)
        loss, room = values.of_removing(table)
        cheapest = loss[over].argmin(axis=1)
        table[over, cheapest] -= np.minimum(room[over, cheapest], excess[over])
    return table


def _cheapest_path(loss: Array, gain: Array, excess: Counts) -> list[int]:
    """The parts on the way from one with too many rows to one with too few, by Bellman-Ford."""
    distance = np.where(excess > 0, 0, _INFINITE)
    previous = np.full(len(excess), -1)
    while True:
        leaving = distance + loss
        arriving = leaving.min(axis=1)[:, None] - gain
        is_shorter = arriving.min(axis=0) < np.minimum(distance, _INFINITE // 2)
        if not is_shorter.any():
            break
        previous[is_shorter] = leaving.argmin(axis=1)[arriving.argmin(axis=0)][is_shorter]
        distance[is_shorter] = arriving.min(axis=0)[is_shorter]
    path = [int(np.where(excess < 0, distance, 2 * _INFINITE).argmin())]
    while previous[path[-1]] >= 0:
        path.append(int(previous[path[-1]]))
    return path[::-1]


def round_table(
    totals: Counts, sizes: Counts, least: Counts, shares: Counts, seed: int, train_parts: int
) -> Counts:
    """The table with row sums `totals`, column sums `sizes` and no cell under that of `least`.

    Each stratum is divided as nearly as can be in proportion to `shares`, of shape (parts,). A
    rare stratum goes first to the first `train_parts` parts. The seed breaks ties.
    """
    order = SeededPermutation(seed, Use.ROUNDING).shuffled(len(totals))
    values = _MarginalValues(totals[order], shares, least[order], train_parts)
    table = _round_each_stratum(values, totals[order])
    while (excess := table.sum(axis=0) - sizes).any():
        loss, can_leave = values.of_removing(table)
        gain, can_arrive = values.of_adding(table)
        path = _cheapest_path(loss, gain, excess)
        edges = []
        for source, target in pairwise(path):
            cost = loss[:, source] - gain[:, target]
            strata = np.flatnonzero(cost == cost.min())
            capacity = np.minimum(can_leave[strata, source], can_arrive[strata, target])
            edges.append((source, target, strata, capacity))
        flow = min(excess[path[0]], -excess[path[-1]], *(capacity.sum() for *_, capacity in edges))
        for source, target, strata, capacity in edges:
            moved = np.clip(flow - (np.cumsum(capacity) - capacity), 0, capacity)
            table[strata, source] -= moved
            table[strata, target] += moved
    result = np.empty_like(table)
    result[order] = table
    return result
