"""Several inputs read as one table.

A scan reads the chunks on workers, and reduces each batch there to something small, such as hashes
or class codes. So memory grows with the number of rows and not with their bytes.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from splitcli.arrays.interop import running_total
from splitcli.arrays.text import as_text
from splitcli.arrays.types import Array, RowIds
from splitcli.errors import InputError, Notice, counted
from splitcli.executors import Threads
from splitcli.expressions import stored_columns
from splitcli.formats.base import Batch, Chunk, Flaw, Source
from splitcli.formats.files import File

MOST_ROWS = 2**31 - 1
HEAD_ROWS = 1 << 14
_TASK_BYTES = 2 << 20
_MOST_TASK_CHUNKS = 16
_ODDITIES = {
    "blank-skipped": "Skipped {lines} with no values",
    "header-skipped": "Skipped {lines} repeating the header",
    "header-repeated": "Kept {lines} equal to the header as data",
    "rows-in-quotes": "Read what look like several rows (give --no-quotes if so) as {lines}",
    "short-rows": "Kept {lines} with fewer cells than there are columns",
}


class ColumnReducer[Reduced]:
    """A function to apply to each batch of a scan, and the `columns` that it reads.

    The scan appends to `results`, one for each batch, in the order of the rows.
    """

    def __init__(self, columns: Sequence[str], reduce: Callable[[Batch], Reduced]) -> None:
        self.columns = columns
        self.reduce = reduce
        self.results: list[Reduced] = []

    def drain(self) -> list[Reduced]:
        """Hand over the results and forget them, so that their memory can be freed."""
        results, self.results = self.results, []
        return results


class Lines(NamedTuple):
    """Where some rows are. Both arrays have shape (rows,)."""

    files: Array  # names, as Python strings
    numbers: Array


class _Task(NamedTuple):
    """One worker's share of a scan: some chunks, and each one's `rows` unless all are read."""

    chunks: list[Chunk]
    rows: list[RowIds] | None = None


class _Scanned(NamedTuple):
    """A chunk as a worker left it, and for each of its batches every reducer's result."""

    chunk: Chunk
    results: list[list[Any]] | Flaw


