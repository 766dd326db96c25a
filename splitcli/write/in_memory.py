"""Rows that fit in memory: reading them ahead, and taking lines from them in any order."""

from collections import deque
from collections.abc import Iterator
from threading import Event

import numpy as np
import pyarrow as pa

from splitcli.arrays.chunked_take import ChunkedTake, concat_as_views
from splitcli.executors import Threads
from splitcli.limits import LIMITS
from splitcli.write.buckets import ChunkReader, SortedBucket, bucket_count, group_by_size
from splitcli.write.memory import Budget
from splitcli.write.order import Order

_ROW_BYTES = 16  # for a view of each row


def fits_in(room: int, reader: ChunkReader) -> bool:
    """Return whether the rows are expected to fit in `room` bytes. Converted ones may not."""
    return sum(reader.sizes) + _ROW_BYTES * sum(reader.rows) <= room


def preload(
    reader: ChunkReader, is_columnar: bool, room: int, threads: Threads, stop: Event
) -> ChunkReader:
    """Read rows ahead until they take `room` bytes, or until `stop` is set.

    Returns a reader of the same rows, which gives each chunk only once. If they are text, and
    all were read, it has them as `lines`.
    """
    loaded: list[deque[pa.RecordBatch]] = [deque() for _ in reader.rows]
    unread = [iter(reader.read(number)) for number in range(len(loaded))]
    budget = Budget(room)

    def load(numbers: range) -> None:
        for number in numbers:
            while not stop.is_set() and (batch := next(unread[number], None)) is not None:
                loaded[number].append(batch)
                if not budget.reserve(batch.get_total_buffer_size() + _ROW_BYTES * len(batch)):
                    stop.set()

    def read(number: int) -> Iterator[pa.RecordBatch]:
        while loaded[number]:
            yield loaded[number].popleft()
        yield from unread[number]

    threads.map(load, group_by_size(reader.sizes, LIMITS.least_task_bytes), "Ordering")
    if is_columnar or stop.is_set():
        return reader._replace(read=read)
    batches = [batch for own in loaded for batch in own]
    views = concat_as_views([batch.column(0) for batch in batches])
    lines = ChunkedTake(batches[0].schema, [[views]])
    return reader._replace(read=read, lines=lines)


class LinesInMemory:
    """The buckets of a text table that is loaded whole. A line is copied only when it is taken.

    They hold the same rows as those of `Buckets`, so the files have the same bytes.
    """

    def __init__(self, reader: ChunkReader, order: Order) -> None:
        assert reader.lines
        self.count = bucket_count(sum(reader.sizes), is_columnar=False)
        self._lines = reader.lines
        self._order = order
        self._keys = order.sorted_keys(sum(reader.rows))
        first_keys = -(-np.arange(self.count) * order.span // self.count)
        self._starts = [*np.searchsorted(self._keys, first_keys.astype(np.uint32)), None]

    def sort(self, number: int, is_last_use: bool) -> SortedBucket | None:
        """Return one bucket, or None if it is empty."""
        keys = self._keys[self._starts[number] : self._starts[number + 1]]
        if not len(keys):
            return None
        rows = self._order.rows(keys)
        return SortedBucket(self._lines.take, rows, rows)
