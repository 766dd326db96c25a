"""Copying a columnar table a few columns at a time.

Whole columns are decoded, reordered and encoded while they are at hand, so the table never has to
fit in memory. A file holds its rows in groups, and all but the first wait for the last columns.
"""

from collections.abc import Callable, Sequence
from functools import partial
from operator import call
from typing import Any, NamedTuple

import numpy as np

from splitcli.arrays.bridge import Array
from splitcli.arrays.sorting import chunks
from splitcli.executors import Threads
from splitcli.formats.base import Piece
from splitcli.formats.writing import Block, Encode
from splitcli.route.memory import Room, room_beside
from splitcli.route.order import Order
from splitcli.route.selections import Outputs
from splitcli.route.sinks import Sink
from splitcli.storage.places import Place

MOST_GROUP_ROWS = 1 << 20
_LEAST_GROUP_BYTES, _HEAVY_TASK_BYTES = 64 << 20, 12 << 20
MOST_ROWS = 1 << 24  # every output lists its rows


class _Group(NamedTuple):
    sink: Sink
    number: int
    rows: Array


def suits(pieces: Sequence[Piece], blocks: Sequence[Block]) -> bool:
    rows = sum(piece.rows for piece in pieces)
    return bool(blocks) and rows <= MOST_ROWS and room_beside(max(b.peak for b in blocks)) >= 0


def _group_rows(pieces: Sequence[Piece], blocks: Sequence[Block], rows: int) -> int:
    """As in the input, within limits. Small groups let threads share a heavy block."""
    least = rows * _LEAST_GROUP_BYTES // sum(block.size for block in blocks)
    limits = [rows * _HEAVY_TASK_BYTES // block.size for block in blocks if not block.is_light]
    return min(max(least, *(piece.rows for piece in pieces)), MOST_GROUP_ROWS, *limits)


class ByColumns:
    def __init__(
        self, pieces: Sequence[Piece], blocks: Sequence[Block], shard_rows: int, threads: Threads
    ) -> None:
        self.blocks, self.threads = blocks, threads
        self.rows = sum(piece.rows for piece in pieces)
        self.group_rows = max(1, min(_group_rows(pieces, blocks, self.rows), shard_rows))

    def write(self, order: Order | None, scratch: Place, outputs: Outputs) -> None:
        if not (groups := self._groups(order, outputs)):
            return
        blocks, threads = self.blocks, self.threads
        room = Room(room_beside(max(block.peak for block in blocks)), scratch)
        light = [at for at, block in enumerate(blocks) if block.is_light]
        heavy = [at for at, block in enumerate(blocks) if not block.is_light]

        def deliver(at: int, encode: Encode, group: _Group) -> None:
            encoded, is_last = encode(group.rows), at == len(blocks) - 1
            kept = encoded._replace(pages=room.keep(list(encoded.pages)))
            group.sink.leave(group.number * len(blocks) + at, kept, len(group.rows) * is_last)

        def copy_light(at: int) -> None:
            own = threads.at_most(1) if len(blocks) > 1 else threads
            own.map(partial(deliver, at, blocks[at].read(own, groups[0].rows)), groups)

        # Heavy blocks go last, so that the files are written while they are encoded. Reading one
        # leaves threads idle, so the first is read beside the light ones.
        reads = [partial(blocks[at].read, threads, groups[0].rows) for at in heavy]
        jobs: list[Callable[[], Any]] = [*reads[:1], *(partial(copy_light, at) for at in light)]
        most = min((blocks[at].most_readers for at in light), default=1)
        ready = threads.at_most(most).map(call, jobs, "Ordering" if heavy else "Writing")[:1]
        for at, read in zip(heavy, reads, strict=True):
            threads.map(partial(deliver, at, ready.pop() if ready else read()), groups, "Writing")

    def _groups(self, order: Order | None, outputs: Outputs) -> list[_Group]:
        keys = order.sorted_keys(self.rows) if order else np.arange(self.rows, dtype=np.int32)

        def picked(some: slice) -> list[Array]:
            rows = order.rows(keys[some]) if order else keys[some]
            return [rows.compress(selection.flags(rows)) for selection, _ in outputs]

        by_output = zip(*self.threads.map(picked, list(chunks(self.rows, 1 << 18))), strict=True)
        groups = [
            _Group(sink, number, group)
            for (_, sink), rows in zip(outputs, map(np.concatenate, by_output), strict=True)
            if len(rows)
            for number, group in enumerate(np.array_split(rows, -(-len(rows) // self.group_rows)))
        ]
        return sorted(groups, key=lambda group: group.number)
