"""Stratified allocation of single rows: fix each stratum's quota in each part, then fill it.

Rows are chosen by a bucketed selection on their priorities, in about O(rows), or for a continuous
target by systematic sampling along its values, in O(rows log rows).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from splitcli.arrays.interop import narrowed, ranges, running_total
from splitcli.arrays.sorting import place_in_run, row_slices, stable_order, tally
from splitcli.arrays.types import Array, Codes, Counts, Mask, RowIds
from splitcli.engine.rounding import round_table
from splitcli.engine.seeded import SeededPermutation, Use
from splitcli.sizes import apportion

UNPLACED = -1  # in place of a part


class Strata(NamedTuple):
    """What is spread evenly over the parts. A row has one entry or, if multi-label, any number."""

    count: int  # type: ignore[assignment]  # hides tuple.count, which has no use here
    ids: Codes  # (entries,): each entry's stratum
    rows: RowIds | None = None  # (entries,), if multi-label: each entry's row, ascending
    along: Array | None = None  # (rows,): a continuous target, to spread within each stratum
    parents: Codes | None = None  # (count,): each one's coarser stratum, which must be exact too

    @classmethod
    def single(cls, rows: int) -> Strata:
        return cls(1, np.zeros(rows, np.int8))

    def per_entry(self, per_row: Array) -> Array:
        """From shape (rows,) to shape (entries,)."""
        return per_row if self.rows is None else per_row[self.rows]

    def subset(self, kept: Mask) -> Strata:
        """The strata of the `kept` rows, which are numbered anew."""
        entries = self.per_entry(kept)
        renumbered = None if self.rows is None else (np.cumsum(kept) - 1)[self.rows[entries]]
        along = None if self.along is None else self.along[kept]
        return self._replace(ids=self.ids[entries], rows=renumbered, along=along)

    def beside(self, other: Strata) -> Strata:
        """These multi-label strata, with each row's stratum in `other` as one more label."""
        assert self.rows is not None
        rows = np.r_[self.rows, np.arange(len(other.ids), dtype=np.int32)]
        ids = np.r_[self.ids, other.ids.astype(np.int32) + self.count]
        order = np.argsort(rows, kind="stable")
        count = self.count + other.count
        return Strata(count, narrowed(ids[order], count), rows[order])

    def table(self, parts: Codes, count: int) -> Counts:
        """The contingency table (strata, `count` parts). Rows of a negative part are left out."""
        parts = self.per_entry(parts)
        width = count + 1
        cells = np.empty(len(parts), np.min_scalar_type(-self.count * width - 1))
        for span in row_slices(len(parts)):
            columns = np.maximum(parts[span], -1) + 1
            cells[span] = self.ids[span].astype(cells.dtype) * width + columns
        return tally(cells, self.count * width).reshape(self.count, width)[:, 1:]


@dataclass(frozen=True)
class Problem:
    """One division of rows into parts, which are numbered by their position in `sizes`."""

    sizes: Counts  # (parts,): the rows wanted in each
    strata: Strata
    seed: int
    component_ids: RowIds | None = None  # (rows,): the first of the rows that must stay with it
    pinned: Codes | None = None  # (rows,): the part that it must go to, or UNPLACED
    min_per_class: int = 0
    train_parts: int = 1  # how many of the first parts are trained on: one, or every fold
    has_groups: bool = False  # or else the components are only copies of a row

    @property
    def is_hold_out(self) -> bool:
        return self.train_parts == 1

    @cached_property
    def totals(self) -> Counts:
        """The rows in each stratum."""
        return tally(self.strata.ids, self.strata.count)

    def quotas(self, placed: Counts | None = None) -> Counts:
        """The best table (strata, parts) that includes the table of rows `placed` already."""
        if placed is None:
            placed = np.zeros((self.strata.count, len(self.sizes)), np.int64)
        parents = self.strata.parents
        if parents is None:
            return self._round(self.totals, placed)
        # Round the coarse strata first, and then the children of each within its quotas.
        coarse = np.zeros((parents.max() + 1, 1 + len(self.sizes)), np.int64)
        np.add.at(coarse, parents, np.c_[self.totals, placed])
        order = stable_order(parents)
        families = np.split(order, np.flatnonzero(np.diff(parents[order])) + 1)
        table = np.empty_like(placed)
        for family, sizes in zip(families, self._round(coarse[:, 0], coarse[:, 1:]), strict=True):
            table[family] = round_table(
                self.totals[family], sizes, placed[family], self.sizes, self.seed, self.train_parts
            )
        return table

    def _round(self, totals: Counts, placed: Counts) -> Counts:
        # Bisect for the highest minimum, up to `min_per_class`, that each stratum can afford.
        spare = totals - placed.sum(axis=1)
        minimum = np.zeros(len(totals), np.int64)
        for bit in reversed(range(self.min_per_class.bit_length())):
            raised = np.minimum(minimum + (1 << bit), self.min_per_class)
            fits = np.maximum(raised[:, None] - placed, 0).sum(axis=1) <= spare
            minimum = np.where(fits, raised, minimum)
        least = np.maximum(placed, minimum[:, None])
        sizes = feasible_sizes(self.sizes, least.sum(axis=0))
        return round_table(totals, sizes, least, sizes, self.seed, self.train_parts)


