"""A bucket's rows as they arrive, in memory or on disk."""

from threading import Lock
from typing import NamedTuple

import pyarrow as pa

from splitcli.arrays.bridge import Array
from splitcli.route.memory import Room
from splitcli.storage.places import Place

Arrival = tuple[Array, pa.RecordBatch]  # some rows, after their keys
_OPTIONS = pa.ipc.IpcWriteOptions()  # or each stream would read the environment for them


class Stripped(NamedTuple):
    """What is taken from rows that go to disk. Or every bucket would store each dictionary."""

    schema: pa.Schema
    dictionaries: dict[int, pa.Array]  # by column

    def restored(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        if not self.dictionaries:
            return rows
        columns = rows.columns
        for at, values in self.dictionaries.items():
            ordered = self.schema.field(at).type.ordered
            columns[at] = pa.DictionaryArray.from_arrays(
                columns[at], values, ordered=ordered, safe=False
            )
        return pa.RecordBatch.from_arrays(columns, schema=self.schema)


def strip(rows: pa.RecordBatch) -> tuple[pa.RecordBatch, Stripped]:
    columns, stripped = rows.columns, Stripped(rows.schema, {})
    for at, column in enumerate(columns):
        if pa.types.is_dictionary(column.type):
            columns[at], stripped.dictionaries[at] = column.indices, column.dictionary
    return pa.record_batch(columns, rows.schema.names) if stripped.dictionaries else rows, stripped


class Unsorted:
    def __init__(self, room: Room) -> None:
        self.room, self._lock = room, Lock()
        self.held: list[tuple[Array, pa.RecordBatch, int]] = []
        self.file: Place | None = None  # one for the bucket, so that it is read at one go
        self.spilled: list[tuple[Array, Stripped]] = []

    def hold(self, keys: Array, run: pa.RecordBatch, start: int) -> None:
        """They are sliced from the run only when read: a slice takes memory for each column."""
        self.held.append((keys, run, start))

    def spill(self, keys: Array, rows: pa.RecordBatch, stripped: Stripped) -> None:
        with self._lock:
            self.file = self.file or self.room.new_file()
            with (
                pa.OSFile(self.file.path, "ab") as file,
                pa.BufferedOutputStream(file, 1 << 16) as buffered,
                pa.ipc.new_stream(buffered, rows.schema, options=_OPTIONS) as stream,
            ):
                stream.write_batch(rows)
            self.spilled.append((keys, stripped))

    def read(self, is_last_use: bool) -> list[Arrival]:
        arrived = [(keys, run.slice(start, len(keys))) for keys, run, start in self.held]
        if self.file:
            with pa.OSFile(self.file.path) as file:
                streams = pa.BufferReader(file.read_buffer())
            if is_last_use:  # the output can take its place, on the disk and in the cache
                self.file.remove()
            for keys, stripped in self.spilled:
                (rows,) = pa.ipc.open_stream(streams)
                arrived.append((keys, stripped.restored(rows)))
        # Threads deliver in any order, which must not show in a joined dictionary.
        return sorted(arrived, key=lambda arrival: int(arrival[0][0]))
