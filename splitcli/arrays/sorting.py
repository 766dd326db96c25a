"""Sorting, grouping and union-find that give the same answer on every machine.

NumPy sorts integers far faster than it argsorts them, so positions are packed into the low bits
of the keys. That also leaves no ties for an unstable sort to break. The cost is O(n log n).

Sets of rows are held as component ids: int32 of shape (rows,), the lowest row of each row's set.
"""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from splitcli.arrays.interop import running_total
from splitcli.arrays.types import Array, Codes, Counts, Hashes, Mask, RowIds

_SLICE_ROWS = 1 << 16  # fits the cache, and keeps temporaries from growing with the table
_FEW = 20  # up to here, a pass for each code is faster than `np.bincount`


def row_slices(count: int, size: int = _SLICE_ROWS) -> Iterator[slice]:
    """Cut `range(count)` into slices of at most `size`."""
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def _sorted_with_positions(keys: Array, drop: int, bits: int, least: int = 0) -> Array:
    """Sort `(key - least) >> drop` as uint64, with each key's position in the low `bits` bits."""
    packed = np.empty(len(keys), np.uint64)
    for rows in row_slices(len(keys)):
        high = (keys[rows].astype(np.uint64) - np.uint64(least % 2**64)) >> drop << bits
        packed[rows] = high | np.arange(rows.start, rows.stop, dtype=np.uint64)
    packed.sort()
    return packed


def _positions(packed: Array, bits: int) -> RowIds:
    positions = packed.astype(np.uint32)
    positions &= (1 << bits) - 1
    return positions.view(np.int32)


def is_sorted(keys: Array) -> bool:
    return bool((keys[1:] >= keys[:-1]).all())


def stable_order(keys: Array) -> RowIds:
    """A stable argsort of numbers of shape (n,). Returns int32."""
    if len(keys) < 1024 or keys.itemsize <= 2:
        return np.argsort(keys, kind="stable").astype(np.int32)
    if keys.dtype.kind == "f":
        raw = (keys.astype(np.float64) + 0.0).view(np.int64)
        keys = raw ^ ((raw >> 63) & np.int64(2**63 - 1))
    bits = len(keys).bit_length()
    least = int(keys.min())
    order = _positions(_sorted_with_positions(keys, 0, bits, least), bits)
    if (int(keys.max()) - least).bit_length() + bits > 64:
        order = order[_positions(_sorted_with_positions(keys[order], 64 - bits, bits, least), bits)]
    return order


def inverse(order: RowIds) -> RowIds:
    """Invert a permutation. Returns int32."""
    places = np.empty(len(order), np.int32)
    for rows in row_slices(len(order)):
        places[order[rows]] = np.arange(rows.start, rows.stop, dtype=np.int32)
    return places


def run_starts(ordered: Array) -> Mask:
    """Flag the first value of each run of equal values."""
    starts = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=starts[1:])
    return starts


def distinct(values: Array) -> Array:
    """`np.unique` by sorting, which is many times faster than its hashing."""
    ordered = np.sort(values)
    return np.asarray(ordered[run_starts(ordered)])


def place_in_run(ordered: Array) -> Counts:
    """Each value's position within its run of equal values, from 0."""
    positions = np.arange(len(ordered))
    places: Array = positions - np.maximum.accumulate(positions * run_starts(ordered))
    return places


def _false_matches(hashes: Hashes, rows: RowIds, component_ids: RowIds) -> RowIds:
    """Those of `rows` whose hashes differ from that of their component's lowest row."""
    differences = hashes.take(rows, axis=0) ^ hashes.take(component_ids.take(rows), axis=0)
    return np.asarray(rows[reduce(np.bitwise_or, differences.T) != 0])


def components_by_hash(hashes: Hashes) -> RowIds:
    """Return component ids that group equal rows of `hashes`, uint64 of shape (rows, lanes)."""
    hashes = np.ascontiguousarray(hashes)  # or each `take` from it would make a copy
    count = len(hashes)
    bits = count.bit_length()
    packed = _sorted_with_positions(hashes[:, 0], bits, bits)
    rows = _positions(packed, bits)
    packed >>= bits
    leads = run_starts(packed)
    del packed
    component_ids = np.arange(count, dtype=np.int32)
    tied = ~leads
    tied[:-1] |= tied[1:]
    rows, leads = rows[tied], leads[tied]
    component_ids[rows] = rows[leads][np.cumsum(leads, dtype=np.int32) - 1]
    # The packed keys lost their low bits: rows that only seemed alike are sorted in full.
    rows = rows[~leads]
    unlike = [_false_matches(hashes, rows[part], component_ids) for part in row_slices(len(rows))]
    if any(map(len, unlike)):
        again = np.sort(np.concatenate(unlike))
        _, firsts, sets = np.unique(hashes[again], return_index=True, return_inverse=True, axis=0)
        component_ids[again] = again[firsts[sets.ravel()]]
    return component_ids


