"""Stratified assignment of units: sets of rows that must stay together, such as groups or copies.

Compound units, of several rows or several labels, are placed first: groups by greedy
largest-first, others by systematic sampling, each in O(units log units). Single rows then fill
the quotas. A local search follows only if the result is not exact.
"""

from dataclasses import replace

import numpy as np

from splitcli.arrays.interop import narrowed
from splitcli.arrays.sorting import (
    among,
    distinct,
    numbered,
    place_in_run,
    run_starts,
    stable_order,
    tally,
    tied_rows,
)
from splitcli.arrays.types import Array, Codes, Counts, Mask
from splitcli.engine.allocate import (
    UNPLACED,
    Problem,
    Strata,
    allocate,
    feasible_sizes,
    interleave_parts,
)
from splitcli.engine.search import (
    FULL_MISS,
    TARGET_SCALE,
    Assignment,
    BatchExchange,
    Objective,
    TabuSearch,
    UnitCounts,
)
from splitcli.engine.seeded import Generator, SeededPermutation, Use, sample_of
from splitcli.errors import UsageError, counted

_SPARE_SINGLES = 100_000  # single rows that a search may trade; it has no use for more
_POOL = 200_000  # units that a search may move; more add time and no choice
_TABU_BUDGET = 240_000_000
_GOLDEN = 0x9E3779B9  # its multiples cover the 32-bit range evenly, however many are taken
_BATCH_CELLS = 2_000_000


def assign(problem: Problem) -> Codes:
    """Give each row a part, keeping units whole. Returns (rows,) of indices into the sizes."""
    strata = problem.strata
    if problem.component_ids is None and problem.pinned is None and strata.rows is None:
        return allocate(problem.quotas(), strata, problem.seed)

    count = len(problem.sizes)
    rows = int(problem.sizes.sum())
    tracked, units, tracked_strata = _track_units(problem, rows)
    weights = tally(units, int(units.max()) + 1).astype(np.int32)
    if len(weights) < count:
        found = counted(len(weights), "group" if problem.has_groups else "distinct row")
        raise UsageError(f"{found} can't fill {count:,} parts without a leak.")
    unit_parts, sizes = _place_fixed_units(problem, units, weights)
    problem = replace(problem, sizes=sizes)
    is_movable = unit_parts == UNPLACED
    is_single = is_movable & (weights == 1) & (strata.rows is None)

    def allocate_singles() -> tuple[Codes, Counts]:
        """Every row's part, with the single rows allocated afresh, and the contingency table."""
        parts = np.full(rows, UNPLACED, unit_parts.dtype)
        parts[tracked] = np.where(is_single, UNPLACED, unit_parts)[units]
        placed = strata.table(parts, count)
        is_free = parts == UNPLACED
        if not is_free.any():
            return parts, placed
        quotas = problem.quotas(placed)
        parts[is_free] = allocate(quotas - placed, strata.subset(is_free), problem.seed)
        unit_parts[units] = parts[tracked]
        return parts, quotas

    compound = np.flatnonzero(is_movable & ~is_single)
    if not len(compound):
        return allocate_singles()[0]
    solver = _Solver(problem, tracked_strata, units, weights, compound)
    unit_parts[compound] = solver.place_compound_units(unit_parts)
    parts, table = allocate_singles()
    counts = np.c_[table.T, table.sum(axis=0) if strata.rows is None else tally(parts, count)]
    if solver.is_optimal(counts):
        return parts
    solver.improve(unit_parts, is_movable, counts)
    if not problem.has_groups:  # the search trades strata against each other; quotas need not
        return allocate_singles()[0]
    parts[tracked] = unit_parts[units]
    return parts


