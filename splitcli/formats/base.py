"""The interfaces through which every format is read.

A `Source` is one opened input. It is cut into chunks, which workers read independently, and a
`Chunk` gives its rows as one `Batch` or several.
"""

import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from splitcli.arrays.hashing import combine, hash_values
from splitcli.arrays.interop import from_strings, map_columns, take
from splitcli.arrays.types import Codes, Counts, Hashes, RowIds
from splitcli.errors import InputError, Notice
from splitcli.formats.derived import derived_column
from splitcli.formats.files import File
from splitcli.inferred import TextLayout
from splitcli.limits import LIMITS


class Flaw(Exception):
    """A fault inside a chunk. `line` counts from 0 at the chunk's start.

    The line in the file is known only once the chunks before have been read.
    """

    def __init__(self, line: int, message: str) -> None:
        super().__init__(line, message)
        self.line = line
        self.message = message


class Oddity(NamedTuple):
    """How many records of one unusual kind a chunk has, and the line of the first."""

    records: int
    line: int


class Batch(ABC):
    """Some rows in memory. Each column comes as an Arrow array of shape (rows,)."""

    source: Source
    rows: int

    @abstractmethod
    def stored(self, names: Sequence[str]) -> list[pa.Array]:
        """Columns that the file itself holds. Text comes unquoted, as bytes."""

    def stored_hashes(self, names: Sequence[str], lanes: int, most: int | None) -> Hashes:
        """As `hashes`, for columns that the file itself holds."""
        parts = map_columns(lambda cells, _: hash_values(cells, lanes, most).T, self.stored(names))
        return combine(part.T for part in parts)

    def encoded(self, name: str) -> tuple[Codes, pa.Array] | None:
        """A column's codes and distinct values, if the format has a shortcut to them."""
        return None

    def columns(self, names: Sequence[str]) -> list[pa.Array]:
        """Stored, partition or derived columns. One that this batch's file lacks is all nulls."""
        own = [name for name in names if name in self.source.positions]
        stored = dict(zip(own, self.stored(own), strict=True))
        return [stored[name] if name in stored else self._unstored(name) for name in names]

    def beginnings(self, names: Sequence[str], most: int) -> list[pa.Array] | None:
        """Columns whose cells may be cut after `most` bytes, if the format has such a shortcut."""
        return None

    def raw_columns(self, names: Sequence[str]) -> list[pa.Array]:
        """As `columns`, but nested JSON keeps the file's key order, spacing and escapes.

        That is faster, and suits a caller that parses the JSON. Don't compare or hash such cells.
        """
        return self.columns(names)

    def has_valid_json(self, name: str) -> bool:
        """After `raw_columns`: whether each cell that begins with a bracket is known to be JSON."""
        return False

    def hashes(self, names: Sequence[str], lanes: int, most: int | None) -> Hashes:
        """Hash each row's cells in these columns, to uint64 of shape (lanes, rows).

        With `most`, only that many bytes at the start of each cell need count.
        """
        source = self.source
        computed = dict.fromkeys(
            name for name in names if name in source.hive or derived_column(name, source.column_set)
        )
        own = [name for name in names if name not in computed]
        hashes = [self.stored_hashes(own, lanes, most)] if own else []
        hashes += [hash_values(values, lanes) for values in self.columns(list(computed))]
        return combine(hashes)

    def _unstored(self, name: str) -> pa.Array:
        if name in self.source.hive:
            return take(from_strings([self.source.hive[name]]), np.zeros(self.rows, np.int8))
        if derived := derived_column(name, self.source.column_set, self.source.folders):
            return derived.compute(self.columns(derived.inputs))
        return pa.nulls(self.rows, pa.string())


