"""Reordering in bounded memory.

Rows are scattered into buckets by their place in the output, and each bucket is then sorted on
its own. Past a budget, the scattered rows wait on disk.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from splitcli.arrays.bridge import Array, running_total, take
from splitcli.arrays.sorting import stable_order
from splitcli.executors import Threads
from splitcli.formats.writing import Gather
from splitcli.route.memory import Room, room_beside
from splitcli.route.order import Order
from splitcli.route.unsorted import Unsorted, strip
from splitcli.storage.places import Place

LEAST_BUCKET_BYTES, _USUAL_BUCKET_BYTES = 4 << 20, 32 << 20
_MOST_RUNS, _MOST_BUCKETS = 256, 1024
Payloads = Callable[[int], Iterator[pa.RecordBatch]]


def joined(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)


def stretches(sizes: Sequence[int], least: int) -> list[range]:
    """Consecutive items, grouped until each group has that size."""
    groups, start, held = [], 0, 0
    for at, size in enumerate(sizes, 1):
        if (held := held + size) >= least or at == len(sizes):
            groups.append(range(start, at))
            start, held = at, 0
    return groups


class Bucket(NamedTuple):
    gather: Gather
    positions: Array  # of its rows, for `gather`, in the order to write them
    rows: Array  # their numbers in the table, in that order


def bucket_count(total: int, is_columnar: bool) -> int:
    # Each column has a fixed cost in each bucket, which larger buckets spread.
    least = LEAST_BUCKET_BYTES * (4 if is_columnar else 1)
    size = min(max(total // 128, least), _USUAL_BUCKET_BYTES)
    return max(1, -(-total // max(size, total // _MOST_BUCKETS)))


class Scattered:
    def __init__(
        self, order: Order, sizes: Sequence[int], count: int, room: int, scratch: Place
    ) -> None:
        self.order, self.sizes, self.count = order, sizes, count
        total = sum(self.sizes)
        self.run_bytes = max(total // count // 4, total // _MOST_RUNS)
        # Keeping a small share of a huge table in memory would save next to nothing.
        self.room = Room(room * (total < 3 * room_beside(0)), scratch)
        self.buckets = [Unsorted(self.room) for _ in range(count)]

    def fill(self, payloads: Payloads, starts: Array, threads: Threads) -> None:
        def scatter(pieces: range) -> None:
            pending, first, size = [], int(starts[pieces[0]]), 0
            for batch in (batch for piece in pieces for batch in payloads(piece)):
                pending.append(batch)
                if (size := size + batch.get_total_buffer_size()) >= self.run_bytes:
                    self._scatter(joined(pending), first)
                    pending, first, size = [], first + sum(map(len, pending)), 0
            if pending:
                self._scatter(joined(pending), first)

        threads.map(scatter, stretches(self.sizes, self.run_bytes), "Ordering")

    def _scatter(self, run: pa.RecordBatch, first: int) -> None:
        keys = self.order.keys(np.arange(first, first + run.num_rows, dtype=np.int32))
        numbers = (keys.astype(np.int64) * self.count // self.order.span).astype(np.uint16)
        if self.count > 1:
            order = stable_order(numbers)
            run, keys = take(run, order), keys.take(order)
        bounds = running_total(np.bincount(numbers, minlength=self.count)).tolist()
        stripped = None
        if not self.room.take(run.get_total_buffer_size()):
            run, stripped = strip(run)
        for bucket, (start, stop) in zip(self.buckets, pairwise(bounds), strict=True):
            if start < stop and stripped:
                bucket.spill(keys[start:stop], run[start:stop], stripped)
            elif start < stop:
                bucket.hold(keys[start:stop], run, start)

    def sorted(self, number: int, is_last_use: bool) -> Bucket | None:
        if not (arrived := self.buckets[number].read(is_last_use)):
            return None
        keys = np.concatenate([keys for keys, _ in arrived])
        payload, order = joined([batch for _, batch in arrived]), stable_order(keys)
        return Bucket(partial(take, payload), order, self.order.rows(keys.take(order)))