def _track_units(problem: Problem, rows: int) -> tuple[Array | slice, Array, Strata]:
    """Choose the rows that a search may move. Returns their positions, units from 0 and strata.

    Where most rows are single, only a sample of those is tracked.
    """
    components, strata = problem.component_ids, problem.strata
    if components is None:
        return slice(None), np.arange(rows, dtype=np.int32), strata
    if problem.pinned is None and strata.rows is None:
        kept = tied_rows(components)
        kept[sample_of(rows, _SPARE_SINGLES, problem.seed)] = True
        if 4 * np.count_nonzero(kept) < 3 * rows:
            return np.flatnonzero(kept), numbered(among(components, kept))[0], strata.subset(kept)
    return slice(None), numbered(components)[0], strata


def _rows_by_part(parts: Codes, weights: Counts, count: int) -> Counts:
    """The rows that the placed units put in each of `count` parts."""
    # The sums are floats, but whole and far below 2**53, so they are exact.
    return np.bincount(parts - UNPLACED, weights, count + 1)[1:].astype(np.int64)


def _place_fixed_units(problem: Problem, units: Array, weights: Counts) -> tuple[Codes, Counts]:
    """Place the pinned units or, without pins, give those too large for any part the largest.

    Returns each unit's part or UNPLACED, and the parts' sizes that are then feasible.
    """
    sizes, count = problem.sizes, len(problem.sizes)
    parts = narrowed(np.full(len(weights), UNPLACED, np.int8), count)
    if problem.pinned is not None:
        is_pinned = problem.pinned != UNPLACED
        parts[units[is_pinned]] = problem.pinned[is_pinned]
        return parts, feasible_sizes(sizes, _rows_by_part(parts, weights, count))
    by_size = SeededPermutation(problem.seed, Use.SPREAD).shuffled(count)
    by_size = by_size[np.argsort(-sizes[by_size], kind="stable")]
    large = np.flatnonzero(weights.astype(np.int64) * 2 * count > sizes.min())
    large = large[np.argsort(-weights[large], kind="stable")]
    least = np.ones(count, np.int64)
    for part, unit in zip(by_size[:-1], large, strict=False):
        if weights[unit] <= sizes[part]:
            break
        parts[unit] = part
        least[part] = weights[unit]
        sizes = feasible_sizes(problem.sizes, least)
    return parts, sizes


def _make_objective(problem: Problem) -> Objective:
    """Aim at the quotas where single rows can reach them, and otherwise at the exact shares."""
    sizes, totals = problem.sizes, problem.totals
    rows = int(sizes.sum())
    affordable = totals // len(sizes)
    if problem.strata.rows is None and (problem.is_hold_out or not problem.has_groups):
        quotas = problem.quotas()
        targets = TARGET_SCALE * quotas
        sizes = quotas.sum(axis=0)
    else:
        # Folds aim at equal shares. A row more or less in one is an accident of rounding.
        shares = np.ones_like(sizes) if np.ptp(sizes) <= 1 else sizes
        whole, remainder = np.divmod(totals[:, None] * shares, shares.sum())
        fraction = (2 * TARGET_SCALE * remainder + shares.sum()) // (2 * shares.sum())
        targets = TARGET_SCALE * whole + fraction
        if problem.is_hold_out:  # a rare label should reach every part, at the largest's expense
            wanted = np.minimum(max(1, problem.min_per_class), affordable)
            lift = np.maximum(TARGET_SCALE * wanted[:, None] - targets, 0)
            targets += lift
            targets[np.arange(len(totals)), targets.argmax(axis=1)] -= lift.sum(axis=1)
    minimum = None
    if problem.min_per_class:
        minimum = np.r_[np.minimum(problem.min_per_class, affordable), 0]
    tolerance = rows // 100 if problem.has_groups and problem.strata.count > 1 else 0
    targets = np.c_[targets.T, TARGET_SCALE * sizes]
    return Objective(targets, np.r_[totals, rows], minimum, tolerance)


