"""An external bucket sort of rows, in bounded memory.

The input is read in runs of consecutive rows. Each run is partitioned into buckets, which are
ranges of the output, and each bucket is then sorted on its own. Runs stay in memory while the
budget lasts. The others are written to disk once and read back once.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from threading import Lock
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from splitcli.arrays.chunked_take import ChunkedTake
from splitcli.arrays.interop import running_total, take
from splitcli.arrays.sorting import stable_order
from splitcli.arrays.types import Array
from splitcli.executors import Threads
from splitcli.limits import LIMITS
from splitcli.storage.locations import Location
from splitcli.write.memory import Room, room_beside
from splitcli.write.order import Order

_USUAL_BUCKET_BYTES = 32 << 20
_MOST_RUNS = 256
_MOST_BUCKETS = 1024
_IPC_OPTIONS = pa.ipc.IpcWriteOptions()  # or each stream would read the environment for them


class ChunkReader(NamedTuple):
    """Rows to write, in consecutive chunks that can be read independently."""

    rows: Sequence[int]  # in each chunk
    sizes: Sequence[int]  # about how many bytes each takes in memory
    read: Callable[[int], Iterable[pa.RecordBatch]]  # from a chunk's number to its rows
    lines: ChunkedTake | None = None  # all the rows, if they are text and in memory

    def starts(self) -> Array:
        """Return each chunk's first row and then the total, with shape (chunks + 1,)."""
        return running_total(np.array(self.rows))

    def batches(self, numbers: Iterable[int]) -> Iterator[pa.RecordBatch]:
        for number in numbers:
            yield from self.read(number)


def concat_batches(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    """Join batches, with no copy if there is only one."""
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)


def group_by_size(sizes: Sequence[int], least: int) -> list[range]:
    """Group consecutive items so that each group but the last has a size of at least `least`."""
    groups = []
    start = size_so_far = 0
    for stop, size in enumerate(sizes, 1):
        size_so_far += size
        if size_so_far >= least or stop == len(sizes):
            groups.append(range(start, stop))
            start, size_so_far = stop, 0
    return groups


def runs_of(batches: Iterable[pa.RecordBatch], least_bytes: int) -> Iterator[pa.RecordBatch]:
    """Join consecutive batches so that each run but the last takes at least `least_bytes`."""
    pending: list[pa.RecordBatch] = []
    size = 0
    for batch in batches:
        pending.append(batch)
        size += batch.get_total_buffer_size()
        if size >= least_bytes:
            run = concat_batches(pending)
            pending, size = [], 0
            yield run
    if pending:
        yield concat_batches(pending)


class Partitioned(NamedTuple):
    """A run whose rows are grouped by bucket. Within a bucket they keep the input's order."""

    run: pa.RecordBatch
    keys: Array  # of those rows
    slices: dict[int, slice]  # for each bucket that has rows, where they lie in the run