class Chunk(ABC):
    """A stretch of a file that one task can read on its own."""

    source: Source
    rows: int  # for text, 0 until the first scan
    size: int  # about how many bytes its rows take in memory
    reader_bytes = 0  # and how many more it takes to read them
    joins_rows = False  # whether `rows_with` gives one batch, and so saves time

    @abstractmethod
    def batches(self, names: Sequence[str], rows: RowIds | None = None) -> Iterator[Batch]:
        """Read the stored columns `names`, for all rows or the ascending `rows`."""

    @abstractmethod
    def position(self, row: int) -> str:
        """Where a row is, as a person would look for it: "line 12"."""

    def line_numbers(self, rows: RowIds) -> Counts | None:
        """The line of the file, from 1, on which each row starts. None if it has no lines."""
        return None

    def most_readers(self, names: Sequence[str] | None = None) -> int:
        """How many chunks like it may be read at once, for some stored columns or for all."""
        return max(1, LIMITS.readers_bytes // (self.reader_bytes + 1))

    @property
    def is_cached(self) -> bool:
        """Whether a scan kept some of its rows in memory."""
        return False

    def release(self) -> None:  # noqa: B027
        """Drop any rows that were kept in memory for the copy."""

    def batch_with(self, others: Sequence[Chunk], names: Sequence[str]) -> Batch | None:
        """All rows of this and the following small chunks, if they can be read as one."""
        return None

    def rows_with(
        self, others: Sequence[Chunk], names: Sequence[str], rows: Sequence[RowIds]
    ) -> Iterator[Batch]:
        """Read some ascending rows of this chunk, and of each of the `others` of its file."""
        for chunk, own in zip((self, *others), rows, strict=True):
            yield from chunk.batches(names, own)

    @property
    def head_size(self) -> int:
        """For a chunk whose rows are not yet counted: the part of its `size` that `head` reads."""
        return self.size

    def head(self, rows: int) -> Batch | None:
        """About that many of the first rows."""
        return next(self.batches(self.source.columns), None)

    def follows(self, previous: Chunk | None) -> bool:
        """Whether it starts where `previous` turned out to end. Cuts in text are guesses."""
        return True

    def restarted(self, previous: Chunk) -> Chunk:
        """A replacement for this chunk that starts where `previous` ends."""
        return self

    def blame(self, flaw: Flaw) -> InputError:
        """The error for a flaw in this chunk, naming the file and the place in it."""
        return InputError(f"{self.source.name}: {flaw.message}")

    def oddities(self) -> Mapping[str, Oddity]:
        """The unusual records that the first scan met, by kind."""
        return {}


class Source(ABC):
    """One input, opened."""

    format: str
    name: str
    file: File
    names: list[str]  # of the stored columns
    written_names: Sequence[str] = ()  # before empty and repeated ones were told apart
    hive: Mapping[str, str] = {}  # partition columns, from folders named key=value
    types: Mapping[str, pa.DataType] = {}  # empty for text, whose cells have none
    notices: Sequence[Notice] = ()
    text_layout: TextLayout = TextLayout()  # what was found out about how to read it

    @abstractmethod
    def chunks(self) -> Sequence[Chunk]:
        """Cut the input into chunks, in the order of its rows."""

    @property
    def columns(self) -> list[str]:
        return [*self.names, *self.hive]

    @cached_property
    def folders(self) -> Sequence[str]:
        """Where relative paths in cells start: beside a local file, or else the current folder."""
        if self.format == "memory" or self.file.origin.remote or self.file.stamp is None:
            return [os.getcwd()]
        return [self.file.origin.parent.path]

    @cached_property
    def column_set(self) -> frozenset[str]:
        return frozenset(self.columns)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def form(self) -> tuple[object, ...]:
        """The same for files whose rows can be copied into one."""
        delimiter = self.text_layout.delimiter
        encoding = self.text_layout.encoding
        return self.format, delimiter, encoding, *self.columns, *self.types.values()


def distinct_names(names: Sequence[str]) -> list[str]:
    """A name for each column, as pandas gives them: `Unnamed: 0`, and `x.1` for a second `x`."""
    taken = set(names)
    seen = Counter[str]()
    result = []
    for position, name in enumerate(names):
        base = name = name if name.strip() else f"Unnamed: {position}"
        while seen[name] or (name != base and name in taken):
            name = f"{base}.{seen[base]}"
            seen[base] += 1
        seen[name] += 1
        result.append(name)
    return result
