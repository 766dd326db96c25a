"""Which rows each output takes."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from splitcli.arrays.bridge import Array
from splitcli.route.sinks import Sink

WAVE_SIZE = 12  # each part has a file open, and a code for every row in memory


class Selection(NamedTuple):
    """The rows of one output: those with the code or, with none, all that are not dropped."""

    name: str
    codes: Array
    code: int | None

    def flags(self, rows: Array | slice) -> Array:
        codes = self.codes[rows] if isinstance(rows, slice) else self.codes.take(rows)
        return np.asarray(codes >= 0 if self.code is None else codes == self.code)


Outputs = list[tuple[Selection, Sink]]
Write = Callable[[Outputs], None]


def waves(selections: Iterable[Selection]) -> Iterator[list[Selection]]:
    remaining = iter(selections)
    while wave := list(islice(remaining, WAVE_SIZE)):
        yield wave