class _Solver:
    """Places the compound units, and improves the whole assignment."""

    def __init__(
        self, problem: Problem, strata: Strata, units: Array, weights: Counts, compound: Array
    ) -> None:
        self.problem = problem
        self.strata = strata  # of the tracked rows
        self.units = units  # (tracked rows,): each one's unit
        self.weights = weights  # (units,): the rows in each
        self.compound = compound  # the movable units of several rows or labels
        self.matrix = self._matrix_of(compound)
        self.objective = _make_objective(problem)
        self.rng = Generator(problem.seed, Use.SEARCH)

        # Sort the compound units by their rarest stratum, then by size, then by target value.
        features = self.matrix.features
        rarity = np.r_[problem.totals, 2**31][features] << 31 | features
        rarest = np.minimum.reduceat(rarity, self.matrix.offsets[:-1]) % 2**31
        order = SeededPermutation(problem.seed, Use.ALLOCATE).shuffled(len(compound))
        if strata.along is not None:
            along = np.empty(len(weights), strata.along.dtype)
            along[units] = strata.along
            order = order[stable_order(along[compound[order]])]
        self.order = order[stable_order((rarest << 32 | self.matrix.weights)[order])]
        is_among_first = place_in_run(rarest[self.order]) < max(50, _POOL // strata.count)
        self.representatives = compound[self.order[is_among_first]]  # some of every stratum

    def _matrix_of(self, chosen: Array) -> UnitCounts:
        position = np.full(len(self.weights), -1, np.int32)
        position[chosen] = np.arange(len(chosen))
        owner = position[self.strata.per_entry(self.units)]
        kept = owner >= 0
        weights = self.weights[chosen].astype(np.int64)
        return UnitCounts(owner[kept], self.strata.ids[kept], weights, self.strata.count)

    def place_compound_units(self, parts: Codes) -> Codes:
        """A first part for each compound unit, given every unit's part or UNPLACED."""
        sizes = self.problem.sizes
        taken = _rows_by_part(parts, self.weights, len(sizes))
        if not self.problem.has_groups:
            return self._sample_systematically(np.maximum(sizes - taken, 0) + (taken == 0))
        placed = np.zeros((self.strata.count, len(sizes)), np.int64)
        if taken.any():
            placed = self.strata.table(parts[self.units], len(sizes))
        return self._greedy_largest_first(np.c_[placed.T, taken])

    def _sample_systematically(self, room: Counts) -> Codes:
        """The parts take turns along the sorted units, in proportion to their `room`."""
        count = len(self.order)
        # Random offsets round and rotate the turns, so even a lone unit has each part's chance.
        edges = (np.cumsum(room) * count + self.rng.integers(int(room.sum()), 1)) // room.sum()
        turns = interleave_parts(np.diff(edges, prepend=0)[None, :], self.problem.seed)
        parts = np.empty_like(turns)
        parts[self.order] = np.roll(turns, self.rng.integers(count, 1)[0])
        return parts

    def _greedy_largest_first(self, placed: Counts) -> Codes:
        """Put each group where there is room for what it holds. `placed` is (parts, features).

        A group's importance is the largest share that it holds of any feature. The most important
        go one by one, and the rest in growing batches. Folds take the roomiest part. A hold-out
        draws in proportion to the room, which gives groups of every size the same chance.
        """
        matrix, objective, rng = self.matrix, self.objective, self.rng
        totals = np.maximum(objective.totals, 1)
        shares = (matrix.counts << 31) // totals[matrix.features]
        largest = np.maximum.reduceat(shares << 31 | matrix.features, matrix.offsets[:-1])
        importance, main_feature = np.divmod(largest, 2**31)
        order = rng.permutation(len(importance))
        order = order[stable_order(-importance[order])]
        need = objective.targets - TARGET_SCALE * placed
        one_by_one = 100 if self.problem.is_hold_out else 3000
        batch_limit = max(1, _BATCH_CELLS * len(order) // (len(shares) * len(need)))
        parts = np.empty(len(order), np.intp)
        done = 0
        while done < len(order):
            batch_size = 1 if done < one_by_one else min(done // 16, batch_limit)
            batch = order[done : done + batch_size]
            batch = batch[stable_order(main_feature[batch])]
            done += batch_size
            owner, features, counts = matrix.entries(batch)
            emphasis = (counts << 31) // totals[features] << 10
            emphasis //= np.maximum(importance[batch], 1)[owner]
            room = (need[:, features] << 20) // totals[features] * emphasis
            room = np.add.reduceat(room, np.flatnonzero(run_starts(owner)), axis=1) >> 10
            fits = need[:, -1:] >= TARGET_SCALE * (matrix.weights[batch] - objective.tolerance)
            fits |= ~fits.any(axis=0)
            if batch_size == 1 and not self.problem.is_hold_out:
                tie_order = rng.permutation(len(need))
                parts[batch] = tie_order[np.where(fits, room, -(2**62))[tie_order].argmax(axis=0)]
            else:
                odds = np.cumsum(np.where(fits, np.maximum(room, 0) + 1, 0), axis=0)
                points = (rng.integers(2**30, 1) * 4 + np.arange(len(batch)) * _GOLDEN) % 2**32
                parts[batch] = (odds <= (points >> 12) * odds[-1] >> 20).sum(axis=0)
            np.subtract.at(need, (parts[batch][owner], features), TARGET_SCALE * counts)
        return parts

    def is_optimal(self, counts: Counts) -> bool:
        """Whether counts (parts, features) meet the lower bound, or round the shares as well."""
        problem, objective = self.problem, self.objective
        if objective.cell_costs(counts).sum(dtype=object) <= int(objective.lower_bound().sum()):
            return True
        table = counts[:, :-1].T
        aim = objective.targets[:, :-1].T // TARGET_SCALE
        if problem.strata.rows is not None or (table.sum(axis=0) != aim.sum(axis=0)).any():
            return False
        rows = int(problem.sizes.sum())
        is_near = (np.abs(table * rows - problem.totals[:, None] * problem.sizes) < rows).all()
        is_present = ((table > 0).sum(axis=0) >= (aim > 0).sum(axis=0)).all()
        has_minimum = (table >= np.minimum(aim, problem.min_per_class)).all()
        return bool(is_near and is_present and has_minimum)

    def improve(self, parts: Codes, is_movable: Mask, counts: Counts) -> None:
        """Improve each unit's part in place, by local search. `counts` is (parts, features)."""
        pool = np.flatnonzero(is_movable)
        if len(pool) > _POOL:  # a sample, which keeps the rare and the large
            large = np.flatnonzero(self.weights > self.weights.sum() // 1000)
            pool = distinct(np.r_[self.rng.sample(pool, _POOL), self.representatives, large])
            pool = pool[is_movable[pool]]
        matrix = self.matrix if np.array_equal(pool, self.compound) else self._matrix_of(pool)
        state = Assignment(matrix, self.objective, parts[pool].astype(np.intp), counts)

        good_enough = int(self.objective.lower_bound().sum())
        slack = 0
        stages = [(np.arange(len(pool)), False)]
        if self.problem.is_hold_out and self.problem.has_groups:
            # The best test set would be the same for every seed, and made of small groups. So
            # stop within a fraction of a group, and change the mix of group sizes last.
            if self.objective.tolerance:
                good_enough += counts.size * FULL_MISS // (12 * len(self.weights))
                slack = min(good_enough, counts.size * FULL_MISS // 200)
            modest = np.flatnonzero(matrix.weights <= 3 * matrix.weights.mean())
            stages = [(modest, True), (modest, False), *stages]
        budget = _TABU_BUDGET // 8 if self.problem.is_hold_out else _TABU_BUDGET
        for movable, swaps_only in stages:
            if len(movable) > 50:
                BatchExchange(state, movable, swaps_only, good_enough, self.rng).run()
            TabuSearch(state, movable, swaps_only, good_enough, self.rng).run(budget)
            if state.cost() <= good_enough + slack:
                break
        parts[pool] = state.parts
