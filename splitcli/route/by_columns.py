"""Copying a wide table a few columns at a time.

Whole columns are decoded, reordered and encoded while they are at hand, so the table never has to
fit in memory. A file holds its rows in groups, and all but the first wait for the last columns.
"""

from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from splitcli.arrays.bridge import Array
from splitcli.arrays.sorting import chunks
from splitcli.executors import Threads
from splitcli.formats.base import Block, Piece
from splitcli.route.memory import Room, room_beside
from splitcli.route.order import Order
from splitcli.route.selections import Outputs
from splitcli.route.sinks import Sink
from splitcli.storage.places import Place

MOST_GROUP_ROWS = 1 << 20
_LEAST_GROUP_BYTES, _MOST_GROUP_BYTES = 64 << 20, 256 << 20
_HEAVY_TASK_BYTES = 12 << 20
_MOST_ROWS = 1 << 24  # every output lists its rows


class _Group(NamedTuple):
    sink: Sink
    number: int
    rows: Array


def suits(blocks: Sequence[Block], rows: int) -> bool:
    return bool(blocks) and rows <= _MOST_ROWS and room_beside(max(b.peak for b in blocks)) >= 0


def _group_rows(pieces: Sequence[Piece], blocks: Sequence[Block], rows: int) -> int:
    """As in the input, within limits. Small groups let threads share a heavy block."""
    total, heaviest = sum(block.size for block in blocks), max(blocks, key=lambda one: one.size)
    least, most = (rows * size // total for size in (_LEAST_GROUP_BYTES, _MOST_GROUP_BYTES))
    if not heaviest.is_light:
        most = min(most, rows * _HEAVY_TASK_BYTES // heaviest.size)
    return max(1, min(max(least, *(piece.rows for piece in pieces)), most, MOST_GROUP_ROWS))


class ByColumns:
    def __init__(self, pieces: Sequence[Piece], blocks: Sequence[Block], threads: Threads) -> None:
        self.blocks, self.threads = blocks, threads
        self.rows = sum(piece.rows for piece in pieces)
        self.group_rows = _group_rows(pieces, blocks, self.rows)

    def write(self, order: Order | None, scratch: Place, outputs: Outputs) -> None:
        if not (groups := self._groups(order, outputs)):
            return
        room = Room(room_beside(max(block.peak for block in self.blocks)), scratch)
        copy = partial(self._copy, groups, room)
        for is_light, run in groupby(range(len(self.blocks)), lambda at: self.blocks[at].is_light):
            numbers = list(run)
            if is_light and len(numbers) > 1:
                most = min(self.blocks[at].most_readers for at in numbers)
                self.threads.at_most(most).map(
                    partial(copy, self.threads.at_most(1)), numbers, "Writing"
                )
            else:
                self.threads.at_most(1).map(partial(copy, self.threads), numbers, "Writing")

    def _groups(self, order: Order | None, outputs: Outputs) -> list[_Group]:
        keys = order.sorted_keys(self.rows) if order else np.arange(self.rows, dtype=np.int32)

        def picked(some: slice) -> list[Array]:
            rows = order.rows(keys[some]) if order else keys[some]
            return [rows.compress(selection.flags(rows)) for selection, _ in outputs]

        by_output = zip(*self.threads.map(picked, list(chunks(self.rows, 1 << 18))), strict=True)
        return [
            _Group(sink, number, group)
            for (_, sink), rows in zip(outputs, map(np.concatenate, by_output), strict=True)
            if len(rows)
            for number, group in enumerate(np.array_split(rows, -(-len(rows) // self.group_rows)))
        ]

    def _copy(self, groups: list[_Group], room: Room, threads: Threads, at: int) -> None:
        encode, count = self.blocks[at].read(threads, groups[0].rows), len(self.blocks)

        def deliver(group: _Group) -> None:
            encoded = encode(group.rows)
            kept = encoded._replace(pages=room.keep(list(encoded.pages)))
            group.sink.leave(group.number * count + at, kept, len(group.rows) * (at == count - 1))

        threads.map(deliver, groups)
