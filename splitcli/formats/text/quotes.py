"""Which bytes of a block of delimited text lie inside quotes, as Python's `csv` would read it."""

import numpy as np

from splitcli.arrays.bitmaps import after, between, pack, positions, unpack
from splitcli.arrays.types import Array

QUOTE, SPACE, CR, LF = b'" \r\n'


def _toggles_among_strays(quotes: Array, starts_cell: Array) -> Array:
    """The quotes that open or close a cell, when some are plain text, as in `5" disk`.

    An even run of quotes changes nothing. An odd run at the start of a cell flips inside and
    outside. Any other odd run leaves the reader outside.
    """
    firsts = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
    lengths = np.diff(firsts, append=len(quotes))
    odd = lengths % 2 == 1
    runs, lengths = quotes[firsts[odd]], lengths[odd]
    flips = starts_cell[runs]
    flipped = np.cumsum(flips)
    inside = (flipped - np.maximum.accumulate(flipped * ~flips)) % 2 == 1
    changes = np.diff(inside, prepend=False)
    toggles = np.zeros(len(starts_cell), bool)
    toggles[np.where(inside, runs, runs + lengths - 1)[changes]] = True
    return pack(toggles)[:-1]


def _left_open(data: Array, openers: Array, followers: Array) -> int | None:
    """The first quote that runs over a line end, and is closed by a later cell's opening quote."""
    followers = followers[(data[followers] != CR) & (data[followers] != SPACE)]
    if not len(followers):
        return None
    opener = openers[np.maximum(np.searchsorted(openers, followers) - 1, 0)]
    line_ends = np.flatnonzero((data == LF) | (data == CR))
    spans_lines = np.searchsorted(line_ends, opener) < np.searchsorted(line_ends, followers)
    return int(opener[spans_lines][0]) if spans_lines.any() else None


def outside_quotes(data: Array, marks: Array, spaced: bool) -> tuple[Array, int | None]:
    """A bitmap of the bytes outside quotes, and the first quote that was probably left open.

    `marks` is a bitmap of the separators and line ends, wherever they are.
    """
    quotes, starts = pack(data == QUOTE), after(marks)
    starts[0] |= 1
    if spaced:
        spaces, reached = pack(data == SPACE), starts
        while (reached := after(reached & spaces)).any():
            starts |= reached
    toggles, inside = quotes, between(quotes)
    if (quotes & inside & ~(starts | after(quotes))).any():
        toggles = _toggles_among_strays(positions(quotes), unpack(starts))
        inside = between(toggles)
    outside = ~inside
    runs_on = after(toggles & outside) & ~(marks | quotes)
    if not runs_on.any():
        return outside, None
    followers = positions(runs_on)
    openers = positions(toggles & inside & starts)
    return outside, _left_open(data, openers, followers[followers < len(data)])
