"""Handing out units to parts, in given numbers."""

import numpy as np

from splitcli.arrays.bridge import narrowed, ranges, running_total
from splitcli.arrays.sorting import chunks, place_in_run, stable_order, tally
from splitcli.arrays.types import Array
from splitcli.engine.priority import Priority, Use
from splitcli.engine.rounding import round_table
from splitcli.engine.strata import Strata
from splitcli.sizes import apportion


def interleaved(table: Array, seed: int) -> Array:
    """For each stratum in turn, its parts' turns, spaced evenly but for a seeded jitter."""
    quotas = table.ravel()
    cells = np.repeat(np.arange(len(quotas), dtype=np.int32), quotas)
    jitter = Priority(seed, Use.SPREAD).of(np.arange(len(cells))).astype(np.int64) >> 2
    position = ((ranges(0 * quotas, quotas) << 30) + jitter) // quotas[cells]
    stratum, part = np.divmod(cells, table.shape[1])
    return narrowed(part, table.shape[1])[stable_order(stratum.astype(np.int64) << 30 | position)]


def _by_priority(table: Array, ids: Array, seed: int) -> Array:
    """Within each stratum, the rows of lowest priority go to the first part, and so on.

    Rows are counted into buckets of priority, so only the buckets that a cut runs through need
    sorting.
    """
    priority, (strata, count) = Priority(seed, Use.DEAL), table.shape
    bits = max(1, 13 - strata.bit_length())
    buckets = np.empty(len(ids), np.min_scalar_type(strata << bits))
    for rows in chunks(len(ids)):
        low = priority.of(np.arange(rows.start, rows.stop, dtype=np.uint32)) >> (32 - bits)
        buckets[rows] = low | ids[rows].astype(np.uint32) << bits
    starts, cuts = running_total(tally(buckets, strata << bits)), np.cumsum(table)
    first, last = (np.searchsorted(cuts, at, "right") for at in (starts[:-1], starts[1:] - 1))
    by_bucket = narrowed(np.where(first == last, first % count, -1), count)
    parts = np.concatenate([by_bucket.take(buckets[rows]) for rows in chunks(len(ids))])
    line = priority.lined_up(np.flatnonzero(parts < 0), ids)
    places = starts[buckets[line]] + place_in_run(buckets[line])
    parts[line] = np.searchsorted(cuts, places, "right") % count
    return parts


def deal(table: Array, strata: Strata, seed: int) -> Array:
    """A part for each row, as many of each stratum as the table says."""
    if strata.along is None:
        return _by_priority(table, strata.ids, seed)
    order = stable_order(strata.along)
    turns = interleaved(table, seed)
    parts = np.empty_like(turns)
    parts[order[stable_order(strata.ids[order])]] = turns
    return parts


def reachable(sizes: Array, least: Array) -> Array:
    """The sizes, with parts that must be larger made so at the others' expense."""
    result, is_fixed = sizes, np.zeros(len(sizes), bool)
    while (over := least > result).any():
        is_fixed |= over
        result = least.copy()
        if not is_fixed.all():
            left = int(sizes.sum() - least[is_fixed].sum())
            result[~is_fixed] = apportion(sizes[~is_fixed].tolist(), left)
    return result


def quotas(
    strata: Strata,
    totals: Array,
    placed: Array,
    sizes: Array,
    at_least: int,
    seed: int,
    trains: int,
) -> Array:
    """Rows by stratum and part, counting those that are `placed` already."""
    if strata.parents is not None:
        parents = strata.parents
        coarse = np.zeros((parents.max() + 1, 1 + len(sizes)), np.int64)
        np.add.at(coarse, parents, np.c_[totals, placed])
        outer = quotas(
            strata._replace(parents=None),
            coarse[:, 0],
            coarse[:, 1:],
            sizes,
            at_least,
            seed,
            trains,
        )
        table, order = np.empty_like(placed), stable_order(parents)
        families = np.split(order, np.flatnonzero(np.diff(parents[order])) + 1)
        for family, row in zip(families, outer, strict=True):
            table[family] = round_table(totals[family], row, placed[family], seed, trains, sizes)
        return table
    least, spare = placed.copy(), totals - placed.sum(axis=1)
    if at_least:
        # A class with too few rows for that is spread as evenly as it can be.
        level = np.zeros(len(totals), np.int64)
        for bit in reversed(range(at_least.bit_length())):
            raised = np.minimum(level + (1 << bit), at_least)
            fits = np.maximum(raised[:, None] - placed, 0).sum(axis=1) <= spare
            level = np.where(fits, raised, level)
        least = np.maximum(placed, level[:, None])
    return round_table(totals, reachable(sizes, least.sum(axis=0)), least, seed, trains)
