"""One sink for each part. Rows are written turn by turn, so threads never change the bytes."""

import os
import sys
from collections import deque
from contextlib import suppress
from threading import Condition
from typing import Any, NamedTuple

import pyarrow as pa

from splitcli.formats.writing import Encoded, Output, Writer
from splitcli.storage.checksums import Tap
from splitcli.storage.places import Place

MOST_LEFT_BYTES = 8 << 20


class _Delivery(NamedTuple):
    prepared: Any
    rows: int
    size: int
    is_last: bool  # of its turn


class _OpenFile:
    def __init__(self, output: Output, folder: Place | None, name: str) -> None:
        self.name, self.rows = name, 0
        self.final = self.file = folder / name if folder else None
        if self.final and not self.final.remote:
            # A cluster may run a task twice at once. On a store, each upload is whole anyway.
            self.file = self.final.parent / f".{os.urandom(6).hex()}"
        if self.file:
            self.file.parent.make_folder()
        self.stream = self.file.open("wb") if self.file else sys.stdout.buffer
        self.tap = Tap(self.stream)
        self.writer: Writer = output.writer(self.tap)

    def close(self) -> dict[str, Any]:
        self.writer.close()
        self.stream.close() if self.file else self.stream.flush()
        if self.file and self.final and self.file is not self.final:
            self.file.move_to(self.final)
        return {"path": self.name, **self.tap.summary()}

    def abandon(self) -> None:
        self.tap.stream = None
        if self.file:
            with suppress(OSError):
                self.stream.close()


class Sink:
    """Writes one file or, given `first_shard`, a folder of shards. No folder means stdout."""

    def __init__(
        self,
        output: Output,
        folder: Place | None,
        first_shard: int | None,
        shard_rows: int | None,
        name: str,
    ) -> None:
        self.output, self.folder, self.name = output, folder, name
        self.first_shard, self.shard_rows = first_shard, shard_rows
        self.entries: list[dict[str, Any]] = []
        self._open: _OpenFile | None = None
        self._turn, self._changed = 0, Condition()
        self._left: dict[int, deque[_Delivery]] = {}  # by turn
        self._left_bytes, self._is_writing = 0, False
        self._failure: BaseException | None = None

    def put(self, turn: int, payload: pa.RecordBatch | None, is_last: bool) -> None:
        """A task that comes early leaves its rows, if there is room, for another to write."""
        delivery = _Delivery(None, 0, 0, is_last)
        if payload is not None and payload.num_rows:
            size = payload.get_total_buffer_size()
            delivery = _Delivery(self.output.prepare(payload), payload.num_rows, size, is_last)
        self._deliver(turn, delivery)

    def leave(self, turn: int, block: Encoded, rows: int) -> None:
        """A whole turn, which never waits. Rows count once all their columns are there."""
        self._deliver(turn, _Delivery(block, rows, 0, is_last=True))

    def _deliver(self, turn: int, delivery: _Delivery) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._admits(turn, delivery) or self._failure)
            if self._failure:
                raise self._failure
            self._left.setdefault(turn, deque()).append(delivery)
            self._left_bytes += delivery.size
            if self._is_writing:
                return
            self._is_writing = True
        while due := self._next_due():
            if due.prepared is not None:
                self._write(due.prepared, due.rows)

    def _admits(self, turn: int, delivery: _Delivery) -> bool:
        is_next = turn == self._turn and not self._left.get(turn)
        return is_next or self._left_bytes + delivery.size <= MOST_LEFT_BYTES

    def _next_due(self) -> _Delivery | None:
        with self._changed:
            if not (waiting := self._left.get(self._turn)) or self._failure:
                self._is_writing = False
                return None
            due = waiting.popleft()
            self._left_bytes -= due.size
            if due.is_last:
                del self._left[self._turn]
                self._turn += 1
            self._changed.notify_all()
            return due

    def _write(self, prepared: Any, rows: int) -> None:
        if self._open is None:
            shard = None if self.first_shard is None else self.first_shard + len(self.entries)
            name = self.name if shard is None else f"{self.name}/part-{shard:05}"
            self._open = _OpenFile(self.output, self.folder, name + self.output.suffix)
        self._open.writer.write(prepared)
        self._open.rows += rows
        is_sharded = self.first_shard is not None
        if (
            is_sharded
            and rows
            and self.shard_rows
            and self._open.rows + rows // 2 >= self.shard_rows
        ):
            self.close()

    def fail(self, failure: BaseException) -> None:
        """Release the tasks that wait for a turn that will never come."""
        with self._changed:
            self._failure = self._failure or failure
            self._changed.notify_all()

    def close(self) -> None:
        if self._open:
            self.entries.append(self._open.close())
            self._open = None

    def abandon(self) -> None:
        if self._open:
            self._open.abandon()