def numbered(component_ids: RowIds) -> tuple[Codes, RowIds]:
    """Number the components from 0. Returns each row's number and each component's lowest row."""
    leads = component_ids == np.arange(len(component_ids), dtype=np.int32)
    return (np.cumsum(leads, dtype=np.int32) - 1)[component_ids], np.flatnonzero(leads)


def tied_rows(component_ids: RowIds) -> Mask:
    """Flag the rows that are not alone in their component."""
    flags: Array = component_ids != np.arange(len(component_ids), dtype=np.int32)
    flags[component_ids[flags]] = True
    return flags


def among(component_ids: RowIds, kept: Mask) -> RowIds:
    """The component ids of a table of only the `kept` rows, which must be whole components."""
    renumbered: Array = np.cumsum(kept, dtype=np.int32)[component_ids[kept]] - 1
    return renumbered


def shared_hashes(batches: Sequence[Hashes]) -> tuple[RowIds, Hashes]:
    """Find the rows whose hash is repeated, plus a few false positives.

    Each batch has shape (rows, lanes). Returns the rows, counted across batches, and their hashes.
    """
    # Half of each hash sorts in half the time and memory, and lets few rows through by chance.
    starts = running_total(np.array([len(batch) for batch in batches]))
    ordered = np.empty(starts[-1], np.uint32)
    for start, batch in zip(starts, batches, strict=False):
        ordered[start : start + len(batch)] = batch.view(np.uint32)[:, 0]
    ordered.sort()
    shared = ordered[1:][ordered[1:] == ordered[:-1]]
    del ordered
    bits = min(27, len(shared).bit_length() + 8)
    is_shared = np.zeros(1 << bits, bool)
    is_shared[shared >> (32 - bits)] = True
    found = [np.flatnonzero(is_shared.take(b.view("u4")[:, 0] >> (32 - bits))) for b in batches]
    rows = np.concatenate(
        [(at + start).astype(np.int32) for at, start in zip(found, starts, strict=False)]
    )
    return rows, np.concatenate([batch[at] for batch, at in zip(batches, found, strict=True)])


def union_find(component_ids: RowIds, left: RowIds, right: RowIds) -> RowIds:
    """Union-find: return the component ids after joining each row `left[i]` to `right[i]`.

    Each round hooks the higher root of every pair to the lower, then compresses paths by pointer
    jumping.
    """
    component_ids = component_ids.copy()
    while len(left):
        left, right = component_ids[left], component_ids[right]
        apart = left != right
        left, right = left[apart], right[apart]
        np.minimum.at(component_ids, np.maximum(left, right), np.minimum(left, right))
        while len(left):
            roots = component_ids[component_ids]
            if np.array_equal(roots, component_ids):
                break
            component_ids = roots
    return component_ids


def merge_components(component_ids: RowIds | None, other: RowIds | None) -> RowIds | None:
    """Join the components of two groupings of the same rows. None stands for no grouping."""
    if component_ids is None or other is None:
        return other if component_ids is None else component_ids
    if np.array_equal(component_ids, other):
        return component_ids
    tied = np.flatnonzero(other != np.arange(len(other), dtype=np.int32))
    return union_find(component_ids, tied, other[tied])


def tally(codes: Codes, count: int) -> Counts:
    """`np.bincount` of codes below `count`, without its int64 copy of them."""
    if count > _SLICE_ROWS:
        return np.bincount(codes, minlength=count)
    totals = np.zeros(count, np.int64)
    for rows in row_slices(len(codes), 4 * _SLICE_ROWS if count <= _FEW else _SLICE_ROWS):
        some = codes[rows]
        if count <= _FEW:
            totals += [np.count_nonzero(some == code) for code in range(count)]
        else:
            totals += np.bincount(some, minlength=count)
    return totals
