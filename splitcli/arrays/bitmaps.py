"""Bitmaps with a bit for each byte of a block of text, as in simdjson.

A bitmap is little-endian uint64 of shape (bytes // 64 + 1,), so it has at least one spare bit.
"""

import numpy as np

from splitcli.arrays.types import Array, Mask


def pack(flags: Mask) -> Array:
    words = np.zeros(len(flags) // 64 + 1, "<u8")
    packed = np.packbits(flags, bitorder="little")
    words.view(np.uint8)[: len(packed)] = packed
    return words


def unpack(words: Array) -> Mask:
    return np.unpackbits(words.view(np.uint8), bitorder="little").view(bool)


def count(words: Array) -> int:
    return int(np.bitwise_count(words).sum(dtype=np.uint32))


def rank(words: Array, positions: Array) -> Array:
    """How many bits are set before each position."""
    counts = np.bitwise_count(words)
    at = positions >> 6
    from_there = np.bitwise_count(words.take(at) >> (positions & 63).astype(np.uint64))
    return np.asarray(np.cumsum(counts, dtype=np.int32).take(at) - from_there)


def positions(words: Array) -> Array:
    """The positions of the set bits, ascending."""
    if count(words) > 2 * len(words):
        return np.flatnonzero(unpack(words))
    octets = words.view(np.uint8)
    used = np.flatnonzero(octets != 0)
    found = np.flatnonzero(unpack(octets.take(used)))
    return np.asarray(used.take(found >> 3) << 3 | found & 7)


def after(words: Array) -> Array:
    """Move every bit to the next position."""
    moved = words << 1
    moved[1:] |= words[:-1] >> 63
    return moved


def before(words: Array) -> Array:
    """Move every bit to the previous position."""
    moved = words >> 1
    moved[:-1] |= words[1:] << 63
    return moved


def between(toggles: Array) -> Array:
    """Prefix XOR: set the bits from each opening toggle up to, but excluding, its closing one."""
    inside = toggles.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        inside ^= inside << shift
    inside[1:] ^= np.bitwise_xor.accumulate(-(inside[:-1] >> 63))
    return inside
