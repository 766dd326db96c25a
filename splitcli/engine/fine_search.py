"""Finishing an assignment one swap at a time, by tabu search."""

from math import isqrt

import numpy as np

from splitcli.arrays.sorting import distinct
from splitcli.arrays.types import Array
from splitcli.engine.priority import Draws
from splitcli.engine.score import State

_STEP_CELLS = 60_000
_STEP_OVERHEAD = 30_000  # a step's fixed cost, in cells
_BARRED = np.iinfo(np.int64).max


def _swap_changes(state: State, units: Array, parts: Array) -> tuple[Array, Array, int]:
    """The change in cost from swapping each two candidates, and which of them are alike.

    `parts` goes on past the units: those candidates are empty, and a swap with one is a move.
    """
    goal = state.goal
    owner, features, counts = state.vectors.entries(units)
    used = distinct(features)
    vectors = np.zeros((len(used), len(parts)), np.int64)
    vectors[np.searchsorted(used, features), owner] = counts
    now = state.counts[parts, used[:, None]]
    after = (now - vectors)[:, :, None] + vectors[:, None, :]
    cost = goal.balance(after, parts[:, None], used[:, None, None]).sum(axis=0)
    cost += goal.sizing(after[-1], parts[:, None])
    change = cost - cost.diagonal()[:, None]
    marks = (vectors * (2 * used[:, None] + 1) ** 3).sum(axis=0)
    return change + change.T, marks[:, None] == marks, after.size


class _Candidates:
    """Every movable unit if they are few. Else some that hold a feature that is off, and others."""

    def __init__(self, state: State, movable: Array, draws: Draws) -> None:
        self.state, self.movable, self.draws = state, movable, draws
        self.is_movable = np.zeros(len(state.parts), bool)
        self.is_movable[movable] = True
        width, entries = state.vectors.width, -(-len(state.vectors.features) // len(state.parts))
        self.count = 8
        while (self.count + 4) ** 2 * min(width, self.count * entries) <= _STEP_CELLS:
            self.count += 2
        self.is_complete = len(movable) <= self.count
        self.holders, self.starts = state.vectors.holders()
        self.nearest = state.goal.nearest_cells().sum(axis=0)
        self.off, self.drawn = np.zeros(0, np.intp), 0

    def draw(self) -> Array:
        if self.is_complete:
            return self.movable
        state, draws = self.state, self.draws
        if self.drawn % (1 + state.counts.size // 4000) == 0:
            excess = state.goal.cells(state.counts).sum(axis=0) - self.nearest
            self.off = np.flatnonzero((excess > 0) & (np.diff(self.starts) > 0))
        self.drawn += 1
        units = self.movable[draws.below(len(self.movable), self.count // 2)]
        if len(self.off):
            features = self.off[draws.below(len(self.off), max(2, isqrt(self.count) // 2))]
            features = np.resize(features, self.count // 2)
            lengths = self.starts[features + 1] - self.starts[features]
            units = np.r_[
                units, self.holders[self.starts[features] + draws.below(lengths, len(lengths))]
            ]
        return distinct(units[self.is_movable[units]])


def _kick(state: State, movable: Array, draws: Draws) -> None:
    """Swap some large units, which no chain of good swaps would ever move."""
    drawn = movable[draws.below(len(movable), 4 + len(movable) // 4)]
    drawn = distinct(drawn)
    units = drawn[np.argsort(-state.vectors.weights[drawn], kind="stable")[:3]]
    state.move(units, np.roll(state.parts[units], 1))


def _descend(state: State, candidates: _Candidates, enough: int, work: int, draws: Draws) -> int:
    """Leave the state at the best that is found before the search stalls. Gives the work left."""
    count = len(candidates.movable)
    # With a sample of the swaps, finding no good one proves little until it has happened often.
    stall = 4 * count if candidates.is_complete else 20 + 3 * (count // candidates.count + 1) ** 2
    tenure, free_at = 2 + min(count // 6, 8), np.zeros(len(state.parts), np.int64)
    best = cost = state.cost()
    best_parts, step, best_step = state.parts.copy(), 0, 0
    while best > enough and work > 0 and step - best_step < stall:
        step += 1
        units = candidates.draw()
        homes = np.arange(0 if state.swaps_only else len(state.counts))
        homes = homes if len(homes) <= 10 else distinct(draws.below(len(homes), 10))
        parts = np.r_[state.parts[units], homes]
        changes, alike, cells = _swap_changes(state, units, parts)
        work -= cells + _STEP_OVERHEAD
        is_tabu = np.r_[free_at[units] > step, np.zeros(len(homes), bool)]
        barred = (is_tabu[:, None] | is_tabu) & (changes >= min(best - cost, 0))
        changes[barred | alike | (parts[:, None] == parts)] = _BARRED
        ties = np.flatnonzero(changes.ravel() == (change := int(changes.min())))
        if change == _BARRED or (change > 0 and not candidates.is_complete):
            continue
        pair = np.array(divmod(ties[draws.below(len(ties), 1)[0]], len(parts)))
        is_unit = pair < len(units)
        moved = units[pair[is_unit]]
        state.move(moved, parts[pair[::-1]][is_unit])
        free_at[moved] = step + tenure + draws.below(tenure, len(moved))
        if (cost := cost + change) < best:
            best, best_parts, best_step = cost, state.parts.copy(), step
    state.restore(best_parts)
    return work


def search_finely(state: State, movable: Array, enough: int, work: int, draws: Draws) -> None:
    candidates = _Candidates(state, movable, draws)
    best, best_parts, failures = state.cost(), state.parts.copy(), 0
    while best > enough and work > 0 and failures < min(len(movable), 30):
        work = _descend(state, candidates, enough, work, draws)
        failures = 0 if (cost := state.cost()) < best else failures + 1
        if cost <= best:
            best, best_parts = cost, state.parts.copy()
        state.restore(best_parts)
        _kick(state, movable, draws)
    state.restore(best_parts)
