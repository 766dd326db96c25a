"""Local search over whole units: batch exchange to get near, and tabu search to finish.

A unit is rows that stay together, seen as a vector of counts by feature. The features are the
strata and, last, all rows. Both searches are bounded by a count of work, never by the clock.
"""

from dataclasses import dataclass, replace
from math import isqrt

import numpy as np

from splitcli.arrays.interop import ranges, running_total
from splitcli.arrays.sorting import distinct, run_starts, stable_order
from splitcli.arrays.types import Array, Codes, Counts
from splitcli.engine.seeded import Generator

TARGET_SCALE = 20  # targets are in twentieths of a row
FULL_MISS = TARGET_SCALE << 24  # the cost of missing a feature's target by all of its rows
_PER_ROW_OVER = 1 << 31  # a row beyond the tolerance outweighs any imbalance
_PER_ROW_SHORT = 1 << 45  # and a row short of a minimum outweighs any size
_EMPTY_PART = 1 << 59
_BATCH_ENTRIES = 40_000  # sampled from each part for one exchange
_BATCH_WORK = 12_000_000  # entries that batch exchange may look at
_STEP_CELLS = 60_000  # evaluated in one step of tabu search
_STEP_OVERHEAD = 30_000  # a step's fixed cost, in cells
_FORBIDDEN = np.iinfo(np.int64).max


class UnitCounts:
    """A sparse (CSR) matrix of rows by unit and feature, from each entry's unit and stratum."""

    def __init__(self, units: Array, ids: Codes, weights: Counts, strata: int) -> None:
        self.weights = weights  # (units,): the rows in each
        self.width = strata + 1
        keys = units.astype(np.int64) * self.width + ids
        keys = np.r_[keys, np.arange(1, len(weights) + 1) * self.width - 1]
        keys.sort()
        starts = np.flatnonzero(run_starts(keys))
        self.units, self.features = np.divmod(keys[starts], self.width)
        self.counts = np.diff(starts, append=len(keys))
        self.counts[self.features == strata] = weights
        self.offsets = running_total(np.bincount(self.units, minlength=len(weights)))

    def entries(self, units: Array) -> tuple[Array, Codes, Counts]:
        """For each nonzero of these units: its unit's position in `units`, feature and count."""
        lengths = self.offsets[units + 1] - self.offsets[units]
        at = ranges(self.offsets[units], lengths)
        return np.repeat(np.arange(len(units)), lengths), self.features[at], self.counts[at]


