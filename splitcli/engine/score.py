"""How far an assignment is from what was asked. All in integers, so no machine differs."""

from dataclasses import dataclass, replace

import numpy as np

from splitcli.arrays.bridge import ranges, running_total
from splitcli.arrays.sorting import run_starts, stable_order
from splitcli.arrays.types import Array

GRAIN = 20  # targets are kept in twentieths of a row
WHOLE = GRAIN << 24  # the cost of missing a feature's share by all of its rows
_PER_ROW_OVER = 1 << 31  # a row beyond the tolerance outweighs any balance
_PER_ROW_SHORT = 1 << 45  # and a row short of a minimum outweighs any size


class Vectors:
    """Each unit's rows by feature, sparsely. The features are the strata, then all rows."""

    def __init__(self, unit_of_entry: Array, stratum_of_entry: Array, weights: Array, strata: int):
        self.weights, self.width = weights, strata + 1
        keys = unit_of_entry.astype(np.int64) * self.width + stratum_of_entry
        keys = np.r_[keys, np.arange(1, len(weights) + 1) * self.width - 1]
        keys.sort()
        starts = np.flatnonzero(run_starts(keys))
        self.units, self.features = np.divmod(keys[starts], self.width)
        self.counts = np.diff(starts, append=len(keys))
        self.counts[self.features == strata] = weights
        self.offsets = running_total(np.bincount(self.units, minlength=len(weights)))

    def entries(self, units: Array) -> tuple[Array, Array, Array]:
        """For the units' entries: the unit's position among them, the feature and the count."""
        lengths = self.offsets[units + 1] - self.offsets[units]
        at = ranges(self.offsets[units], lengths)
        return np.repeat(np.arange(len(units)), lengths), self.features[at], self.counts[at]

    def holders(self) -> tuple[Array, Array]:
        """The units that have each feature, and where each feature's begin."""
        starts = running_total(np.bincount(self.features, minlength=self.width))
        return self.units[stable_order(self.features)], starts


@dataclass
class Goal:
    targets: Array  # by part and feature, in grains
    totals: Array  # by feature
    minimum: Array | None  # by part and feature, in rows
    tolerance: int  # rows that a part's size may give up for balance

    def __post_init__(self) -> None:
        self.weights = np.maximum((1 << 24) // np.maximum(self.totals, 1), 1)
        self.size = len(self.totals) - 1

    def balance(self, counts: Array, parts: Array | int, features: Array) -> Array:
        """The distance from the share. A slight curve makes an even miss beat a lopsided one."""
        cost: Array = np.abs(counts * GRAIN - self.targets[parts, features])
        cost *= self.weights[features]
        cost += (cost >> 8) ** 2 >> 16
        if self.minimum is not None:
            cost += np.clip(self.minimum[parts, features] - counts, 0, 1 << 8) * _PER_ROW_SHORT
        return cost

    def sizing(self, rows: Array, parts: Array | int) -> Array:
        over = np.abs(rows - self.targets[parts, self.size] // GRAIN) - self.tolerance
        cost: Array = np.maximum(over, 0) * _PER_ROW_OVER + (rows == 0) * (_PER_ROW_SHORT << 14)
        return cost

    def cost(self, counts: Array, parts: Array | int, features: Array) -> Array:
        sizing = self.sizing(counts, parts) * (features == self.size)
        return np.asarray(self.balance(counts, parts, features) + sizing)

    def cells(self, counts: Array) -> Array:
        parts = np.arange(len(counts))[:, None]
        return self.cost(counts, parts, np.arange(counts.shape[1]))

    def nearest_cells(self) -> Array:
        """The costs if rows were free to move: no assignment's sum is lower."""
        counts, remainders = np.divmod(self.targets, GRAIN)
        rank = np.argsort(np.argsort(-remainders, axis=0, kind="stable"), axis=0, kind="stable")
        nearest = counts + (rank < self.totals - counts.sum(axis=0))
        return replace(self, minimum=None).cells(nearest)


class State:
    """An assignment of units, with its counts kept up to date."""

    swaps_only = False

    def __init__(self, vectors: Vectors, goal: Goal, parts: Array, counts: Array) -> None:
        self.vectors, self.goal, self.parts, self.counts = vectors, goal, parts, counts

    def move(self, units: Array, parts: Array) -> None:
        owner, features, counts = self.vectors.entries(units)
        np.subtract.at(self.counts, (self.parts[units][owner], features), counts)
        np.add.at(self.counts, (parts[owner], features), counts)
        self.parts[units] = parts

    def restore(self, parts: Array) -> None:
        changed = np.flatnonzero(parts != self.parts)
        self.move(changed, parts[changed])

    def cost(self) -> int:
        return sum(self.goal.cells(self.counts).sum(axis=1).tolist())
