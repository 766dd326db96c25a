"""Copying whole rows: piece by piece in the input's order, or else bucket by bucket."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial

import numpy as np
import pyarrow as pa

from splitcli.arrays.bridge import keep, running_total, take
from splitcli.executors import Threads
from splitcli.formats.base import Piece
from splitcli.formats.writing import Output
from splitcli.recipe import ROLES
from splitcli.route.buckets import Scattered, bucket_count, joined, stretches
from splitcli.route.edits import Edits
from splitcli.route.gather import Gathered, gathering
from splitcli.route.memory import headroom, room_for
from splitcli.route.order import Order
from splitcli.route.selections import WAVE_SIZE, Outputs, Write
from splitcli.storage.places import Place

LEAST_TASK_BYTES = 1 << 20


class ByRows:
    def __init__(
        self, pieces: Sequence[Piece], output: Output, edits: Edits | None, threads: Threads
    ) -> None:
        self.pieces, self.output, self.edits = pieces, output, edits
        self.threads = threads.at_most(min(piece.most_readers for piece in pieces))
        self.starts = running_total(np.array([piece.rows for piece in pieces]))

    @contextmanager
    def writing(self, order: Order | None, scratch: Place) -> Iterator[Write]:
        pieces, sizes = self.pieces, [piece.size for piece in self.pieces]
        if order is None:
            tasks = stretches(sizes, LEAST_TASK_BYTES)
            yield partial(self._take_turns, partial(self._write_pieces, tasks), len(tasks))
            return
        count = bucket_count(sum(sizes), self.output.is_columnar)
        may_gather = count > 1 and headroom(pieces) and self.edits is None
        at_hand = partial(gathering, pieces, self.output, self._payloads, self.threads)
        with at_hand() if may_gather else nullcontext() as gather:
            buckets: Gathered | Scattered
            if gather:
                buckets = Gathered(order, gather, int(self.starts[-1]), count)
            else:
                room = room_for(pieces) - self.output.writer_bytes
                buckets = Scattered(order, sizes, count, room, scratch)
                buckets.fill(self._payloads, self.starts, self.threads)
            yield partial(self._take_turns, partial(_write_bucket, buckets), count)

    def _take_turns(
        self, work: Callable[[Outputs, int], None], turns: int, outputs: Outputs
    ) -> None:
        def guarded(turn: int) -> None:
            try:
                # Train is the bottleneck. Written last, its turns follow each other with no pause.
                work(outputs[::-1], turn)
            except BaseException as failure:
                for _, sink in outputs:
                    sink.fail(failure)
                raise

        self.threads.map(guarded, range(turns), "Writing")

    def _payloads(self, at: int) -> Iterator[pa.RecordBatch]:
        piece = self.pieces[at]
        edit = partial(self.edits.apply, int(self.starts[at])) if self.edits else None
        if piece.rows:
            yield from self.output.payloads(piece, edit)
        piece.release()

    def _write_pieces(self, tasks: list[range], outputs: Outputs, turn: int) -> None:
        pieces = tasks[turn]
        done, stop = self.starts[pieces[0]], self.starts[pieces[-1] + 1]
        if done == stop:
            return _pass(outputs, turn)
        batches: Iterable[pa.RecordBatch] = (b for piece in pieces for b in self._payloads(piece))
        if len(pieces) > 1 and self.pieces[pieces[-1]].size < LEAST_TASK_BYTES:
            batches = [joined(list(batches))]
        for batch in batches:
            rows, done = slice(done, done + batch.num_rows), done + batch.num_rows
            for selection, sink in outputs:
                flags = selection.flags(rows)
                sink.put(turn, batch if flags.all() else keep(batch, flags), is_last=done == stop)
        if done != stop:
            raise self.pieces[pieces[0]].source.file.changed()
        return None


def _write_bucket(buckets: Gathered | Scattered, outputs: Outputs, turn: int) -> None:
    if (bucket := buckets.sorted(turn, is_last_use=len(outputs) < WAVE_SIZE)) is None:
        return _pass(outputs, turn)
    gather, positions = bucket.gather, bucket.positions
    if len(outputs) > len(ROLES):  # folds want each row many times, so fetch it once
        gather, positions = partial(take, gather(positions)), np.arange(len(positions))
    for selection, sink in outputs:
        sink.put(turn, gather(positions.compress(selection.flags(bucket.rows))), is_last=True)
    return None


def _pass(outputs: Outputs, turn: int) -> None:
    for _, sink in outputs:
        sink.put(turn, None, is_last=True)