class Table:
    """The rows of all `sources` in order. Empty files are among the `files`, but are no sources."""

    def __init__(
        self, files: list[File], sources: list[Source], chunks: list[Chunk], executor: Threads
    ) -> None:
        self.files = files
        self.sources = sources
        self.chunks = chunks
        self.executor = executor
        self.columns = list(dict.fromkeys(name for source in sources for name in source.columns))
        self.name = sources[0].name
        if len(sources) > 1:
            self.name += f" (and {len(sources) - 1:,} more)"
        # Each chunk's first row and then the total. Empty until the first scan has counted them.
        self.starts: RowIds = np.zeros(0, np.int64)

    @property
    def rows(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def head(self) -> Batch | None:
        """The first rows, to plan a scan by. None if the first chunk has none, or has a flaw."""
        try:
            return self.chunks[0].head(HEAD_ROWS) if self.chunks else None
        except Flaw:
            return None

    @property
    def expected_rows(self) -> int:
        """The count, or before the first scan a guess from the first rows."""
        if len(self.starts):
            return self.rows
        if rows := sum(chunk.rows for chunk in self.chunks):
            return rows
        size = sum(chunk.size for chunk in self.chunks)
        return self.head.rows * size // self.chunks[0].head_size if self.head else 0

    def scan(
        self, readers: Sequence[ColumnReducer[Any] | None], rows: RowIds | None = None
    ) -> None:
        """Feed every reader in one pass: all rows, or those at the given ascending positions."""
        wanted = [reader for reader in readers if reader]
        names = list(dict.fromkeys(name for reader in wanted for name in reader.columns))
        work = partial(_run_task, names, [reader.reduce for reader in wanted])
        is_first = not len(self.starts)
        tasks = self._tasks(rows) if wanted or is_first else []
        heaviest = max(self.chunks, key=attrgetter("reader_bytes", "size"), default=None)
        executor = self.executor.at_most(heaviest.most_readers(names) if heaviest else 1)
        with closing(executor.each(work, tasks, "Reading")) as finished:
            for at, scanned in enumerate(chain.from_iterable(finished)):
                chunk, results = self._align(at, scanned, work) if is_first else scanned
                if isinstance(results, Flaw):
                    raise chunk.blame(results)
                for of_batch in results:
                    for reader, result in zip(wanted, of_batch, strict=True):
                        reader.results.append(result)
        if is_first:
            self.count_rows()

    def count_rows(self) -> None:
        """Set `starts` from the chunks, which must know their numbers of rows."""
        self.starts = running_total(np.array([chunk.rows for chunk in self.chunks], np.int64))
        if self.rows > MOST_ROWS:
            raise InputError(f"{self.name} has {self.rows:,} rows; the limit is {MOST_ROWS:,}.")

    def _tasks(self, rows: RowIds | None) -> list[_Task]:
        if rows is None:
            return _whole_chunk_tasks(self.chunks)
        cuts = np.searchsorted(rows, self.starts)
        wanted = np.flatnonzero(np.diff(cuts))
        own = [rows[cuts[at] : cuts[at + 1]] - self.starts[at] for at in wanted]
        return _some_rows_tasks([self.chunks[at] for at in wanted], own)

    def _align(
        self, at: int, scanned: _Scanned, work: Callable[[_Task], list[_Scanned]]
    ) -> _Scanned:
        """Keep chunk number `at` as it was scanned. If it began inside a record, scan it again."""
        source = self.chunks[at].source
        previous = self.chunks[at - 1] if at and self.chunks[at - 1].source is source else None
        while not scanned.chunk.follows(previous):
            assert previous
            scanned = self.executor.map(work, [_Task([scanned.chunk.restarted(previous)])])[0][0]
        scanned.chunk.source = source  # a cluster sends back a copy
        self.chunks[at] = scanned.chunk
        return scanned

    def read[Reduced](
        self, columns: Sequence[str], reduce: Callable[[Batch], Reduced], rows: RowIds | None = None
    ) -> list[Reduced]:
        """Scan with one function, and return its result for each batch."""
        reader = ColumnReducer(columns, reduce)
        self.scan([reader], rows)
        return reader.results

    def texts(self, columns: Sequence[str], rows: RowIds) -> list[pa.Array]:
        """Some rows' cells as text, column by column. The positions must ascend."""
        batches = self.read(columns, partial(_texts, columns), rows)
        return [
            pa.chunked_array([batch[at] for batch in batches], pa.string()).combine_chunks()
            for at in range(len(columns))
        ]

    def cell(self, column: str, row: int) -> str:
        return str(self.texts([column], np.array([row]))[0][0].as_py() or "")

    def locate(self, row: int, short: bool = False) -> str:
        """A row's file and line. `short` leaves out the file if there is only one."""
        at = int(np.searchsorted(self.starts, row, "right")) - 1
        chunk = self.chunks[at]
        position = chunk.position(int(row - self.starts[at]))
        return position if short and len(self.sources) == 1 else f"{chunk.source.name}, {position}"

    def lines(self, rows: RowIds) -> Lines:
        """Each row's file and line. In a file with no lines, rows are numbered from 1."""
        files, numbers = np.empty(len(rows), object), np.empty(len(rows), np.int64)
        order = np.argsort(rows)
        cuts = np.searchsorted(rows[order], self.starts)
        source_starts: dict[Source, int] = {}
        for at, chunk in enumerate(self.chunks):
            source_start = source_starts.setdefault(chunk.source, int(self.starts[at]))
            if len(own := order[cuts[at] : cuts[at + 1]]):
                found = chunk.line_numbers(rows[own] - self.starts[at])
                numbers[own] = rows[own] - source_start + 1 if found is None else found
                files[own] = chunk.source.name
        return Lines(files, numbers)

    def notices(self) -> list[Notice]:
        """What reading left out or found unusual, with one notice of each kind."""
        by_code = {note.code: note for source in reversed(self.sources) for note in source.notices}
        notices = list(by_code.values())
        for kind, wording in _ODDITIES.items():
            chunks = [chunk for chunk in self.chunks if kind in chunk.oddities()]
            if not chunks:
                continue
            lines = counted(sum(chunk.oddities()[kind].records for chunk in chunks), "line")
            where = f"line {chunks[0].oddities()[kind].line}"
            if len(self.sources) > 1:
                where += f" of {chunks[0].source.file.origin.name}"
            notices.append(Notice(kind, f"{wording.format(lines=lines)}, from {where}."))
        return notices

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Refuse the work if an input changed under it. That explains any other failure too."""
        try:
            yield
        except Exception:
            self.verify()
            raise
        self.verify()

    def verify(self) -> None:
        for file in self.files:
            file.verify()


def _texts(columns: Sequence[str], batch: Batch) -> list[pa.Array]:
    return [as_text(values) for values in batch.columns(columns)]


def _whole_chunk_tasks(chunks: list[Chunk]) -> list[_Task]:
    """A task for each chunk. Small files of one form share a task, as a batch has a fixed cost."""
    tasks: list[_Task] = []
    size = 0
    for chunk in chunks:
        size += chunk.size
        if not tasks or size > _TASK_BYTES or not _can_share(tasks[-1].chunks[-1], chunk):
            tasks.append(_Task([]))
            size = chunk.size
        tasks[-1].chunks.append(chunk)
    return tasks


def _some_rows_tasks(chunks: list[Chunk], rows: list[RowIds]) -> list[_Task]:
    """A task for each chunk's rows. Where those are few, chunks of one file may share a task."""
    tasks: list[_Task] = []
    size = 0
    for chunk, own in zip(chunks, rows, strict=True):
        own_size = max(chunk.size * len(own) // chunk.rows, _TASK_BYTES // _MOST_TASK_CHUNKS)
        size += own_size
        is_same_file = bool(tasks) and tasks[-1].chunks[0].source is chunk.source
        if size > _TASK_BYTES or not (is_same_file and chunk.joins_rows):
            tasks.append(_Task([], []))
            size = own_size
        chunks_so_far, rows_so_far = tasks[-1]
        assert rows_so_far is not None
        chunks_so_far.append(chunk)
        rows_so_far.append(own)
    return tasks


def _can_share(first: Chunk, second: Chunk) -> bool:
    one, other = first.source, second.source
    return one is not other and one.form == other.form and one.hive == other.hive


def _run_task(
    names: list[str], reducers: list[Callable[[Batch], Any]], task: _Task
) -> list[_Scanned]:
    """Read the columns `names` of a task's chunks, and apply every reducer to each batch."""

    def scanned(chunk: Chunk, batches: Iterable[Batch]) -> _Scanned:
        try:
            return _Scanned(chunk, [[reduce(batch) for reduce in reducers] for batch in batches])
        except Flaw as flaw:
            return _Scanned(chunk, flaw)

    first, *others = task.chunks
    names = stored_columns(names, first.source.column_set)
    if task.rows is not None:
        return [scanned(first, first.rows_with(others, names, task.rows))]
    with suppress(Flaw):  # it is met again below, in the chunk that has it
        if others and (batch := first.batch_with(others, names)):
            return [scanned(first, [batch]), *(_Scanned(chunk, []) for chunk in others)]
    return [scanned(chunk, chunk.batches(names)) for chunk in task.chunks]