@dataclass
class Objective:
    """The int64 cost of counts. Its methods broadcast over counts, parts and features."""

    targets: Array  # (parts, features), times TARGET_SCALE
    totals: Counts  # (features,)
    minimum: Counts | None  # (features,): the rows that every part needs
    tolerance: int  # rows by which a part may miss its size, for better balance

    def __post_init__(self) -> None:
        self.weights = np.maximum((1 << 24) // np.maximum(self.totals, 1), 1)
        self.size_feature = len(self.totals) - 1

    def imbalance(self, counts: Counts, parts: Codes | int, features: Codes) -> Array:
        """The relative distance from the target, slightly convex so that even misses win."""
        cost: Array = np.abs(counts * TARGET_SCALE - self.targets[parts, features])
        cost *= self.weights[features]
        cost += (cost >> 8) ** 2 >> 16
        if self.minimum is not None:
            cost += np.clip(self.minimum[features] - counts, 0, 1 << 8) * _PER_ROW_SHORT
        return cost

    def size_penalty(self, rows: Counts, parts: Codes | int) -> Array:
        miss = np.abs(rows - self.targets[parts, self.size_feature] // TARGET_SCALE)
        over = np.maximum(miss - self.tolerance, 0)
        return np.asarray(over * _PER_ROW_OVER + np.where(rows == 0, _EMPTY_PART, 0))

    def cost(self, counts: Counts, parts: Codes | int, features: Codes) -> Array:
        penalty = np.where(features == self.size_feature, self.size_penalty(counts, parts), 0)
        return np.asarray(self.imbalance(counts, parts, features) + penalty)

    def cell_costs(self, counts: Counts) -> Array:
        """The cost of each cell of a whole table (parts, features)."""
        return self.cost(counts, np.arange(len(counts))[:, None], np.arange(counts.shape[1]))

    def lower_bound(self) -> Array:
        """The cell costs if rows were free to move singly. No assignment has a lower sum."""
        counts, remainders = np.divmod(self.targets, TARGET_SCALE)
        rank = np.argsort(np.argsort(-remainders, axis=0, kind="stable"), axis=0, kind="stable")
        nearest = counts + (rank < self.totals - counts.sum(axis=0))
        return replace(self, minimum=None).cell_costs(nearest)


@dataclass
class Assignment:
    """A part for each unit, with the counts kept up to date as units move."""

    matrix: UnitCounts
    objective: Objective
    parts: Codes  # (units,)
    counts: Counts  # (parts, features), of all rows, and not only those in `matrix`

    def move(self, units: Array, parts: Codes) -> None:
        owner, features, counts = self.matrix.entries(units)
        np.subtract.at(self.counts, (self.parts[units][owner], features), counts)
        np.add.at(self.counts, (parts[owner], features), counts)
        self.parts[units] = parts

    def restore(self, parts: Codes) -> None:
        changed = np.flatnonzero(parts != self.parts)
        self.move(changed, parts[changed])

    def cost(self) -> int:
        return sum(self.objective.cell_costs(self.counts).sum(axis=1).tolist())  # may pass int64


@dataclass
class _Search:
    """What both searches work with. They change `state` in place."""

    state: Assignment
    movable: Array  # the units that may move
    swaps_only: bool  # whether each part must keep its number of units
    good_enough: int  # the cost to stop at
    rng: Generator


class BatchExchange(_Search):
    """Hill climbing that moves or swaps many sampled units at once, between two parts at a time."""

    def run(self) -> None:
        state, movable = self.state, self.movable
        count = len(state.counts)
        entries_per_unit = len(state.matrix.features) / len(state.parts)
        sample = max(16, int(_BATCH_ENTRIES / entries_per_unit))
        budget = _BATCH_WORK + 4 * len(state.matrix.features)
        cost = state.cost()
        work, stalls = 0.0, 0
        while cost > self.good_enough and stalls < 3 and work < budget:
            ring = self.rng.permutation(count).tolist()
            for at in range(count if count > 2 else 1):
                pair = ring[at], ring[(at + 1) % count]
                parts = state.parts[movable]
                sides = [self.rng.sample(movable[parts == part], sample) for part in pair]
                if all(map(len, sides)):
                    if not self.swaps_only:
                        self._move(pair, sides)
                    self._swap(pair, sides)
                work += entries_per_unit * sum(map(len, sides)) + len(movable) / 20 + 5000
            before, cost = cost, state.cost()
            stalls = stalls + 1 if 1000 * (before - cost) < before - self.good_enough else 0

    def _move(self, pair: tuple[int, int], sides: list[Array]) -> None:
        """Try the units that would each lower the cost by moving to the other part."""
        left = sides[0][self._changes_alone(sides[0], pair[0], pair[1], with_size=True) < 0]
        right = sides[1][self._changes_alone(sides[1], pair[1], pair[0], with_size=True) < 0]
        # In random order: the best first would always mean the largest first.
        units = np.r_[left, right][self.rng.permutation(len(left) + len(right))]
        self._take_best_steps(pair, units, np.arange(len(units)))

    def _swap(self, pair: tuple[int, int], sides: list[Array]) -> None:
        """Pair off the units of each side that gain the most balance per row, and try the swaps."""
        weights = self.state.matrix.weights
        ranked = []
        for side, (source, target) in zip(sides, (pair, pair[::-1]), strict=True):
            side = side[self.state.parts[side] == source]
            if not len(side):
                return
            changes = self._changes_alone(side, source, target, with_size=False)
            order = stable_order(changes // weights[side])
            ranked.append((side[order], changes[order]))
        (left, left_changes), (right, right_changes) = ranked
        count = min(len(left), len(right))
        count = int((left_changes[:count] + right_changes[:count] < 0).sum())
        # Partners of like size leave the parts' sizes as they are.
        left, right = (side[:count][stable_order(weights[side[:count]])] for side in (left, right))
        steps = self.rng.permutation(count) if weights.max() > 1 else np.arange(count)
        self._take_best_steps(pair, np.r_[left, right], np.r_[steps, steps])

    def _changes_alone(self, units: Array, source: int, target: int, with_size: bool) -> Array:
        """The change in cost, of shape (units,), if each unit moved by itself."""
        objective = self.state.objective
        owner, features, counts = self.state.matrix.entries(units)
        cost = objective.cost if with_size else objective.imbalance
        changes = np.zeros(len(owner), np.int64)
        for part, sign in ((source, -1), (target, 1)):
            now = self.state.counts[part, features]
            changes += cost(now + sign * counts, part, features) - cost(now, part, features)
        if not with_size:
            changes[features == objective.size_feature] = 0
        return np.add.reduceat(changes, np.flatnonzero(run_starts(owner)))

    def _changes_in_turn(self, pair: tuple[int, int], units: Array, steps: Array) -> Array:
        """The change in cost of each step, if all those before it are taken too."""
        state = self.state
        owner, features, counts = state.matrix.entries(units)
        flow = np.where(state.parts[units] == pair[0], 1, -1)[owner] * counts
        order = stable_order(features * (steps.max() + 1) + steps[owner])
        features, flow, owner = features[order], flow[order], owner[order]
        starts = run_starts(features)
        moved = np.cumsum(flow)
        moved -= (moved - flow)[starts][np.cumsum(starts) - 1]  # a running total for each feature
        changes = np.zeros(steps.max() + 1, np.int64)
        for part, sign in zip(pair, (-1, 1), strict=True):
            now = state.counts[part, features]
            before = state.objective.cost(now + sign * (moved - flow), part, features)
            after = state.objective.cost(now + sign * moved, part, features)
            np.add.at(changes, steps[owner], after - before)
        return changes

    def _take_best_steps(self, pair: tuple[int, int], units: Array, steps: Array) -> None:
        """Twice drop the steps that do no good in their turn, then take the best prefix.

        `steps`, of shape (units,), numbers the step in which each unit changes sides.
        """
        for is_last in (False, False, True):
            if not len(units):
                return
            changes = self._changes_in_turn(pair, units, steps)
            if is_last:
                running = np.cumsum(changes)
                kept = (steps <= running.argmin()) & (running.min() < 0)
            else:
                kept = changes[steps] < 0
            units, steps = units[kept], steps[kept]
        self.state.move(units, sum(pair) - self.state.parts[units])


class _Candidates:
    """The units to try in a step: all if they are few, else a sample that favours useful ones."""

    def __init__(self, state: Assignment, movable: Array, rng: Generator) -> None:
        self.state, self.movable, self.rng = state, movable, rng
        matrix = state.matrix
        self.is_movable = np.zeros(len(state.parts), bool)
        self.is_movable[movable] = True
        entries_per_unit = -(-len(matrix.features) // len(state.parts))
        self.size = 8
        while (self.size + 4) ** 2 * min(matrix.width, self.size * entries_per_unit) <= _STEP_CELLS:
            self.size += 2
        self.is_complete = len(movable) <= self.size
        # The matrix by column: the units that hold each feature, and where each feature's begin.
        self.holders = matrix.units[stable_order(matrix.features)]
        self.starts = running_total(np.bincount(matrix.features, minlength=matrix.width))
        self.lower_bound = state.objective.lower_bound().sum(axis=0)
        self.off_target = np.zeros(0, np.intp)
        self.draws = 0

    def draw(self) -> Array:
        """Half at random, and half from the holders of a few features that are off target."""
        if self.is_complete:
            return self.movable
        state, rng = self.state, self.rng
        if self.draws % (1 + state.counts.size // 4000) == 0:
            excess = state.objective.cell_costs(state.counts).sum(axis=0) - self.lower_bound
            self.off_target = np.flatnonzero((excess > 0) & (np.diff(self.starts) > 0))
        self.draws += 1
        units = self.movable[rng.integers(len(self.movable), self.size // 2)]
        if len(self.off_target):
            chosen = rng.integers(len(self.off_target), max(2, isqrt(self.size) // 2))
            features = np.resize(self.off_target[chosen], self.size // 2)
            offsets = rng.integers(self.starts[features + 1] - self.starts[features], len(features))
            units = np.r_[units, self.holders[self.starts[features] + offsets]]
        return distinct(units[self.is_movable[units]])


class TabuSearch(_Search):
    """Takes the best single swap or move that is not tabu. When it stalls, perturbs the best."""

    def run(self, budget: int) -> None:
        """Search until `budget` cells are evaluated at most, and keep the best that is found."""
        state = self.state
        candidates = _Candidates(state, self.movable, self.rng)
        best, best_parts = state.cost(), state.parts.copy()
        failures = 0
        while best > self.good_enough and budget > 0 and failures < min(len(self.movable), 30):
            budget = self._descend(candidates, budget)
            cost = state.cost()
            failures = 0 if cost < best else failures + 1
            if cost <= best:
                best, best_parts = cost, state.parts.copy()
            state.restore(best_parts)
            # Rotate some large units, which no chain of good swaps would ever move.
            drawn = self.rng.integers(len(self.movable), 4 + len(self.movable) // 4)
            units = distinct(self.movable[drawn])
            largest = units[np.argsort(-state.matrix.weights[units], kind="stable")[:3]]
            state.move(largest, np.roll(state.parts[largest], 1))
        state.restore(best_parts)

    def _descend(self, candidates: _Candidates, budget: int) -> int:
        """Leave the state at the best found before the search stalls. Returns the budget left."""
        state, rng = self.state, self.rng
        count = len(self.movable)
        patience = 4 * count
        if not candidates.is_complete:  # one sample without a good swap proves little
            patience = 20 + 3 * (count // candidates.size + 1) ** 2
        tenure = 2 + min(count // 6, 8)
        tabu_until = np.zeros(len(state.parts), np.int64)
        best = cost = state.cost()
        best_parts = state.parts.copy()
        step = best_step = 0
        while best > self.good_enough and budget > 0 and step - best_step < patience:
            step += 1
            units = candidates.draw()
            # A move is a swap with an empty unit in another part.
            empties = np.arange(0 if self.swaps_only else len(state.counts))
            if len(empties) > 10:
                empties = distinct(rng.integers(len(empties), 10))
            parts = np.r_[state.parts[units], empties]
            changes, cells = self._swap_changes(units, parts)
            budget -= cells + _STEP_OVERHEAD
            is_tabu = np.r_[tabu_until[units] > step, np.zeros(len(empties), bool)]
            # A tabu swap is allowed if it beats the best so far.
            changes[(is_tabu[:, None] | is_tabu) & (changes >= min(best - cost, 0))] = _FORBIDDEN
            change = int(changes.min())
            if change == _FORBIDDEN or (change > 0 and not candidates.is_complete):
                continue
            ties = np.flatnonzero(changes.ravel() == change)
            pair = np.array(divmod(ties[rng.integers(len(ties), 1)[0]], len(parts)))
            is_unit = pair < len(units)
            moved = units[pair[is_unit]]
            state.move(moved, parts[pair[::-1]][is_unit])
            tabu_until[moved] = step + tenure + rng.integers(tenure, len(moved))
            cost += change
            if cost < best:
                best, best_parts, best_step = cost, state.parts.copy(), step
        state.restore(best_parts)
        return budget

    def _swap_changes(self, units: Array, parts: Codes) -> tuple[Array, int]:
        """The change in cost (parts, parts) from swapping each pair, and the cells evaluated.

        `parts` holds the part of each of `units`, and then of each empty unit.
        """
        objective = self.state.objective
        owner, features, counts = self.state.matrix.entries(units)
        used = distinct(features)
        vectors = np.zeros((len(used), len(parts)), np.int64)
        vectors[np.searchsorted(used, features), owner] = counts
        now = self.state.counts[parts, used[:, None]]
        after = (now - vectors)[:, :, None] + vectors[:, None, :]
        cost = objective.imbalance(after, parts[:, None], used[:, None, None]).sum(axis=0)
        cost += objective.size_penalty(after[-1], parts[:, None])
        one_way = cost - cost.diagonal()[:, None]
        changes = one_way + one_way.T
        # Swapping equal units, or units of one part, would change nothing.
        hashes = (vectors * (2 * used[:, None] + 1) ** 3).sum(axis=0)
        changes[(hashes[:, None] == hashes) | (parts[:, None] == parts)] = _FORBIDDEN
        return changes, after.size
