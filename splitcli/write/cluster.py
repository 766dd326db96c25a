"""The copy as independent tasks, for a cluster. A task does no harm if it runs twice.

A task reads whole input files and writes whole shards. To reorder rows across files there are two
rounds, as in MapReduce. The first partitions the rows into one bucket for each shard, and spills
them to a folder that all workers share. The second gives each bucket to the ordinary shuffle.
"""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from splitcli.arrays.sorting import inverse, stable_order
from splitcli.arrays.types import Array
from splitcli.executors import Threads
from splitcli.formats.files import File
from splitcli.limits import LIMITS
from splitcli.storage.checksums import Digest
from splitcli.storage.locations import Location, temporary_folder
from splitcli.write.buckets import (
    ChunkReader,
    group_by_size,
    partition,
    read_spilled,
    runs_of,
    spill,
)
from splitcli.write.by_rows import shuffle
from splitcli.write.copy import Copy
from splitcli.write.memory import room_beside, scratch_file
from splitcli.write.order import Listed, Order
from splitcli.write.sinks import Destination, Selection, Written, waves, write_selections

_LEAST_TASKS = 16
_MOST_LOCAL_TASKS = 2  # each has a memory budget and threads of its own

Checksums = list[Digest]  # the size and checksum of each input file of a task


class _Task(NamedTuple):
    """Some consecutive input files."""

    copy: Copy  # of those files alone, with no order yet
    rows: slice  # their rows in the whole table


class _Segment(NamedTuple):
    """One run's rows for one bucket, as a range of bytes in a spilled file."""

    bucket: int
    rows: int
    file: Location
    start: int
    stop: int

    def read(self) -> pa.RecordBatch:
        return read_spilled(pa.BufferReader(self.file.read(self.start, self.stop)))


class _Shard(NamedTuple):
    """A bucket, which becomes one shard of each part. Its rows are numbered from 0."""

    segments: list[_Segment]
    order: Order
    destination: Destination


