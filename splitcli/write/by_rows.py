"""The two routes that copy whole rows: the stream and the shuffle."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import pyarrow as pa

from splitcli.arrays.interop import keep, take
from splitcli.executors import Threads
from splitcli.formats.writing import Output
from splitcli.limits import LIMITS
from splitcli.parts import ROLES
from splitcli.storage.locations import Location
from splitcli.write.buckets import Buckets, ChunkReader, concat_batches, group_by_size
from splitcli.write.in_memory import LinesInMemory
from splitcli.write.order import Order
from splitcli.write.sinks import WAVE_SIZE, Outputs, Write


def stream(reader: ChunkReader, threads: Threads) -> Write:
    """Return a route that keeps the input's order. A turn is a chunk, or a few small ones."""
    turns = group_by_size(reader.sizes, LIMITS.least_task_bytes)
    starts = reader.starts()

    def write_turn(outputs: Outputs, turn: int) -> None:
        numbers = turns[turn]
        done, stop = starts[numbers.start], starts[numbers.stop]
        if done == stop:
            _skip_turn(outputs, turn)
            return
        batches: Iterable[pa.RecordBatch] = reader.batches(numbers)
        if len(numbers) > 1 and reader.sizes[numbers[-1]] < LIMITS.least_task_bytes:
            batches = [concat_batches(list(batches))]  # each write has a fixed cost
        for batch in batches:
            rows = slice(done, done + batch.num_rows)
            done += batch.num_rows
            for selection, sink in outputs:
                mask = selection.mask(rows)
                sink.put(turn, batch if mask.all() else keep(batch, mask), is_last=done == stop)

    return partial(_take_turns, write_turn, len(turns), threads)


def shuffle(
    reader: ChunkReader,
    order: Order,
    output: Output,
    room: int,
    scratch: Location,
    threads: Threads,
) -> Write:
    """Put all rows into buckets, and return a route that writes them in `order`, a bucket a turn.

    `room` is the memory, in bytes, for the buckets. `scratch` is a local folder for the rows that
    do not fit.
    """
    buckets: LinesInMemory | Buckets
    if reader.lines:
        buckets = LinesInMemory(reader, order)
    else:
        buckets = Buckets(reader, order, output.is_columnar, room, scratch)
        buckets.fill(threads)

    def write_turn(outputs: Outputs, turn: int) -> None:
        bucket = buckets.sort(turn, is_last_use=len(outputs) < WAVE_SIZE)
        if bucket is None:
            _skip_turn(outputs, turn)
            return
        take_rows, positions, rows = bucket
        if len(outputs) > len(ROLES):  # folds take each row many times, so reorder it just once
            take_rows, positions = partial(take, take_rows(positions)), np.arange(len(positions))
        rows = rows.astype(np.intp)  # or NumPy would convert them for each part
        for selection, sink in outputs:
            sink.put(turn, take_rows(positions.compress(selection.mask(rows))), is_last=True)

    return partial(_take_turns, write_turn, buckets.count, threads)


def _take_turns(
    write_turn: Callable[[Outputs, int], None], turns: int, threads: Threads, outputs: Outputs
) -> None:
    """Run the turns on threads. If one fails, so do those that wait for it."""

    def guarded(turn: int) -> None:
        try:
            # Train is the bottleneck. Written last, its turns follow each other with no pause.
            write_turn(outputs[::-1], turn)
        except BaseException as failure:
            for _, sink in outputs:
                sink.fail(failure)
            raise

    threads.map(guarded, range(turns), "Writing")


def _skip_turn(outputs: Outputs, turn: int) -> None:
    for _, sink in outputs:
        sink.put(turn, None, is_last=True)