def feasible_sizes(sizes: Counts, least: Counts) -> Counts:
    """Raise the parts' sizes to `least`, at the other parts' expense. Both are (parts,)."""
    result = sizes
    is_raised = np.zeros(len(sizes), bool)
    while (least > result).any():
        is_raised |= least > result
        result = least.copy()
        if not is_raised.all():
            left = int(sizes.sum() - least[is_raised].sum())
            result[~is_raised] = apportion(sizes[~is_raised].tolist(), left)
    return result


def allocate(quotas: Counts, strata: Strata, seed: int) -> Codes:
    """Give each row a part, so as to fill the table `quotas` (strata, parts). Returns (rows,)."""
    if strata.along is None:
        return _select_by_priority(quotas, strata.ids, seed)
    order = stable_order(strata.along)
    turns = interleave_parts(quotas, seed)
    parts = np.empty_like(turns)
    parts[order[stable_order(strata.ids[order])]] = turns
    return parts


def interleave_parts(quotas: Counts, seed: int) -> Codes:
    """For one stratum after another, each part as often as its quota, evenly spaced with jitter."""
    counts = quotas.ravel()
    cells = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    jitter = SeededPermutation(seed, Use.SPREAD).of(np.arange(len(cells))).astype(np.int64) >> 2
    position = ((ranges(np.zeros_like(counts), counts) << 30) + jitter) // counts[cells]
    stratum, part = np.divmod(cells, quotas.shape[1])
    return narrowed(part, quotas.shape[1])[stable_order(stratum.astype(np.int64) << 30 | position)]


def _select_by_priority(quotas: Counts, ids: Codes, seed: int) -> Codes:
    """Within each stratum, the rows of lowest priority go to the first part, and so on.

    Rows are counted into buckets of priority, and only buckets that straddle a cut are sorted.
    """
    permutation = SeededPermutation(seed, Use.ALLOCATE)
    strata, count = quotas.shape
    bits = max(1, 13 - strata.bit_length())
    buckets = np.empty(len(ids), np.min_scalar_type(strata << bits))
    for span in row_slices(len(ids)):
        priorities = permutation.of(np.arange(span.start, span.stop, dtype=np.uint32))
        buckets[span] = priorities >> (32 - bits) | ids[span].astype(np.uint32) << bits
    starts = running_total(tally(buckets, strata << bits))
    cuts = np.cumsum(quotas)
    first_cell = np.searchsorted(cuts, starts[:-1], "right")
    last_cell = np.searchsorted(cuts, starts[1:] - 1, "right")
    by_bucket = narrowed(np.where(first_cell == last_cell, first_cell % count, UNPLACED), count)
    parts = np.concatenate([by_bucket.take(buckets[span]) for span in row_slices(len(ids))])
    undecided = permutation.sort_within(np.flatnonzero(parts == UNPLACED), ids)
    ranks = starts[buckets[undecided]] + place_in_run(buckets[undecided])
    parts[undecided] = np.searchsorted(cuts, ranks, "right") % count
    return parts
