"""A flag for each byte of a block, 64 to a word. There is room for at least one more."""

import numpy as np

from splitcli.arrays.types import Array


def pack(flags: Array) -> Array:
    words = np.zeros(len(flags) // 64 + 1, "<u8")
    packed = np.packbits(flags, bitorder="little")
    words.view(np.uint8)[: len(packed)] = packed
    return words


def unpack(words: Array) -> Array:
    return np.unpackbits(words.view(np.uint8), bitorder="little").view(bool)


def count(words: Array) -> int:
    return int(np.bitwise_count(words).sum(dtype=np.uint32))


def positions(words: Array) -> Array:
    """Where the flags are, ascending."""
    if count(words) > 2 * len(words):
        return np.flatnonzero(unpack(words))
    octets = words.view(np.uint8)
    used = np.flatnonzero(octets != 0)
    found = np.flatnonzero(unpack(octets.take(used)))
    return np.asarray(used.take(found >> 3) << 3 | found & 7)


def after(words: Array) -> Array:
    """Flags the byte that follows each flagged one."""
    moved = words << 1
    moved[1:] |= words[:-1] >> 63
    return moved


def between(toggles: Array) -> Array:
    """Flags from each odd toggle up to, but not with, the next."""
    inside = toggles.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        inside ^= inside << shift
    inside[1:] ^= np.bitwise_xor.accumulate(-(inside[:-1] >> 63))
    return inside
