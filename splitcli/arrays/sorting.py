"""Sorting and grouping that give the same answer on every machine.

NumPy sorts plain integers far faster than it finds their order, so positions are packed into
the low bits of the keys. That also leaves no ties for an unstable sort to break.
"""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from splitcli.arrays.bridge import running_total
from splitcli.arrays.types import Array

_CHUNK = 1 << 16  # fits the cache, and keeps temporaries from growing with the table
_FEW = 20  # up to here, a pass for each code is faster than `np.bincount`


def chunks(count: int, size: int = _CHUNK) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def _packed(keys: Array, drop: int, bits: int, least: int = 0) -> Array:
    packed = np.empty(len(keys), np.uint64)
    for rows in chunks(len(keys)):
        high = (keys[rows].astype(np.uint64) - np.uint64(least % 2**64)) >> drop << bits
        packed[rows] = high | np.arange(rows.start, rows.stop, dtype=np.uint64)
    packed.sort()
    return packed


def _positions(packed: Array, bits: int) -> Array:
    positions = packed.astype(np.uint32)
    positions &= (1 << bits) - 1
    return positions.view(np.int32)


def is_sorted(keys: Array) -> bool:
    return bool((keys[1:] >= keys[:-1]).all())


def stable_order(keys: Array) -> Array:
    """The positions of the keys in ascending order, ties by position."""
    if len(keys) < 1024 or keys.itemsize <= 2:
        return np.argsort(keys, kind="stable").astype(np.int32)
    if keys.dtype.kind == "f":
        raw = (keys.astype(np.float64) + 0.0).view(np.int64)
        keys = raw ^ ((raw >> 63) & np.int64(2**63 - 1))
    bits, least = len(keys).bit_length(), int(keys.min())
    order = _positions(_packed(keys, 0, bits, least), bits)
    if (int(keys.max()) - least).bit_length() + bits > 64:
        order = order[_positions(_packed(keys[order], 64 - bits, bits, least), bits)]
    return order


def inverse(order: Array) -> Array:
    """Each position's place in the order."""
    places = np.empty(len(order), np.int32)
    for rows in chunks(len(order)):
        places[order[rows]] = np.arange(rows.start, rows.stop, dtype=np.int32)
    return places


def run_starts(ordered: Array) -> Array:
    """Flags the first of each run of equal values."""
    starts = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=starts[1:])
    return starts


def distinct(values: Array) -> Array:
    """`np.unique` by sorting, which is many times faster than its hashing."""
    ordered = np.sort(values)
    return np.asarray(ordered[run_starts(ordered)])


def place_in_run(ordered: Array) -> Array:
    positions = np.arange(len(ordered))
    places: Array = positions - np.maximum.accumulate(positions * run_starts(ordered))
    return places


def _unlike(hashes: Array, rows: Array, first: Array) -> Array:
    differences = hashes.take(rows, axis=0) ^ hashes.take(first.take(rows), axis=0)
    return np.asarray(rows[reduce(np.bitwise_or, differences.T) != 0])


def first_alike(hashes: Array) -> Array:
    """For each row of well-mixed 64-bit lanes, the first row that equals it."""
    count = len(hashes)
    bits = count.bit_length()
    packed = _packed(hashes[:, 0], bits, bits)
    rows = _positions(packed, bits)
    packed >>= bits
    leads = run_starts(packed)
    del packed
    first = np.arange(count, dtype=np.int32)
    tied = ~leads
    tied[:-1] |= tied[1:]
    rows, leads = rows[tied], leads[tied]
    first[rows] = rows[leads][np.cumsum(leads, dtype=np.int32) - 1]
    # The packed keys lost their low bits: rows that only seemed alike are sorted in full.
    rows = rows[~leads]
    unlike = [_unlike(hashes, rows[part], first) for part in chunks(len(rows))]
    if unlike and len(again := np.sort(np.concatenate(unlike))):
        _, firsts, sets = np.unique(hashes[again], True, True, axis=0)
        first[again] = again[firsts[sets.ravel()]]
    return first


def numbered(first: Array) -> tuple[Array, Array]:
    """From each row's first alike: its set's number by first appearance, and each set's first."""
    leads = first == np.arange(len(first), dtype=np.int32)
    return (np.cumsum(leads, dtype=np.int32) - 1)[first], np.flatnonzero(leads)


def tied_rows(first: Array) -> Array:
    """Flags the rows that are not alone in their set."""
    flags: Array = first != np.arange(len(first), dtype=np.int32)
    flags[first[flags]] = True
    return flags


def among(first: Array, kept: Array) -> Array:
    """The same sets for the flagged rows, numbered anew. No set may be cut."""
    renumbered: Array = np.cumsum(kept, dtype=np.int32)[first[kept]] - 1
    return renumbered


def shared_hashes(batches: Sequence[Array]) -> tuple[Array, Array]:
    """Every row whose hash another row has too, with few others: their numbers and hashes."""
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


def linked(first: Array, left: Array, right: Array) -> Array:
    """Join the sets of `first` along the pairs, transitively."""
    first = first.copy()
    while len(left):
        left, right = first[left], first[right]
        apart = left != right
        left, right = left[apart], right[apart]
        np.minimum.at(first, np.maximum(left, right), np.minimum(left, right))
        while len(left) and not np.array_equal(above := first[first], first):
            first = above
    return first


def merged(first: Array | None, other: Array | None) -> Array | None:
    """The sets that two ways of tying rows make together. None ties nothing."""
    if first is None or other is None:
        return other if first is None else first
    tied = np.flatnonzero(other != np.arange(len(other), dtype=np.int32))
    return linked(first, tied, other[tied])


def tally(codes: Array, count: int) -> Array:
    """`np.bincount` without its 8-byte copy of the codes."""
    if count > _CHUNK:
        return np.bincount(codes, minlength=count)
    totals = np.zeros(count, np.int64)
    for rows in chunks(len(codes), 4 * _CHUNK if count <= _FEW else _CHUNK):
        some = codes[rows]
        if count <= _FEW:
            totals += [np.count_nonzero(some == code) for code in range(count)]
        else:
            totals += np.bincount(some, minlength=count)
    return totals