def partition(run: pa.RecordBatch, keys: Array, span: int, count: int) -> Partitioned:
    """Group a run's rows into `count` buckets, which are equal ranges of the keys below `span`."""
    numbers = (keys.astype(np.int64) * count // span).astype(np.min_scalar_type(count))
    if count > 1:
        by_bucket = stable_order(numbers)
        run, keys = take(run, by_bucket), keys.take(by_bucket)
    bounds = running_total(np.bincount(numbers, minlength=count)).tolist()
    slices = {
        number: slice(start, stop)
        for number, (start, stop) in enumerate(pairwise(bounds))
        if start < stop
    }
    return Partitioned(run, keys, slices)


def spill(rows: pa.RecordBatch, file: pa.NativeFile) -> None:
    """Append rows to a file, as an Arrow stream of their own."""
    with pa.ipc.new_stream(file, rows.schema, options=_IPC_OPTIONS) as stream:
        stream.write_batch(rows)


def read_spilled(file: pa.NativeFile) -> pa.RecordBatch:
    """Read the next rows that `spill` wrote."""
    (rows,) = pa.ipc.open_stream(file)
    return rows


class _Dictionaries(NamedTuple):
    """A run's dictionaries, which stay in memory so that not every bucket's file repeats them."""

    schema: pa.Schema
    values: dict[int, pa.Array]  # by the column's position

    @classmethod
    def of(cls, run: pa.RecordBatch) -> _Dictionaries:
        values = {
            position: column.dictionary
            for position, column in enumerate(run.columns)
            if pa.types.is_dictionary(column.type)
        }
        return cls(run.schema, values)

    def remove_from(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        if not self.values:
            return rows
        columns = rows.columns
        for position in self.values:
            columns[position] = columns[position].indices
        return pa.record_batch(columns, rows.schema.names)

    def restore_to(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        if not self.values:
            return rows
        columns = rows.columns
        for position, values in self.values.items():
            ordered = self.schema.field(position).type.ordered
            columns[position] = pa.DictionaryArray.from_arrays(
                columns[position], values, ordered=ordered, safe=False
            )
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)


class _Bucket:
    """One bucket's share of each run, in memory or on disk. Any thread may add to it."""

    def __init__(self, room: Room) -> None:
        self._room = room
        self._lock = Lock()
        self._held: list[tuple[Array, pa.RecordBatch, int]] = []
        self._spilled: list[tuple[Array, _Dictionaries]] = []
        self._file: Location | None = None

    def hold(self, keys: Array, run: pa.RecordBatch, start: int) -> None:
        # The run is sliced only when it is read, since a slice takes memory for each column.
        self._held.append((keys, run, start))

    def spill(self, keys: Array, rows: pa.RecordBatch, dictionaries: _Dictionaries) -> None:
        with self._lock:
            self._file = self._file or self._room.new_file()
            with (
                pa.OSFile(self._file.path, "ab") as file,
                pa.BufferedOutputStream(file, 1 << 16) as buffered,
            ):
                spill(rows, buffered)
            self._spilled.append((keys, dictionaries))

    def read(self, is_last_use: bool) -> list[tuple[Array, pa.RecordBatch]]:
        """Return each run's keys and rows."""
        shares = [(keys, run.slice(start, len(keys))) for keys, run, start in self._held]
        if self._file:
            with pa.OSFile(self._file.path) as file:
                streams = pa.BufferReader(file.read_buffer())
            if is_last_use:  # the output can take its place, on the disk and in the cache
                self._file.remove()
            for keys, dictionaries in self._spilled:
                shares.append((keys, dictionaries.restore_to(read_spilled(streams))))
        # Threads add runs in any order, which must not show in a joined dictionary.
        return sorted(shares, key=lambda share: int(share[0][0]))


class SortedBucket(NamedTuple):
    take: Callable[[Array], pa.RecordBatch]  # from some of the `positions` to those rows
    positions: Array  # int32 of shape (n,): the bucket's rows, in the order to write them
    rows: Array  # int32 of shape (n,): their row numbers in the table, in that order


class Buckets:
    """All the rows of `reader`, partitioned by their place in `order`.

    `room` is the bytes that may stay in memory, and `scratch` a local folder for the rest.
    """

    def __init__(
        self, reader: ChunkReader, order: Order, is_columnar: bool, room: int, scratch: Location
    ) -> None:
        total = sum(reader.sizes)
        if total >= 3 * room_beside(0):
            room = 0  # keeping a small share of a huge table would save next to nothing
        self.count = bucket_count(total, is_columnar)
        self._reader = reader
        self._order = order
        self._run_bytes = max(total // self.count // 4, total // _MOST_RUNS)
        self._room = Room(room, scratch)
        self._buckets = [_Bucket(self._room) for _ in range(self.count)]

    def fill(self, threads: Threads) -> None:
        """Read every chunk, and put its rows into their buckets."""
        starts = self._reader.starts()

        def add_chunks(numbers: range) -> None:
            first_row = int(starts[numbers.start])
            for run in runs_of(self._reader.batches(numbers), self._run_bytes):
                self._add(run, first_row)
                first_row += run.num_rows

        threads.map(add_chunks, group_by_size(self._reader.sizes, self._run_bytes), "Ordering")

    def _add(self, run: pa.RecordBatch, first_row: int) -> None:
        keys = self._order.keys(np.arange(first_row, first_row + run.num_rows, dtype=np.int32))
        run, keys, slices = partition(run, keys, self._order.span, self.count)
        if self._room.reserve(run.get_total_buffer_size()):
            for number, share in slices.items():
                self._buckets[number].hold(keys[share], run, share.start)
            return
        dictionaries = _Dictionaries.of(run)
        run = dictionaries.remove_from(run)
        for number, share in slices.items():
            self._buckets[number].spill(keys[share], run[share], dictionaries)

    def sort(self, number: int, is_last_use: bool) -> SortedBucket | None:
        """Load and sort one bucket, or return None if it is empty. Its last use frees its file."""
        shares = self._buckets[number].read(is_last_use)
        if not shares:
            return None
        keys = np.concatenate([keys for keys, _ in shares])
        positions = stable_order(keys)
        payload = concat_batches([rows for _, rows in shares])
        rows = self._order.rows(keys.take(positions))
        return SortedBucket(partial(take, payload), positions, rows)


def bucket_count(total_bytes: int, is_columnar: bool) -> int:
    # Each column has a fixed cost in each bucket, which larger buckets spread.
    least = 4 * LIMITS.least_bucket_bytes if is_columnar else LIMITS.least_bucket_bytes
    size = min(max(total_bytes // 128, least), _USUAL_BUCKET_BYTES)
    size = max(size, total_bytes // _MOST_BUCKETS)
    return max(1, -(-total_bytes // size))
