"""Reordering with nothing moved first, when every row is at hand."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from splitcli.arrays.pile import Pile, is_mostly_text, piled
from splitcli.executors import Threads
from splitcli.formats.base import Piece
from splitcli.formats.writing import Gather, Output
from splitcli.route.buckets import Bucket, Payloads
from splitcli.route.order import Order

_LONG_ROW_BYTES = 256


class Gathered:
    """The buckets that `Scattered` would make, so the bytes written are the same either way."""

    def __init__(self, order: Order, gather: Gather, rows: int, count: int) -> None:
        self.order, self.gather, self.keys = order, gather, order.sorted_keys(rows)
        firsts = np.array([-(-number * order.span // count) for number in range(count)], "u4")
        self.bounds = [*np.searchsorted(self.keys, firsts), rows]

    def sorted(self, number: int, is_last_use: bool) -> Bucket | None:
        rows = self.order.rows(self.keys[self.bounds[number] : self.bounds[number + 1]])
        return Bucket(self.gather, rows, rows) if len(rows) else None


@contextmanager
def gathering(
    pieces: Sequence[Piece], output: Output, payloads: Payloads, threads: Threads
) -> Iterator[Gather | None]:
    """A way to any row, where that is cheaper than scattering them all."""
    with output.in_place(pieces) as gather:
        if gather is None and (schema := _schema_of_long_text(pieces, payloads)):
            every = range(len(pieces))
            read = threads.map(lambda at: list(map(piled, payloads(at))), every, "Ordering")
            gather = Pile(schema, [batch for batches in read for batch in batches]).take
        yield gather


def _schema_of_long_text(pieces: Sequence[Piece], payloads: Payloads) -> pa.Schema | None:
    if sum(piece.size - _LONG_ROW_BYTES * piece.rows for piece in pieces) < 0:
        return None
    first = next(payloads(next(at for at, piece in enumerate(pieces) if piece.rows)))
    return first.schema if is_mostly_text(first) else None
