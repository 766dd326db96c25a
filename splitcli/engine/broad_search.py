"""Improving a large assignment by many exchanges at once between two parts."""

import numpy as np

from splitcli.arrays.sorting import run_starts, stable_order
from splitcli.arrays.types import Array
from splitcli.engine.priority import Draws
from splitcli.engine.score import State

_SAMPLE_ENTRIES = 40_000
_MOST_WORK = 12_000_000  # entries looked at; the search is bounded by steps, never by the clock


def _alone(state: State, units: Array, source: int, target: int, sized: bool) -> Array:
    """The change in cost if each unit moved by itself."""
    owner, features, counts = state.vectors.entries(units)
    cost = state.goal.cost if sized else state.goal.balance
    change = np.zeros(len(owner), np.int64)
    for part, sign in ((source, -1), (target, 1)):
        now = state.counts[part, features]
        change += cost(now + sign * counts, part, features) - cost(now, part, features)
    if not sized:
        change[features == state.goal.size] = 0
    return np.add.reduceat(change, np.flatnonzero(run_starts(owner)))


def _in_turn(state: State, pair: tuple[int, int], units: Array, steps: Array) -> Array:
    """The change in cost of each step, if all those before it are taken too."""
    owner, features, counts = state.vectors.entries(units)
    flow = np.where(state.parts[units] == pair[0], 1, -1)[owner] * counts
    order = stable_order(features * (steps.max() + 1) + steps[owner])
    features, flow, step = features[order], flow[order], steps[owner[order]]
    starts = run_starts(features)
    after = np.cumsum(flow)
    after -= (after - flow)[starts][np.cumsum(starts) - 1]
    changes = np.zeros(steps.max() + 1, np.int64)
    for part, sign in zip(pair, (-1, 1), strict=True):
        now = state.counts[part, features]
        costs = [
            state.goal.cost(now + sign * moved, part, features) for moved in (after, after - flow)
        ]
        np.add.at(changes, step, costs[0] - costs[1])
    return changes


def _take_best(state: State, pair: tuple[int, int], units: Array, steps: Array) -> None:
    """Drop the steps that others make useless, then take the best run of the rest."""
    for is_last in (False, False, True):
        if not len(units):
            return
        changes = _in_turn(state, pair, units, steps)
        running = np.cumsum(changes)
        kept = (steps <= running.argmin()) & (running.min() < 0) if is_last else changes[steps] < 0
        units, steps = units[kept], steps[kept]
    state.move(units, sum(pair) - state.parts[units])


def _exchange(state: State, pair: tuple[int, int], sides: list[Array], draws: Draws) -> None:
    directions = list(zip(sides, (pair, pair[::-1]), strict=True))
    if not state.swaps_only:
        # In random order: the best first would always mean the largest first.
        movers = np.concatenate([s[_alone(state, s, *way, True) < 0] for s, way in directions])
        movers = movers[draws.permutation(len(movers))]
        _take_best(state, pair, movers, np.arange(len(movers)))

    weights, ranked = state.vectors.weights, []
    for side, way in directions:
        if not len(side := side[state.parts[side] == way[0]]):
            return
        change = _alone(state, side, *way, False)
        order = stable_order(change // weights[side])
        ranked.append((side[order], change[order]))
    (left, left_change), (right, right_change) = ranked
    count = min(len(left), len(right))
    count = int((left_change[:count] + right_change[:count] < 0).sum())
    # Partners of like size leave the parts' sizes as they are.
    left, right = (side[:count][stable_order(weights[side[:count]])] for side in (left, right))
    turn = draws.permutation(count) if weights.max() > 1 else np.arange(count)
    _take_best(state, pair, np.r_[left, right], np.r_[turn, turn])


def search_broadly(state: State, movable: Array, enough: int, draws: Draws) -> None:
    count = len(state.counts)
    entries = len(state.vectors.features) / len(state.parts)
    sample, work = max(16, int(_SAMPLE_ENTRIES / entries)), 0.0
    cost, idle = state.cost(), 0
    while cost > enough and idle < 3 and work < _MOST_WORK + 4 * len(state.vectors.features):
        ring = draws.permutation(count).tolist()
        for at in range(count if count > 2 else 1):
            pair = ring[at], ring[(at + 1) % count]
            held = state.parts[movable]
            sides = [draws.some(movable[held == part], sample) for part in pair]
            if all(map(len, sides)):
                _exchange(state, pair, sides, draws)
            work += entries * sum(map(len, sides)) + len(movable) / 20 + 5000
        before, cost = cost, state.cost()
        idle = idle + 1 if 1000 * (before - cost) < before - enough else 0
