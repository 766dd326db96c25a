"""The output files: which rows each part takes, and writing them from many threads.

Work is cut into numbered turns. A sink writes the turns in order, whichever thread finishes
first, so the number of threads never changes the bytes.
"""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from threading import Condition
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from splitcli.arrays.types import Array
from splitcli.executors import Threads
from splitcli.formats.writing import Encoded, Output, Writer
from splitcli.limits import LIMITS
from splitcli.storage.checksums import FileEntry, HashingWriter
from splitcli.storage.locations import Location

WAVE_SIZE = 12  # parts written at once; each has a file open, and a code for every row in memory

Written = dict[str, list[FileEntry]]  # for each part, its files' entries for the manifest


class Selection(NamedTuple):
    """The rows of one part: those that have `code` or, if it is None, all that are not dropped."""

    name: str
    codes: Array  # integers of shape (rows,), negative for a dropped row
    code: int | None

    def mask(self, rows: Array | slice) -> Array:
        """Return a bool for each of the given rows, which says whether the part takes it."""
        codes = self.codes[rows] if isinstance(rows, slice) else self.codes.take(rows)
        return np.asarray(codes >= 0 if self.code is None else codes == self.code)


class Destination(NamedTuple):
    """Where the parts go, and in which format."""

    output: Output
    folder: Location | None  # None: standard output
    first_shard: int | None = None  # None: a part is one file, and not a folder of shards
    shard_rows: int | None = None  # about how many rows fill a shard. None: no limit


class _OpenFile:
    """A file that is being written, with its checksum so far."""

    def __init__(self, output: Output, folder: Location | None, name: str) -> None:
        self.name = name
        self.rows = 0
        self.final = self.file = folder / name if folder else None
        if self.final and not self.final.remote:
            # A cluster may run a task twice at once. On a store, each upload is whole anyway.
            self.file = self.final.parent / f".{os.urandom(6).hex()}"
        if self.file:
            self.file.parent.make_folder()
        self.stream = self.file.open("wb") if self.file else sys.stdout.buffer
        self.hashing = HashingWriter(self.stream)
        self.writer: Writer = output.writer(self.hashing)

    def close(self) -> FileEntry:
        """Finish the file, and return its entry for the manifest."""
        self.writer.close()
        if self.file:
            self.stream.close()
        else:
            self.stream.flush()
        if self.file and self.final and self.file is not self.final:
            self.file.move_to(self.final)
        return FileEntry(self.name, *self.hashing.digest())

    def abandon(self) -> None:
        self.hashing.stream = None
        if self.file:
            with suppress(OSError):
                self.stream.close()


class _Delivery(NamedTuple):
    prepared: Any  # for the format's writer. None: nothing to write
    rows: int
    size: int  # in bytes, counted against LIMITS.most_waiting_bytes
    is_last: bool  # of its turn


class Sink:
    """Writes one part, turn by turn from 0. Any thread may hand it a turn's rows."""

    def __init__(self, destination: Destination, name: str) -> None:
        self.destination = destination
        self.name = name
        self.entries: list[FileEntry] = []  # of the files that are finished
        self._open: _OpenFile | None = None
        self._changed = Condition()  # guards all that follows
        self._turn = 0
        self._waiting: dict[int, deque[_Delivery]] = {}  # by turn
        self._waiting_bytes = 0
        self._is_writing = False
        self._failure: BaseException | None = None

    def put(self, turn: int, payload: pa.RecordBatch | None, is_last: bool) -> None:
        """Add rows to a turn. It blocks if the turn is not due and too much is waiting already."""
        if payload is None or not payload.num_rows:
            self._deliver(turn, _Delivery(None, 0, 0, is_last))
            return
        prepared = self.destination.output.prepare(payload)
        size = payload.get_total_buffer_size()
        self._deliver(turn, _Delivery(prepared, payload.num_rows, size, is_last))

    def put_columns(self, turn: int, block: Encoded, rows: int) -> None:
        """Add some encoded columns of a row group as a whole turn, without blocking.

        `rows` is 0 for all but the group's last columns, so that no shard ends inside a group.
        """
        self._deliver(turn, _Delivery(block, rows, 0, is_last=True))

    def _deliver(self, turn: int, delivery: _Delivery) -> None:
        """Queue the delivery and, unless another thread is at it, write all that is due."""
        with self._changed:
            self._changed.wait_for(lambda: self._admits(turn, delivery) or self._failure)
            if self._failure:
                raise self._failure
            self._waiting.setdefault(turn, deque()).append(delivery)
            self._waiting_bytes += delivery.size
            if self._is_writing:
                return
            self._is_writing = True
        while due := self._next_due():
            if due.prepared is not None:
                self._write(due.prepared, due.rows)

    def _admits(self, turn: int, delivery: _Delivery) -> bool:
        is_next = turn == self._turn and not self._waiting.get(turn)
        return is_next or self._waiting_bytes + delivery.size <= LIMITS.most_waiting_bytes

    def _next_due(self) -> _Delivery | None:
        with self._changed:
            waiting = self._waiting.get(self._turn)
            if not waiting or self._failure:
                self._is_writing = False
                return None
            due = waiting.popleft()
            self._waiting_bytes -= due.size
            if due.is_last:
                del self._waiting[self._turn]
                self._turn += 1
            self._changed.notify_all()
            return due

    def _write(self, prepared: Any, rows: int) -> None:
        output, folder, first_shard, shard_rows = self.destination
        if self._open is None:
            name = self.name
            if first_shard is not None:
                name += f"/part-{first_shard + len(self.entries):05}"
            self._open = _OpenFile(output, folder, name + output.suffix)
        self._open.writer.write(prepared)
        self._open.rows += rows
        if first_shard is None or not shard_rows or not rows:
            return
        # Close now if another delivery of this size would end further from the aim.
        if self._open.rows + rows // 2 >= shard_rows:
            self.close()

    def fail(self, failure: BaseException) -> None:
        """Raise `failure` in the threads that wait for a turn, which now will never come."""
        with self._changed:
            self._failure = self._failure or failure
            self._changed.notify_all()

    def close(self) -> None:
        """Finish the open file, if there is one."""
        if self._open:
            self.entries.append(self._open.close())
            self._open = None

    def abandon(self) -> None:
        """Let go of the open file without finishing it."""
        if self._open:
            self._open.abandon()


Outputs = list[tuple[Selection, Sink]]
Write = Callable[[Outputs], None]  # a route: it hands each sink the rows of its selection


def waves(selections: Iterable[Selection]) -> Iterator[list[Selection]]:
    """Yield the parts a few at a time. Only the last wave can have fewer than WAVE_SIZE."""
    remaining = iter(selections)
    while wave := list(islice(remaining, WAVE_SIZE)):
        yield wave


def write_selections(
    write: Write, selections: Iterable[Selection], destination: Destination, threads: Threads
) -> Written:
    """Write every part by the route `write`, and return the files that were made."""
    written: Written = {}
    for wave in waves(selections):
        sinks = [Sink(destination, selection.name) for selection in wave]
        try:
            write(list(zip(wave, sinks, strict=True)))
            threads.map(Sink.close, sinks)
        finally:
            for sink in sinks:
                sink.abandon()
        written |= {sink.name: sink.entries for sink in sinks}
    return written
