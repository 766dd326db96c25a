"""Where the strings and brackets of some JSON text are, found without parsing it.

As in simdjson, a prefix XOR over a bitmap of the unescaped quotes marks the bytes inside strings.
The cost is linear in the bytes.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from splitcli.arrays import bitmaps
from splitcli.arrays.types import Array, Mask


class Brackets(NamedTuple):
    """The square and curly brackets outside strings. Each array has shape (brackets,)."""

    positions: Array
    opens: Mask
    depths: Array  # just after the bracket


class JsonIndex:
    """An index of uint8 `data`, which must begin outside any string.

    backslashes: the position of each backslash
    quotes: the position of each quote that opens or closes a string
    """

    def __init__(self, data: Array) -> None:
        self.data = data
        self.backslashes = bitmaps.positions(bitmaps.pack(data == ord("\\")))
        # In a run of backslashes, every other one escapes the byte after it.
        count = np.arange(len(self.backslashes))
        starts_run = np.diff(self.backslashes, prepend=-2) > 1
        place_in_run = count - np.maximum.accumulate(count * starts_run)
        escaped = self.backslashes[place_in_run & 1 == 0] + 1
        is_quote = data == ord('"')
        is_quote[escaped[escaped < len(data)]] = False
        self._quote_bits = bitmaps.pack(is_quote)
        self._outside_strings = ~bitmaps.between(self._quote_bits)

    @cached_property
    def quotes(self) -> Array:
        return bitmaps.positions(self._quote_bits)

    def quotes_before(self, positions: Array) -> Array:
        """How many of `quotes` come before each position."""
        return bitmaps.rank(self._quote_bits, positions)

    def outside_strings(self, flags: Mask) -> Array:
        """The positions of the flagged bytes that lie in no string."""
        return bitmaps.positions(bitmaps.pack(flags) & self._outside_strings)

    @cached_property
    def brackets(self) -> Brackets:
        curly = self.data | 0x20  # square brackets become curly ones
        positions = self.outside_strings((curly == ord("{")) | (curly == ord("}")))
        opens = curly[positions] == ord("{")
        return Brackets(positions, opens, np.cumsum(np.where(opens, 1, -1)))

    def enclosing(self, positions: Array) -> tuple[Array, Array]:
        """The opening and closing bracket around each position, in text that is valid JSON."""
        brackets, opens, depths = self.brackets
        # In the order of depth and then position, each opening bracket is next to its closing one.
        keys = np.sort((depths + ~opens) << 32 | brackets)
        wanted = depths[np.searchsorted(brackets, positions) - 1] << 32 | positions
        closing = np.searchsorted(keys, wanted)
        return keys[closing - 1] & 0xFFFFFFFF, keys[closing] & 0xFFFFFFFF
