"""Which bytes of a block of delimited text lie inside quotes, as Python's `csv` would read it.

The work is done on bitmaps, 64 bytes to a word.
"""

import numpy as np

from splitcli.arrays.bridge import Array

QUOTE, SPACE, CR, LF = b'" \r\n'


def _pack(flags: Array) -> Array:
    words = np.zeros(len(flags) // 64 + 1, "<u8")
    packed = np.packbits(flags, bitorder="little")
    words.view(np.uint8)[: len(packed)] = packed
    return words


def _unpack(words: Array, count: int) -> Array:
    return np.unpackbits(words.view(np.uint8), count=count, bitorder="little").view(bool)


def _after(words: Array) -> Array:
    """Flags the byte that follows each flagged one."""
    moved = words << 1
    moved[1:] |= words[:-1] >> 63
    return moved


def _between(toggles: Array) -> Array:
    """Flags from each odd toggle up to, but not with, the next."""
    inside = toggles.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        inside ^= inside << shift
    inside[1:] ^= np.bitwise_xor.accumulate(-(inside[:-1] >> 63))
    return inside


def _toggles_among_strays(is_quote: Array, starts_cell: Array) -> Array:
    """The quotes that open or close a cell, when some are plain text, as in `5" disk`.

    An even run of quotes changes nothing. An odd run at the start of a cell flips inside and
    outside. Any other odd run leaves the reader outside.
    """
    quotes = np.flatnonzero(is_quote)
    firsts = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
    lengths = np.diff(firsts, append=len(quotes))
    odd = lengths % 2 == 1
    runs, lengths = quotes[firsts[odd]], lengths[odd]
    flips = starts_cell[runs]
    flipped = np.cumsum(flips)
    inside = (flipped - np.maximum.accumulate(flipped * ~flips)) % 2 == 1
    changes = np.diff(inside, prepend=False)
    toggles = np.zeros(len(is_quote), bool)
    toggles[np.where(inside, runs, runs + lengths - 1)[changes]] = True
    return _pack(toggles)


def outside_quotes(data: Array, is_mark: Array, spaced: bool) -> tuple[Array, int | None]:
    """Flags the bytes outside quotes, and finds the first quote that was probably left open.

    Such a quote runs over a line end and is closed by the opening quote of some later cell.
    """
    is_quote = data == QUOTE
    quotes, marks = _pack(is_quote), _pack(is_mark)
    starts = _after(marks)
    starts[0] |= 1
    if spaced:
        spaces, reached = _pack(data == SPACE), starts
        while (reached := _after(reached & spaces)).any():
            starts |= reached
    toggles, inside = quotes, _between(quotes)
    if (quotes & inside & ~starts & ~_after(quotes)).any():
        toggles = _toggles_among_strays(is_quote, _unpack(starts, len(data)))
        inside = _between(toggles)
    runs_on = _after(toggles & ~inside) & ~marks & ~quotes
    left_open = None
    if runs_on.any():
        follower = np.flatnonzero(_unpack(runs_on, len(data)))
        follower = follower[(data[follower] != CR) & (data[follower] != SPACE)]
        if len(follower):
            openers = np.flatnonzero(_unpack(toggles & inside & starts, len(data)))
            opener = openers[np.maximum(np.searchsorted(openers, follower) - 1, 0)]
            line_ends = np.flatnonzero((data == LF) | (data == CR))
            spans_lines = np.searchsorted(line_ends, opener) < np.searchsorted(line_ends, follower)
            left_open = int(opener[spans_lines][0]) if spans_lines.any() else None
    return _unpack(~inside, len(data)), left_open
