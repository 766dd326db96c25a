"""Reordering in bounded memory.

Rows are scattered into buckets by their place in the output, and each bucket is then sorted on
its own. Past a budget, the scattered rows wait on disk.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from splitcli.arrays.bridge import Array, running_total, take
from splitcli.arrays.sorting import stable_order
from splitcli.executors import Threads
from splitcli.formats.base import Gather, Piece
from splitcli.route.memory import Room, room_beside, room_for
from splitcli.route.order import Order
from splitcli.storage.places import Place

LEAST_BUCKET_BYTES, _USUAL_BUCKET_BYTES = 4 << 20, 32 << 20
_MOST_RUNS, _MOST_BUCKETS = 256, 1024
Payloads = Callable[[int], Iterator[pa.RecordBatch]]


class Run(NamedTuple):
    """Consecutive input rows, grouped by bucket."""

    held: pa.RecordBatch | str  # or the file that they were spilled to
    keys: Array
    bounds: Array

    def bucket(self, number: int) -> pa.RecordBatch:
        if isinstance(self.held, str):
            with pa.OSFile(self.held) as file:
                return pa.ipc.open_file(file).get_batch(number)
        start, stop = self.bounds[number : number + 2].tolist()
        return self.held.slice(start, stop - start)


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
    def __init__(self, order: Order, pieces: Sequence[Piece], count: int, scratch: Place) -> None:
        self.order, self.sizes, self.count = order, [piece.size for piece in pieces], count
        total = sum(self.sizes)
        self.run_bytes = max(total // count // 4, total // _MOST_RUNS)
        self.runs: list[Run] = []
        # Keeping a small share of a huge table in memory would save next to nothing.
        self.room = Room(room_for(pieces) * (total < 3 * room_beside(0)), scratch)

    def fill(self, payloads: Payloads, starts: Array, threads: Threads) -> None:
        def scatter(pieces: range) -> list[Run]:
            runs, pending, first, size = [], [], int(starts[pieces[0]]), 0
            for batch in (batch for piece in pieces for batch in payloads(piece)):
                pending.append(batch)
                if (size := size + batch.get_total_buffer_size()) >= self.run_bytes:
                    runs.append(self._run(joined(pending), first))
                    pending, first, size = [], first + len(runs[-1].keys), 0
            return [*runs, self._run(joined(pending), first)] if pending else runs

        results = threads.map(scatter, stretches(self.sizes, self.run_bytes), "Ordering")
        self.runs = [run for runs in results for run in runs]

    def _run(self, batch: pa.RecordBatch, first: int) -> Run:
        keys = self.order.keys(np.arange(first, first + batch.num_rows, dtype=np.int32))
        buckets = (keys.astype(np.int64) * self.count // self.order.span).astype(np.uint16)
        if self.count > 1:
            order = stable_order(buckets)
            batch, keys = take(batch, order), keys.take(order)
        run = Run(batch, keys, running_total(np.bincount(buckets, minlength=self.count)))
        if self.room.take(batch.get_total_buffer_size()):
            return run
        path = self.room.new_file().path
        with pa.ipc.new_file(path, batch.schema) as file:
            for number in range(self.count):
                file.write_batch(run.bucket(number))
        return run._replace(held=path)

    def sorted(self, number: int) -> Bucket | None:
        runs = [run for run in self.runs if run.bounds[number] < run.bounds[number + 1]]
        if not runs:
            return None
        keys = np.concatenate([run.keys[slice(*run.bounds[number : number + 2])] for run in runs])
        payload, order = joined([run.bucket(number) for run in runs]), stable_order(keys)
        return Bucket(partial(take, payload), order, self.order.rows(keys.take(order)))
