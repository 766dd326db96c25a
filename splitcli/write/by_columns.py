"""The route that copies a columnar table a block of whole columns at a time.

A block is decoded, reordered and encoded while it is at hand, so the table never has to fit in
memory. Only the encoded pages wait, until their row group has all its columns.
"""

from collections.abc import Callable, Sequence
from functools import partial
from operator import call
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from splitcli.arrays.sorting import row_slices
from splitcli.arrays.types import Array
from splitcli.executors import Threads
from splitcli.formats.base import Chunk
from splitcli.formats.writing import Block, Decoded, Encode
from splitcli.limits import LIMITS
from splitcli.storage.locations import Location
from splitcli.write.memory import Budget, Room, room_beside
from splitcli.write.order import Order
from splitcli.write.sinks import Outputs, Sink

_HEAVY_TASK_BYTES = 12 << 20
_PRELOADED_BYTES = 160 << 20


class _RowGroup(NamedTuple):
    sink: Sink
    number: int  # within its part
    rows: Array  # int32 row numbers, in the order to write them


def fits_by_columns(blocks: Sequence[Block], rows: int) -> bool:
    """Return whether there are blocks, and this route can copy them within the memory budget."""
    if not blocks or rows > LIMITS.most_rows_by_columns:
        return False
    return room_beside(max(block.peak for block in blocks)) >= 0


def _group_rows(chunks: Sequence[Chunk], blocks: Sequence[Block], rows: int) -> int:
    """Return the rows in a row group of the output: as in the input, within limits."""
    least = rows * LIMITS.least_group_bytes // sum(block.size for block in blocks)
    # Small row groups let threads share a heavy block.
    limits = [rows * _HEAVY_TASK_BYTES // block.size for block in blocks if not block.is_light]
    return min(max(least, *(chunk.rows for chunk in chunks)), LIMITS.most_group_rows, *limits)


class ByColumns:
    """Copies `blocks`, which together hold every column of `chunks`.

    A light block is one thread's work. A heavy block is shared among all threads, by row group.
    """

    def __init__(self, chunks: Sequence[Chunk], blocks: Sequence[Block], shard_rows: int) -> None:
        self.blocks = blocks
        self._decoded: dict[int, Decoded] = {}  # ahead of their turn, by number
        self.rows = sum(chunk.rows for chunk in chunks)
        self.group_rows = max(1, min(_group_rows(chunks, blocks, self.rows), shard_rows))

    def preload(self, stop: Event) -> None:
        """Decode the first light blocks on this thread, until `stop` is set or enough wait."""
        budget = Budget(min(_PRELOADED_BYTES, room_beside(0) // 4))
        for number, block in enumerate(self.blocks):
            if stop.is_set() or not (block.is_light and budget.reserve(block.size)):
                return
            self._decoded[number] = block.read(Threads().at_most(1))

    def _read(self, number: int, threads: Threads, first_rows: Array) -> Encode:
        decoded = self._decoded.pop(number, None) or self.blocks[number].read(threads)
        return decoded(first_rows)

    def write(
        self, order: Order | None, scratch: Location, threads: Threads, outputs: Outputs
    ) -> None:
        """Hand each sink its rows in `order`. A turn is one block of one row group."""
        groups = self._row_groups(order, outputs, threads)
        if not groups:
            return
        blocks = self.blocks
        room = Room(room_beside(max(block.peak for block in blocks)), scratch)
        light = [number for number, block in enumerate(blocks) if block.is_light]
        heavy = [number for number, block in enumerate(blocks) if not block.is_light]

        def deliver(number: int, encode: Encode, group: _RowGroup) -> None:
            encoded = encode(group.rows)
            stored = encoded._replace(pages=room.keep(list(encoded.pages)))
            finished_rows = len(group.rows) if number == len(blocks) - 1 else 0
            group.sink.put_columns(group.number * len(blocks) + number, stored, finished_rows)

        def copy_light(number: int) -> None:
            own = threads.at_most(1) if len(blocks) > 1 else threads
            own.map(partial(deliver, number, self._read(number, own, groups[0].rows)), groups)

        # Heavy blocks go last, so that the files are written while they are encoded. Reading one
        # leaves threads idle, so the first is read beside the light ones.
        reads = [partial(self._read, number, threads, groups[0].rows) for number in heavy]
        jobs: list[Callable[[], Any]] = [*reads[:1]]
        jobs += [partial(copy_light, number) for number in light]
        readers = min((blocks[number].most_readers for number in light), default=1)
        ready = threads.at_most(readers).map(call, jobs, "Ordering" if heavy else "Writing")[:1]
        for number, read in zip(heavy, reads, strict=True):
            # No variable holds the block, so it is freed before the next is read.
            threads.map(
                partial(deliver, number, ready.pop() if ready else read()), groups, "Writing"
            )

    def _row_groups(
        self, order: Order | None, outputs: Outputs, threads: Threads
    ) -> list[_RowGroup]:
        """Return the row groups of all parts: each part's first, then each one's second, ..."""
        keys = order.sorted_keys(self.rows) if order else np.arange(self.rows, dtype=np.int32)

        def rows_by_part(some: slice) -> list[Array]:
            rows = order.rows(keys[some]) if order else keys[some]
            return [rows.compress(selection.mask(rows)) for selection, _ in outputs]

        selected = threads.map(rows_by_part, list(row_slices(self.rows, 1 << 18)))
        groups = []
        for position, (_, sink) in enumerate(outputs):
            rows = np.concatenate([by_part[position] for by_part in selected])
            if len(rows):
                split = np.array_split(rows, -(-len(rows) // self.group_rows))
                groups += [_RowGroup(sink, number, group) for number, group in enumerate(split)]
        return sorted(groups, key=lambda group: group.number)
