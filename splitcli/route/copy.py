"""The copy: hand each part its rows, in the order asked."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from splitcli.executors import Threads
from splitcli.formats.base import Piece
from splitcli.formats.writing import Output
from splitcli.route.by_columns import ByColumns, suits
from splitcli.route.by_rows import ByRows
from splitcli.route.edits import Edits
from splitcli.route.order import Order
from splitcli.route.selections import Selection, Write, waves
from splitcli.route.sinks import Sink
from splitcli.storage.places import Place

SHARD_BYTES = 256 << 20
Written = dict[str, list[dict[str, Any]]]


@dataclass
class Copy:
    pieces: Sequence[Piece]
    output: Output
    edits: Edits | None
    order: Order | None
    folder: Place | None  # None: standard output
    first_shard: int | None = None  # None: one file for each part
    is_one_shard: bool = False

    def run(self, selections: Iterable[Selection], scratch: Place, threads: Threads) -> Written:
        rows, size = sum(one.rows for one in self.pieces), sum(one.size for one in self.pieces)
        shard_rows = rows * SHARD_BYTES // size
        sink_for = partial(
            Sink,
            self.output,
            self.folder,
            self.first_shard,
            None if self.is_one_shard else shard_rows,
        )
        written: Written = {}
        with self._writing(shard_rows, scratch, threads) as write:
            for wave in waves(selections):
                sinks = [sink_for(one.name) for one in wave]
                try:
                    write(list(zip(wave, sinks, strict=True)))
                    threads.map(Sink.close, sinks)
                finally:
                    for sink in sinks:
                        sink.abandon()
                written |= {sink.name: sink.entries for sink in sinks}
        return written

    def _writing(
        self, shard_rows: int, scratch: Place, threads: Threads
    ) -> AbstractContextManager[Write]:
        pieces, order = self.pieces, self.order
        blocks = () if self.edits else self.output.blocks(pieces, is_reordered=order is not None)
        if suits(pieces, blocks):
            by_columns = ByColumns(pieces, blocks, shard_rows, threads)
            return nullcontext(partial(by_columns.write, order, scratch))
        return ByRows(pieces, self.output, self.edits, threads).writing(order, scratch)