def copy_by_tasks(
    copy: Copy,
    selections: Iterable[Selection],
    shared: Location,
    executor: Threads,
    across_tasks: bool,
) -> Written:
    """Write the parts on the executor, and return their files. The inputs get their checksums.

    `shared` is a scratch folder that every task can read and write. With `across_tasks`, rows are
    in the order that `Copy.run` gives. Without it, each task orders only its own rows, which is
    how version 0.1.0 wrote a split on a cluster.
    """
    tasks = _tasks_of(copy)
    if not executor.remote:
        executor = executor.at_most(_MOST_LOCAL_TASKS)
    if across_tasks and copy.order and copy.first_shard is not None:
        count = max(len(tasks), -(-copy.size // LIMITS.shard_bytes))
        buckets = _spill_buckets(tasks, copy.order, count, shared, executor)
        return _write_buckets(copy, copy.order, buckets, selections, executor)
    return _copy_separately(tasks, copy.order, selections, executor)


def _tasks_of(copy: Copy) -> list[_Task]:
    """Cut the input between files. If a part is to be one file, there is one task."""
    by_file = [list(chunks) for _, chunks in groupby(copy.chunks, lambda chunk: chunk.source)]
    sizes = [sum(chunk.size for chunk in chunks) for chunks in by_file]
    is_sharded = copy.first_shard is not None
    least_bytes = min(LIMITS.shard_bytes, copy.size // _LEAST_TASKS) if is_sharded else copy.size
    tasks = []
    first_row = 0
    for number, files in enumerate(group_by_size(sizes, least_bytes)):
        chunks = [chunk for file in files for chunk in by_file[file]]
        rows = slice(first_row, first_row + sum(chunk.rows for chunk in chunks))
        first_row = rows.stop
        if rows.start < rows.stop:
            edits = copy.edits.within(rows) if copy.edits else None
            shard = number if is_sharded else None
            own = Copy(chunks, copy.output, edits, None, copy.folder, shard, is_one_shard=True)
            tasks.append(_Task(own, rows))
    return tasks


def _input_files(copy: Copy) -> list[File]:
    return list(dict.fromkeys(chunk.source.file for chunk in copy.chunks))


@contextmanager
def _downloaded(copy: Copy) -> Iterator[Location]:
    """Fetch the copy's remote files to a local folder, and yield that folder for scratch."""
    files = _input_files(copy)
    homes = [file.plain for file in files]
    with temporary_folder() as scratch:
        try:
            for file in files:
                file.localize(scratch)
            yield scratch
        finally:  # the downloads go with the folder
            for file, home in zip(files, homes, strict=True):
                file.plain = home


def _checksums(copy: Copy) -> Checksums:
    return [file.checksummed() for file in _input_files(copy)]


def _record_checksums(copy: Copy, checksums: Checksums) -> None:
    """Keep what a worker found, so that the files need not be read again for the manifest."""
    for file, checksum in zip(_input_files(copy), checksums, strict=True):
        file.digest = checksum


def _add_files(written: Written, more: Written) -> None:
    for name, entries in more.items():
        written.setdefault(name, []).extend(entries)


def _copy_separately(
    tasks: Sequence[_Task], order: Order | None, selections: Iterable[Selection], executor: Threads
) -> Written:
    """Have each task write its own rows, ordered among themselves, as one shard of each part."""
    copies = [
        replace(task.copy, order=order.within(task.rows) if order else None) for task in tasks
    ]
    written: Written = {}
    for wave in waves(selections):
        jobs = [
            (copy, [part._replace(codes=part.codes[task.rows]) for part in wave])
            for copy, task in zip(copies, tasks, strict=True)
        ]
        results = executor.map(_copy_files, jobs, "Writing")
        for copy, (files, checksums) in zip(copies, results, strict=True):
            _add_files(written, files)
            _record_checksums(copy, checksums)
    return written


def _copy_files(job: tuple[Copy, list[Selection]]) -> tuple[Written, Checksums]:
    copy, selections = job
    with _downloaded(copy) as scratch:
        written = copy.run(selections, scratch, Threads())
    return written, _checksums(copy)


def _spill_buckets(
    tasks: Sequence[_Task], order: Order, count: int, shared: Location, executor: Threads
) -> list[list[_Segment]]:
    """The first round. Return the segments of each bucket that has rows, in the input's order."""
    jobs = [
        (task.copy, order.keys(np.arange(task.rows.start, task.rows.stop, dtype=np.int32)))
        for task in tasks
    ]
    results = executor.map(partial(_spill_files, order.span, count, shared), jobs, "Ordering")
    buckets: list[list[_Segment]] = [[] for _ in range(count)]
    for task, (segments, checksums) in zip(tasks, results, strict=True):
        _record_checksums(task.copy, checksums)
        for segment in segments:
            buckets[segment.bucket].append(segment)
    return [segments for segments in buckets if segments]


def _spill_files(
    span: int, count: int, shared: Location, job: tuple[Copy, Array]
) -> tuple[list[_Segment], Checksums]:
    """Partition a task's rows by their keys, of shape (rows,), into one new file in `shared`."""
    copy, keys = job
    file = scratch_file(shared)
    segments = []
    first_row = size = 0
    with _downloaded(copy), file.open("wb") as stream:
        for run in runs_of(
            copy.reader().batches(range(len(copy.chunks))), LIMITS.cluster_run_bytes
        ):
            run, _, slices = partition(run, keys[first_row : first_row + len(run)], span, count)
            first_row += len(run)
            for bucket, share in slices.items():
                buffer = io.BytesIO()
                spill(run[share], buffer)
                stream.write(buffer.getbuffer())
                rows = share.stop - share.start
                segments.append(_Segment(bucket, rows, file, size, size + buffer.tell()))
                size += buffer.tell()
    return segments, _checksums(copy)


def _write_buckets(
    copy: Copy,
    order: Order,
    buckets: Sequence[list[_Segment]],
    selections: Iterable[Selection],
    executor: Threads,
) -> Written:
    """The second round: write each bucket as one shard of each part."""
    keys = order.sorted_keys(copy.rows)
    shards = []
    table_rows = []  # for each shard, its rows' numbers in the table, as its segments hold them
    done = 0
    for number, segments in enumerate(buckets):
        count = sum(segment.rows for segment in segments)
        in_output_order = order.rows(keys[done : done + count])
        done += count
        ascending = stable_order(in_output_order)
        table_rows.append(in_output_order.take(ascending))
        destination = Destination(copy.output, copy.folder, first_shard=number)
        shards.append(_Shard(segments, Listed(inverse(ascending)), destination))
    written: Written = {}
    for wave in waves(selections):
        jobs = [
            (shard, [part._replace(codes=part.codes.take(rows)) for part in wave])
            for shard, rows in zip(shards, table_rows, strict=True)
        ]
        for files in executor.map(_write_shard, jobs, "Writing"):
            _add_files(written, files)
    return written


def _write_shard(job: tuple[_Shard, list[Selection]]) -> Written:
    (segments, order, destination), selections = job
    reader = ChunkReader(
        [segment.rows for segment in segments],
        [segment.stop - segment.start for segment in segments],
        lambda number: [segments[number].read()],
    )
    threads = Threads()
    with temporary_folder() as scratch:
        output = destination.output
        route = shuffle(reader, order, output, room_beside(output.writer_bytes), scratch, threads)
        return write_selections(route, selections, destination, threads)
