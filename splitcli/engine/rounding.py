"""How many rows of each class go to each part.

Every class's share is rounded up or down so that the parts' sizes come out exact, which is a
minimum-cost flow. Rows that are placed already may push a cell further; the cost then rises with
the distance, relative to the class.
"""

from itertools import pairwise

import numpy as np

from splitcli.arrays.types import Array
from splitcli.engine.priority import Priority, Use

_STEPS = 16  # how finely remainders are told apart; ties let many classes move at once
_PRESENT, _IN_TRAIN, _OUTSIDE, _NEVER = 2**8, 2**16, 2**28, 2**50


def _bit_length(values: Array) -> Array:
    lengths: Array = np.frexp(values)[1].astype(np.int64)
    return lengths


class _Worth:
    """What one more row in a cell is worth, and how many more are worth the same."""

    def __init__(self, totals: Array, shares: Array, least: Array, trains: int) -> None:
        self.least, self.scale = least, 34 - _bit_length(totals)[:, None]
        self.floor, remainder = np.divmod(totals[:, None] * shares, shares.sum())
        self.ceiling = self.floor + (remainder > 0)
        # Many equal folds have nothing to choose between but presence.
        is_chosen = (len(shares) <= 3) | (np.arange(len(shares)) >= trains)
        self.rounding_up = np.where(is_chosen, remainder * _STEPS // shares.sum(), _STEPS // 2)
        self.rounding_up += _PRESENT * (self.floor == 0)
        self.rounding_up[:, :trains] += _IN_TRAIN * (self.floor[:, :trains] == 0)

    def of_row(self, number: Array) -> tuple[Array, Array, Array]:
        """The worth of each cell's `number`th row, and the first and last that share it."""
        below, above = self.floor - number + 1, number - self.ceiling
        level = _bit_length(np.maximum(np.maximum(below, above), 1))
        near, far = 1 << (level - 1), (1 << level) - 1
        outside = _OUTSIDE * (level + self.scale)
        cases = [below > 0, above > 0]
        worth = np.select(cases, [outside, -outside], self.rounding_up)
        # A class's first row stands alone, and is the last to be given up.
        worth += (number == 1) * (below > 0) * 64 * _OUTSIDE
        first = np.select(cases, [np.maximum(self.floor + 1 - far, 2), self.ceiling + near], number)
        last = np.select(cases, [self.floor + 1 - near, self.ceiling + far], number)
        return worth, np.minimum(first, number), np.where(number == 1, 1, last)

    def to_add(self, table: Array) -> tuple[Array, Array]:
        worth, _, last = self.of_row(table + 1)
        return worth, last - table

    def to_remove(self, table: Array) -> tuple[Array, Array]:
        worth, first, _ = self.of_row(table)
        return np.where(table > self.least, worth, _NEVER), table - np.maximum(
            first - 1, self.least
        )


def _best_for_each_class(worth: _Worth, totals: Array) -> Array:
    table = np.maximum(worth.floor, worth.least)
    spare, parts = totals - table.sum(axis=1), table.shape[1]
    # Ties go round the parts in turn, so that the sizes start out nearly right.
    turn = (np.arange(parts) - (np.cumsum(spare) - spare)[:, None]) % parts
    preference = np.where(table < worth.ceiling, worth.rounding_up * parts - turn, -_NEVER)
    table += np.argsort(np.argsort(-preference, kind="stable"), kind="stable") < spare[:, None]
    while len(over := np.flatnonzero((excess := table.sum(axis=1) - totals) > 0)):
        loss, room = worth.to_remove(table)
        cheapest = loss[over].argmin(axis=1)
        table[over, cheapest] -= np.minimum(room[over, cheapest], excess[over])
    return table


def _cheapest_path(loss: Array, gain: Array, excess: Array) -> list[int]:
    """Parts from one with too many rows to one with too few, by Bellman-Ford."""
    distance = np.where(excess > 0, 0, _NEVER)
    previous = np.full(len(excess), -1)
    while True:
        leaving = distance + loss
        arriving = leaving.min(axis=1)[:, None] - gain
        if not (better := arriving.min(axis=0) < np.minimum(distance, _NEVER // 2)).any():
            break
        previous[better] = leaving.argmin(axis=1)[arriving.argmin(axis=0)][better]
        distance[better] = arriving.min(axis=0)[better]
    path = [int(np.where(excess < 0, distance, 2 * _NEVER).argmin())]
    while previous[path[-1]] >= 0:
        path.append(int(previous[path[-1]]))
    return path[::-1]


def round_table(
    totals: Array,
    sizes: Array,
    least: Array,
    seed: int,
    trains: int,
    shares: Array | None = None,
) -> Array:
    """A table of classes by parts, with the given sums and no cell under `least`.

    The first `trains` parts are trained on: train itself, or every fold.
    """
    order = Priority(seed, Use.ROUNDING).shuffled(len(totals))
    worth = _Worth(totals[order], sizes if shares is None else shares, least[order], trains)
    table = _best_for_each_class(worth, totals[order])
    while (excess := table.sum(axis=0) - sizes).any():
        (loss, can_leave), (gain, can_arrive) = worth.to_remove(table), worth.to_add(table)
        path = _cheapest_path(loss, gain, excess)
        steps = []
        for source, target in pairwise(path):
            cost = loss[:, source] - gain[:, target]
            movers = np.flatnonzero(cost == cost.min())
            room = np.minimum(can_leave[movers, source], can_arrive[movers, target])
            steps.append((source, target, movers, room))
        rows = min(excess[path[0]], -excess[path[-1]], *(room.sum() for *_, room in steps))
        for source, target, movers, room in steps:
            moved = np.clip(rows - (np.cumsum(room) - room), 0, room)
            table[movers, source] -= moved
            table[movers, target] += moved
    result = np.empty_like(table)
    result[order] = table
    return result
