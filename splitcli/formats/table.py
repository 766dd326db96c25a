"""Files read as one table, a piece at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property, partial
from itertools import chain
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa

from splitcli.arrays.bridge import running_total
from splitcli.arrays.text import as_text
from splitcli.arrays.types import Array
from splitcli.errors import InputError, Notice, counted
from splitcli.executors import Threads
from splitcli.formats.base import Batch, Flaw, Piece, Source
from splitcli.formats.files import File
from splitcli.formats.scan_tasks import Task, scan_task, whole_pieces

Reduced = TypeVar("Reduced")
MOST_ROWS = 2**31 - 1
HEAD_ROWS = 1 << 14
_ODDITIES = {
    "blank-skipped": "Skipped {lines} with no values",
    "header-skipped": "Skipped {lines} repeating the header",
    "header-repeated": "Kept {lines} equal to the header as data",
    "rows-in-quotes": "Read what look like several rows (give --no-quotes if so) as {lines}",
    "short-rows": "Kept {lines} with fewer cells than there are columns",
}


class Reader(Generic[Reduced]):
    """Asks a scan to reduce some columns of each batch, and holds what comes of it."""

    def __init__(self, columns: Sequence[str], reduce: Callable[[Batch], Reduced]) -> None:
        self.columns, self.reduce = columns, reduce
        self.results: list[Reduced] = []

    def drain(self) -> list[Reduced]:
        results, self.results = self.results, []
        return results


class Table:
    def __init__(
        self, files: list[File], sources: list[Source], pieces: list[Piece], executor: Threads
    ) -> None:
        """An empty file is among the `files`, but is no source."""
        self.files, self.sources, self.pieces = files, sources, pieces
        self.executor = executor.at_most(min((one.most_readers for one in pieces), default=1))
        self.columns = list(dict.fromkeys(name for one in sources for name in one.columns))
        self.name = sources[0].name + (f" (and {len(sources) - 1:,} more)" * (len(sources) > 1))
        self.starts: Array = np.zeros(0, np.int64)  # of the pieces, once they have been scanned

    @property
    def rows(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def head(self) -> Batch | None:
        """The first rows, to plan a scan by. None if the first piece has none, or has a flaw."""
        try:
            return self.pieces[0].head(HEAD_ROWS) if self.pieces else None
        except Flaw:
            return None

    @property
    def expected_rows(self) -> int:
        """The count, or before the first scan a guess from the first rows."""
        if len(self.starts):
            return self.rows
        if rows := sum(piece.rows for piece in self.pieces):
            return rows
        size = sum(piece.size for piece in self.pieces)
        return self.head.rows * size // self.pieces[0].size if self.head else 0

    def scan(self, readers: Sequence[Reader[Any] | None], rows: Array | None = None) -> None:
        """Feed every reader in one pass: all rows, or those at the given ascending positions."""
        wanted = [reader for reader in readers if reader]
        names = list(dict.fromkeys(name for reader in wanted for name in reader.columns))
        work = partial(scan_task, names, [reader.reduce for reader in wanted])
        is_first = not len(self.starts)
        tasks = self._tasks(rows) if wanted or is_first else []
        with closing(self.executor.each(work, tasks, "Reading")) as results:
            for at, (piece, batches) in enumerate(chain.from_iterable(results)):
                if is_first:
                    piece, batches = self._settle(at, piece, batches, work)
                if isinstance(batches, Flaw):
                    raise piece.blame(batches)
                for reduced in batches:
                    for reader, result in zip(wanted, reduced, strict=True):
                        reader.results.append(result)
        if is_first:
            self.count_rows()

    def count_rows(self) -> None:
        self.starts = running_total(np.array([piece.rows for piece in self.pieces], np.int64))
        if self.rows > MOST_ROWS:
            raise InputError(f"{self.name} has {self.rows:,} rows; the limit is {MOST_ROWS:,}.")

    def _tasks(self, rows: Array | None) -> list[Task]:
        if rows is None:
            return whole_pieces(self.pieces)
        cuts = np.searchsorted(rows, self.starts)
        return [
            ([self.pieces[at]], rows[cuts[at] : cuts[at + 1]] - self.starts[at])
            for at in np.flatnonzero(np.diff(cuts))
        ]

    def _settle(self, at: int, piece: Piece, batches: Any, work: Any) -> tuple[Piece, Any]:
        source = self.pieces[at].source
        previous = self.pieces[at - 1] if at and self.pieces[at - 1].source is source else None
        while not piece.follows(previous):
            assert previous
            piece, batches = self.executor.map(work, [([piece.restarted(previous)], None)])[0][0]
        piece.source = source  # a cluster sends back a copy
        self.pieces[at] = piece
        return piece, batches

    def read(
        self, columns: Sequence[str], reduce: Callable[[Batch], Reduced], rows: Array | None = None
    ) -> list[Reduced]:
        self.scan([reader := Reader(columns, reduce)], rows)
        return reader.results

    def texts(self, columns: Sequence[str], rows: Array) -> list[pa.Array]:
        """Some rows' cells as text, column by column. The positions must ascend."""
        batches = self.read(columns, partial(_texts, columns), rows)
        return [
            pa.chunked_array([b[at] for b in batches], pa.string()).combine_chunks()
            for at in range(len(columns))
        ]

    def cell(self, column: str, row: int) -> str:
        return str(self.texts([column], np.array([row]))[0][0].as_py() or "")

    def locate(self, row: int, short: bool = False) -> str:
        at = int(np.searchsorted(self.starts, row, "right")) - 1
        piece = self.pieces[at]
        position = piece.position(int(row - self.starts[at]))
        return position if short and len(self.sources) == 1 else f"{piece.source.name}, {position}"

    def notices(self) -> list[Notice]:
        notices = list(
            {note.code: note for one in self.sources[::-1] for note in one.notices}.values()
        )
        for kind, wording in _ODDITIES.items():
            found = [
                (piece, odd[kind]) for piece in self.pieces if kind in (odd := piece.oddities())
            ]
            if found:
                piece, (_, line) = found[0]
                lines = counted(sum(count for _, (count, _) in found), "line")
                where = f" of {piece.source.file.origin.name}" * (len(self.sources) > 1)
                notices.append(
                    Notice(kind, f"{wording.format(lines=lines)}, from line {line}{where}.")
                )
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
