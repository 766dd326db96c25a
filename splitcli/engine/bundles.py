"""Placing the units that are more than one row of one class: groups, repeats, multi-label rows."""

from dataclasses import replace

import numpy as np

from splitcli.arrays.bridge import Array
from splitcli.arrays.sorting import place_in_run, stable_order, tally
from splitcli.engine.broad_search import search_broadly
from splitcli.engine.deal import interleaved, reachable
from splitcli.engine.fine_search import search_finely
from splitcli.engine.priority import Draws, Priority, Use
from splitcli.engine.problem import UNPLACED, Problem
from splitcli.engine.score import GRAIN, WHOLE, Goal, State, Vectors
from splitcli.engine.strata import Strata

_POOL = 200_000  # units that a search may move; more add time and no choice
_FINE_WORK = 240_000_000


class Bundles:
    """Fills in and improves `parts`, which holds a part for each unit."""

    def __init__(self, problem: Problem, strata: Strata, units: Array, parts: Array) -> None:
        """`strata` and `units` may cover only some rows, if the others are single."""
        weights = tally(units, len(parts)).astype(np.int32)
        self.strata, self.units, self.weights, self.parts = strata, units, weights, parts
        self.problem = self._placing_giants(problem)
        self.is_movable = parts == UNPLACED
        is_multilabel = problem.strata.rows is not None
        self.bundles = np.flatnonzero(self.is_movable & ((weights > 1) | is_multilabel))
        self.draws = Draws(problem.seed, Use.SEARCH)

    def _placing_giants(self, problem: Problem) -> Problem:
        """A unit that no part can hold takes the largest, and the other parts share the rest."""
        sizes, least = problem.sizes, np.zeros(len(problem.sizes), np.int64)
        if problem.pinned is not None:
            held = self.parts != UNPLACED
            np.add.at(least, self.parts[held], self.weights[held])
            return replace(problem, sizes=reachable(sizes, least))
        turn = Priority(problem.seed, Use.SPREAD).shuffled(len(sizes))
        turn = turn[np.argsort(-sizes[turn], kind="stable")]
        large = np.flatnonzero(self.weights.astype(np.int64) * 2 * len(sizes) > sizes.min())
        largest_first = large[np.argsort(-self.weights[large], kind="stable")]
        for part, unit in zip(turn[:-1], largest_first, strict=False):
            if self.weights[unit] <= sizes[part]:
                break
            self.parts[unit], least[part] = part, self.weights[unit]
            sizes = reachable(problem.sizes, np.maximum(least, 1))
        return replace(problem, sizes=sizes)

    def _vectors(self, chosen: Array) -> Vectors:
        strata = self.strata
        position = np.full(len(self.weights), -1, np.int32)
        position[chosen] = np.arange(len(chosen))
        owner = position[strata.per_entry(self.units)]
        kept = owner >= 0
        return Vectors(
            owner[kept], strata.ids[kept], self.weights[chosen].astype(np.int64), strata.count
        )

    def deal(self) -> None:
        """Line them up by what they mostly hold and by size, and give the parts turns."""
        if not len(self.bundles):
            return
        problem, strata = self.problem, self.strata
        self.vectors = vectors = self._vectors(self.bundles)
        share = (vectors.counts << 30) // np.r_[problem.totals, 2**62][vectors.features]
        lead = np.maximum.reduceat(share << 32 | vectors.features, vectors.offsets[:-1]) % 2**32
        order = Priority(problem.seed, Use.DEAL).shuffled(len(self.bundles))
        if strata.along is not None and not problem.has_groups:
            along = np.empty(len(self.weights), strata.along.dtype)
            along[self.units] = strata.along
            order = order[stable_order(along[self.bundles[order]])]
        self.line = order = order[stable_order((lead << 32 | vectors.weights)[order])]
        self.place_in_line = place_in_run(lead[order])
        held = self.parts != UNPLACED
        taken = np.bincount(self.parts[held], self.weights[held], len(problem.sizes))
        room = np.maximum(problem.sizes - taken.astype(np.int64), 0) + (taken == 0)
        # A random offset rounds the turns, so that even a lone bundle has each part's chance.
        edges = (np.cumsum(room) * len(order) + self.draws.below(int(room.sum()), 1)) // room.sum()
        turns = interleaved(np.diff(edges, prepend=0)[None, :], problem.seed)
        self.parts[self.bundles[order]] = np.roll(turns, self.draws.below(len(order), 1)[0])

    def _goal(self) -> Goal:
        problem, sizes = self.problem, self.problem.sizes
        rows, totals = int(sizes.sum()), problem.totals
        if problem.strata.rows is None and (problem.is_hold_out or not problem.has_groups):
            table = problem.quotas()
            targets, sizes = GRAIN * table, table.sum(axis=0)
        else:
            # Folds aim at equal shares. A row more or less in one is an accident of rounding.
            shares = np.ones_like(sizes) if np.ptp(sizes) <= 1 else sizes
            whole, part = np.divmod(totals[:, None] * shares, shares.sum())
            targets = GRAIN * whole + (2 * GRAIN * part + shares.sum()) // (2 * shares.sum())
            if problem.is_hold_out:
                lift = np.maximum(GRAIN - targets, 0) * (totals[:, None] >= len(sizes))
                targets += lift
                targets[np.arange(len(totals)), targets.argmax(axis=1)] -= lift.sum(axis=1)
        least = np.r_[np.minimum(problem.at_least, totals // len(sizes)), 0]
        minimum = np.tile(least, (len(sizes), 1)) if problem.at_least else None
        trades = problem.has_groups and problem.strata.count > 1
        return Goal(
            np.c_[targets.T, GRAIN * sizes], np.r_[totals, rows], minimum, trades * rows // 100
        )

    def _pool(self) -> Array:
        """The movable units, or a sample of them that keeps the rare and the large."""
        movable = np.flatnonzero(self.is_movable)
        if len(movable) <= _POOL:
            return movable
        chosen = [
            self.draws.some(movable, _POOL),
            np.flatnonzero(self.weights > self.weights.sum() // 1000),
        ]
        each = max(50, _POOL // self.problem.strata.count)
        chosen.append(self.bundles[self.line[self.place_in_line < each]])
        return np.intersect1d(np.concatenate(chosen), movable)

    def improve(self, table: Array, sizes: Array) -> bool:
        """Search from the assignment whose counts are `table`. False if it was right already."""
        if not len(self.bundles):
            return False
        goal, counts = self._goal(), np.c_[table.T, sizes]
        enough = int(goal.nearest_cells().sum())
        if goal.cells(counts).sum(dtype=object) <= enough or self._is_exact(table, goal):
            return False
        pool = self._pool()
        vectors = self.vectors if np.array_equal(pool, self.bundles) else self._vectors(pool)
        state = State(vectors, goal, self.parts[pool].astype(np.intp), counts)
        stages, work = [np.arange(len(pool))], _FINE_WORK
        if self.problem.is_hold_out:
            # The best test set would be the same for every seed, and would shun large groups.
            # So stop within a fraction of one group, and move the large ones only if need be.
            enough += bool(goal.tolerance) * counts.size * WHOLE // (12 * len(self.weights))
            small = np.flatnonzero(vectors.weights <= 3 * vectors.weights.mean())
            stages, work = ([small] if len(small) < len(pool) else []) + stages, work // 4
        for movable in stages:
            if len(movable) > 50:
                search_broadly(state, movable, enough, self.draws)
            search_finely(state, movable, enough, work, self.draws)
            if goal.tolerance and state.cost() <= enough + counts.size * WHOLE // 100:
                break
        self.parts[pool] = state.parts
        return True

    def _is_exact(self, table: Array, goal: Goal) -> bool:
        """Whether it is another rounding of the shares, and as good as the one aimed at."""
        problem, aim = self.problem, goal.targets[:, :-1].T // GRAIN
        if problem.strata.rows is not None or (table.sum(axis=0) != aim.sum(axis=0)).any():
            return False
        rows = int(problem.sizes.sum())
        is_near = (np.abs(table * rows - problem.totals[:, None] * problem.sizes) < rows).all()
        is_present = ((table > 0).sum(axis=0) >= (aim > 0).sum(axis=0)).all()
        return bool(is_near and is_present and (table >= np.minimum(aim, problem.at_least)).all())
