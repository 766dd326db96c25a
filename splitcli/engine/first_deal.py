"""A first part for each bundle, for the search to start from."""

import numpy as np

from splitcli.arrays.sorting import run_starts, stable_order
from splitcli.arrays.types import Array
from splitcli.engine.deal import interleaved
from splitcli.engine.priority import Draws
from splitcli.engine.score import GRAIN, Goal, Vectors

_GOLDEN = 0x9E3779B9  # its multiples cover the 32-bit range evenly, however many are taken
_ONE_BY_ONE = {True: 100, False: 3000}  # by whether it is a hold-out
_MOST_CELLS = 2_000_000


def in_turns(line: Array, room: Array, seed: int, draws: Draws) -> Array:
    """For bundles of like size: the parts take turns along the line, as often as they have room."""
    # Random offsets round the turns and rotate them, so even a lone bundle has each part's chance.
    edges = (np.cumsum(room) * len(line) + draws.below(int(room.sum()), 1)) // room.sum()
    turns = interleaved(np.diff(edges, prepend=0)[None, :], seed)
    parts = np.empty_like(turns)
    parts[line] = np.roll(turns, draws.below(len(line), 1)[0])
    return parts


def largest_first(
    vectors: Vectors, goal: Goal, placed: Array, is_hold_out: bool, draws: Draws
) -> Array:
    """For groups: each goes where there is room for what it holds, and smaller ones fill the gaps.

    Folds take the roomiest part. A hold-out draws in proportion to the room, which gives groups
    of every size the same chance.
    """
    totals = np.maximum(goal.totals, 1)
    shares = (vectors.counts << 31) // totals[vectors.features]
    heaviest = np.maximum.reduceat(shares << 31 | vectors.features, vectors.offsets[:-1])
    importance, lead = np.divmod(heaviest, 2**31)
    order = draws.permutation(len(lead))
    order = order[stable_order(-importance[order])]
    need, parts, done = goal.targets - GRAIN * placed, np.empty(len(order), np.intp), 0
    most = max(1, _MOST_CELLS * len(order) // (len(shares) * len(need)))
    while done < len(order):
        count = 1 if done < _ONE_BY_ONE[is_hold_out] else min(done // 16, most)
        wave, done = order[done : done + count], done + count
        wave = wave[stable_order(lead[wave])]
        owner, features, counts = vectors.entries(wave)
        weights = ((counts << 31) // totals[features] << 10) // np.maximum(importance[wave], 1)[
            owner
        ]
        room = (need[:, features] << 20) // totals[features] * weights
        room = np.add.reduceat(room, np.flatnonzero(run_starts(owner)), axis=1) >> 10
        fits = need[:, -1:] + GRAIN * goal.tolerance >= GRAIN * vectors.weights[wave]
        fits |= ~fits.any(axis=0)
        if count == 1 and not is_hold_out:
            turn = draws.permutation(len(need))
            parts[wave] = turn[np.where(fits, room, -(2**62))[turn].argmax(axis=0)]
        else:
            odds = np.cumsum((np.maximum(room, 0) + 1) * fits, axis=0)
            spread = (draws.below(2**30, 1) * 4 + np.arange(len(wave)) * _GOLDEN) % 2**32
            parts[wave] = (odds <= (spread >> 12) * odds[-1] >> 20).sum(axis=0)
        np.subtract.at(need, (parts[wave][owner], features), GRAIN * counts)
    return parts
