"""Vectorised hashes of Arrow values. Ledgers store them, so they must never change.

A hash is one or two independent 64-bit words, called lanes, and every function returns uint64 of
shape (lanes, values). Short values go through a multiply-xorshift mixer eight bytes at a time,
and long ones through XXH3-128. The cost is linear in the bytes.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import xxhash

from splitcli.arrays.interop import (
    list_items,
    offsets_of,
    present,
    ranges,
    running_total,
    take,
    to_numpy,
)
from splitcli.arrays.types import Array, Counts, Hashes

_LANE_SEEDS = np.array([[0x243F6A8885A308D3], [0x13198A2E03707344]], np.uint64)
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
_LONG = 192  # from here on, a call to xxhash for each value beats NumPy's word-by-word passes
_ZEROS = np.zeros(_LONG, np.uint8)
_NULL = np.uint64(0xA4093822299F31D0)


def mix(state: Hashes) -> Hashes:
    """Scramble 64-bit words in place, so that each bit depends on all."""
    state *= np.uint64(0xBF58476D1CE4E5B9)
    state ^= state >> 32
    state *= np.uint64(0x94D049BB133111EB)
    state ^= state >> 29
    return state


def hash_words(words: Array, lanes: int = 1) -> Hashes:
    """Hash integers of shape (values,)."""
    return mix(words.astype(np.uint64, copy=False) ^ _LANE_SEEDS[:lanes])


_BY_LENGTH = hash_words(np.arange(_LONG + 1), 2)


def _windows(data: Array, starts: Array, size: int) -> Array:
    """Read `size` bytes at each start as uint64 of shape (starts, size / 8), padded with zeros."""
    fits = len(data) - size + 1
    if starts.max(initial=0) < fits:
        kind = "<u8" if size == 8 else f"V{size}"
        windows = np.ndarray(fits, kind, data, strides=(1,))[starts.astype(np.intp, copy=False)]
        return np.asarray(windows.view("<u8").reshape(len(starts), size // 8))
    # Only the end is padded, since a copy of it all would cost more than the rest of the work.
    late = np.flatnonzero(starts >= fits)
    end = np.append(data[-size:], _ZEROS[:size])
    words = _windows(data if fits > 0 else end, np.minimum(starts, max(fits - 1, 0)), size)
    words[late] = _windows(end, starts[late] - max(fits - 1, 0), size)
    return words


def first_bytes(data: Array, starts: Array, lengths: Counts) -> Array:
    """Read up to eight bytes of each span of uint8 `data`, as uint64 of shape (spans,)."""
    words = _windows(data, starts, 8)[:, 0]
    if lengths.min(initial=8) < 8:
        words &= _LOW_BYTES.take(lengths, mode="clip")
    return words


def _hash_beginnings(data: Array, starts: Array, lengths: Counts, most: int) -> Hashes:
    """A weaker one-lane hash of the first `most` bytes of each span."""
    size = max(8, -(-min(most, int(lengths.max(initial=0))) // 8) * 8)
    words = _windows(data, starts, size)
    masks = _LOW_BYTES.take(np.arange(size + 1)[:, None] - np.arange(0, size, 8), mode="clip")
    words &= masks.take(lengths, axis=0, mode="clip")
    mix(words)  # which keeps 0, so the size of the window makes no difference
    state: Array = words[:, 0]
    for at in range(1, size // 8):
        state = state + words[:, at] * (_BY_LENGTH[0, at] | 1)
    return state[None]


def hash_spans(
    data: Array, starts: Array, lengths: Counts, lanes: int = 1, most: int | None = None
) -> Hashes:
    """Hash each span of uint8 `data`. With `most`, hash only that many bytes, in one lane."""
    if most:
        return _hash_beginnings(data, starts, lengths, most)
    hashes: Array = _BY_LENGTH[:lanes].take(lengths, axis=1, mode="clip")
    long = np.flatnonzero(lengths > _LONG)
    if len(long):
        view = data.data
        spans = zip(starts[long].tolist(), (starts + lengths)[long].tolist(), strict=True)
        digests = b"".join([xxhash.xxh3_128_digest(view[start:end]) for start, end in spans])
        hashes[:, long] = np.frombuffer(digests, "<u8").reshape(-1, 2).T[:lanes]
        lengths = np.where(lengths > _LONG, 0, lengths)
    rows: Array | slice = slice(None)
    state, left, at = hashes, lengths.astype(np.intp), starts.astype(np.intp)
    shortest, longest = int(left.min(initial=_LONG)), int(left.max(initial=0))
    common = shortest // 8 * 8 if longest and shortest >= 16 else 0
    if common:  # the words that every span has are fetched at once, which is faster
        for words in _windows(data, at, common).T:
            state ^= words
            mix(state)
    for done in range(common, longest, 8):
        if shortest <= done:
            hashes[:, rows] = state
            going = np.flatnonzero(left > done)
            rows = going if isinstance(rows, slice) else rows[going]
            state, left, at = state.take(going, axis=1), left[going], at[going]
            shortest = int(left.min())
        state ^= first_bytes(data[done:], at, left - done)
        mix(state)
    hashes[:, rows] = state
    return hashes


def combine(hashes: Iterable[Hashes]) -> Hashes:
    """Combine hashes of one shape into one, which depends on their order."""
    columns = iter(hashes)
    state = next(columns)
    for column in columns:
        state = mix(state) + column
    return state


def hash_values(array: pa.Array, lanes: int = 1, most: int | None = None) -> Hashes:
    """Hash an array of any type. With `most`, only about that many bytes of a value count."""
    hashes = _hash_present(array, lanes, most)
    if array.null_count:
        hashes[:, ~present(array)] = _NULL
    return hashes


def _hash_present(array: pa.Array, lanes: int, most: int | None) -> Hashes:
    """Hash by the array's type. What a null gets is arbitrary."""
    kind, types = array.type, pa.types
    if array.null_count == len(array):
        return np.zeros((lanes, len(array)), np.uint64)
    if isinstance(kind, pa.BaseExtensionType):
        return hash_values(array.storage, lanes, most)
    if types.is_dictionary(kind):
        by_value = hash_values(array.dictionary, lanes, most)
        return by_value.take(to_numpy(array.indices), axis=1, mode="clip")
    if types.is_struct(kind):
        return combine(hash_values(child, lanes, most) for child in array.flatten())
    if types.is_nested(kind):
        return _hash_lists(array, lanes, most)
    if types.is_primitive(kind):
        values = to_numpy(array)
        return hash_words(values.view(f"u{values.itemsize}"), lanes)
    if types.is_decimal(kind) or types.is_fixed_size_binary(kind):
        starts = (array.offset + np.arange(len(array))) * kind.byte_width
        data = np.frombuffer(array.buffers()[1], np.uint8)
        return hash_spans(data, starts, np.full(len(array), kind.byte_width), lanes)
    data, offsets = offsets_of(array)
    return hash_spans(data, offsets[:-1], np.diff(offsets), lanes, most)


def _hash_lists(array: pa.Array, lanes: int, most: int | None) -> Hashes:
    """Hash each list as the sum of its items' hashes, each mixed with its position."""
    items, lengths = list_items(array)
    if most:
        starts, lengths = running_total(lengths)[:-1], np.minimum(lengths, most // 2)
        items = take(items, ranges(starts, lengths))
    placed = mix(hash_values(items, lanes, most) + hash_words(ranges(0 * lengths, lengths), lanes))
    sums = np.zeros((lanes, len(items) + 1), np.uint64)
    np.cumsum(placed, axis=1, out=sums[:, 1:])
    return mix(np.diff(sums[:, running_total(lengths)]) + hash_words(lengths, lanes))
