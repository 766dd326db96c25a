"""Placing the units that are more than one row of one class: groups, repeats, multi-label rows."""

from dataclasses import replace

import numpy as np

from splitcli.arrays.sorting import distinct, place_in_run, stable_order, tally
from splitcli.arrays.types import Array
from splitcli.engine.broad_search import search_broadly
from splitcli.engine.deal import reachable
from splitcli.engine.fine_search import search_finely
from splitcli.engine.first_deal import in_turns, largest_first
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
        if not len(self.bundles):
            return
        problem, strata = self.problem, self.strata
        self.vectors = vectors = self._vectors(self.bundles)
        self.goal = self._goal()
        held = self.parts != UNPLACED
        taken = np.zeros(len(problem.sizes), np.int64)
        np.add.at(taken, self.parts[held], self.weights[held])
        # Lined up by the rarest thing that each holds, then by size.
        rarity = np.r_[problem.totals, 2**31][vectors.features] << 31 | vectors.features
        lead = np.minimum.reduceat(rarity, vectors.offsets[:-1]) % 2**31
        line = Priority(problem.seed, Use.DEAL).shuffled(len(self.bundles))
        if strata.along is not None:
            along = np.empty(len(self.weights), strata.along.dtype)
            along[self.units] = strata.along
            line = line[stable_order(along[self.bundles[line]])]
        line = line[stable_order((lead << 32 | vectors.weights)[line])]
        self.rare = self.bundles[line[place_in_run(lead[line]) < max(50, _POOL // strata.count)]]
        if problem.has_groups:
            placed = strata.table(self.parts[self.units], len(taken)).T if held.any() else 0
            placed = np.c_[placed + np.zeros((len(taken), strata.count), np.int64), taken]
            dealt = largest_first(vectors, self.goal, placed, problem.is_hold_out, self.draws)
        else:
            room = np.maximum(problem.sizes - taken, 0) + (taken == 0)
            dealt = in_turns(line, room, problem.seed, self.draws)
        self.parts[self.bundles] = dealt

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
                wanted = np.minimum(max(1, problem.at_least), totals // len(sizes))
                lift = np.maximum(GRAIN * wanted[:, None] - targets, 0)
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
        large = np.flatnonzero(self.weights > self.weights.sum() // 1000)
        chosen = distinct(np.r_[self.draws.some(movable, _POOL), self.rare, large])
        return np.asarray(chosen[self.is_movable[chosen]])

    def improve(self, table: Array, sizes: Array) -> bool:
        """Search from the assignment whose counts are `table`. False if it was right already."""
        if not len(self.bundles):
            return False
        goal, counts = self.goal, np.c_[table.T, sizes]
        enough = int(goal.nearest_cells().sum())
        if goal.cells(counts).sum(dtype=object) <= enough or self._is_exact(table, goal):
            return False
        pool = self._pool()
        vectors = self.vectors if np.array_equal(pool, self.bundles) else self._vectors(pool)
        state = State(vectors, goal, self.parts[pool].astype(np.intp), counts)
        self._search(state, enough)
        self.parts[pool] = state.parts
        return True

    def _search(self, state: State, enough: int) -> None:
        weights, cells = state.vectors.weights, state.counts.size
        everything = np.arange(len(weights))
        stages, work = [(everything, False)], _FINE_WORK // (8 if self.problem.is_hold_out else 1)
        if self.problem.is_hold_out and self.problem.has_groups:
            # The best test set would be the same for every seed, and made of small groups. So
            # stop within a fraction of a group, and change the dealt mix of sizes last.
            enough += bool(state.goal.tolerance) * cells * WHOLE // (12 * len(self.weights))
            modest = everything[weights <= 3 * weights.mean()]
            stages = [(modest, True), (modest, False), *stages]
        for movable, state.swaps_only in stages:
            if len(movable) > 50:
                search_broadly(state, movable, enough, self.draws)
            search_finely(state, movable, enough, work, self.draws)
            if state.cost() <= enough + bool(state.goal.tolerance) * min(
                enough, cells * WHOLE // 200
            ):
                break

    def _is_exact(self, table: Array, goal: Goal) -> bool:
        """Whether it is another rounding of the shares, and as good as the one aimed at."""
        problem, aim = self.problem, goal.targets[:, :-1].T // GRAIN
        if problem.strata.rows is not None or (table.sum(axis=0) != aim.sum(axis=0)).any():
            return False
        rows = int(problem.sizes.sum())
        is_near = (np.abs(table * rows - problem.totals[:, None] * problem.sizes) < rows).all()
        is_present = ((table > 0).sum(axis=0) >= (aim > 0).sum(axis=0)).all()
        return bool(is_near and is_present and (table >= np.minimum(aim, problem.at_least)).all())
