"""How every format is read: a source is cut into pieces, which are read in batches."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from splitcli.arrays.bridge import from_strings, take
from splitcli.arrays.hashing import combine, hash_values
from splitcli.arrays.stacks import by_stacks
from splitcli.arrays.types import Array
from splitcli.errors import InputError, Notice
from splitcli.formats.derived import derived_column
from splitcli.formats.files import File

READERS_BYTES = 320 << 20  # for all threads together


class Batch(ABC):
    """Some rows in memory."""

    source: "Source"
    rows: int

    @abstractmethod
    def stored(self, names: Sequence[str]) -> list[pa.Array]:
        """Columns that the file itself holds. Text comes unquoted, as bytes."""

    def stored_hashes(self, names: Sequence[str], lanes: int, most: int | None) -> Array:
        parts = by_stacks(lambda cells, _: hash_values(cells, lanes, most).T, self.stored(names))
        return combine(part.T for part in parts)

    def encoded(self, name: str) -> tuple[Array, pa.Array] | None:
        """What `bridge.encode` gives for a column, if there is a shorter way to it."""
        return None

    def columns(self, names: Sequence[str]) -> list[pa.Array]:
        """Stored, partition or derived columns. One that this batch's file lacks is all nulls."""
        own = [name for name in names if name in self.source.positions]
        stored = dict(zip(own, self.stored(own), strict=True))
        return [stored[name] if name in stored else self._unstored(name) for name in names]

    def hashes(self, names: Sequence[str], lanes: int, most: int | None) -> Array:
        """Alike for rows whose cells in these columns are the same, as far as `most` bytes."""
        hive, columns = self.source.hive, self.source.column_set
        computed = dict.fromkeys(n for n in names if n in hive or derived_column(n, columns))
        own = [name for name in names if name not in computed]
        parts = [self.stored_hashes(own, lanes, most)] if own else []
        return combine(
            [*parts, *(hash_values(values, lanes) for values in self.columns([*computed]))]
        )

    def _unstored(self, name: str) -> pa.Array:
        if name not in self.source.hive:
            if derived := derived_column(name, self.source.column_set):
                return derived.compute(self.columns(derived.inputs))
            return pa.nulls(self.rows, pa.string())
        return take(from_strings([self.source.hive[name]]), np.zeros(self.rows, np.int8))


class Piece(ABC):
    """A stretch of a file that one task can read on its own."""

    source: "Source"
    rows: int
    size: int  # about what its rows take in memory
    reader_bytes = 0  # and what reading them takes besides
    # How many times the table fits in memory. Given that, it may keep rows until `release`.
    headroom = 0

    @abstractmethod
    def batches(self, names: Sequence[str], rows: Array | None = None) -> Iterator[Batch]:
        """All rows, or those at the given ascending positions."""

    @abstractmethod
    def position(self, row: int) -> str:
        """Where a row is, as a person would look for it: "line 12"."""

    @property
    def most_readers(self) -> int:
        """How many pieces like it may be read at once."""
        return max(1, READERS_BYTES // (self.reader_bytes + 1))

    def release(self) -> None:
        return None

    def batch_with(self, others: Sequence["Piece"], names: Sequence[str]) -> Batch | None:
        """All rows of this and the following small pieces, if they can be read as one."""
        return None

    def head(self, rows: int) -> Batch | None:
        """About that many of the first rows."""
        return next(self.batches(self.source.columns), None)

    def follows(self, previous: "Piece | None") -> bool:
        """Whether it starts where the last one turned out to end. If not, it is restarted."""
        return True

    def restarted(self, previous: "Piece") -> "Piece":
        return self

    def blame(self, flaw: "Flaw") -> InputError:
        return InputError(f"{self.source.name}: {flaw.message}")

    def oddities(self) -> Mapping[str, tuple[int, int]]:
        """For each kind of odd record that the scan met: how many, and the first one's line."""
        return {}


class Flaw(Exception):
    """A fault inside a piece, whose line in the file is known only once those before are read."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(line, message)
        self.line, self.message = line, message


class Source(ABC):
    """One input, opened."""

    format: str
    name: str
    file: File
    names: list[str]
    written_names: Sequence[str] = ()  # before empty and repeated ones were told apart
    hive: Mapping[str, str] = {}
    types: Mapping[str, pa.DataType] = {}  # empty for text, whose cells have none
    notices: Sequence[Notice] = ()
    reading: Mapping[str, Any] = {}  # what was found out about how to read it

    @abstractmethod
    def pieces(self) -> Sequence[Piece]: ...

    @property
    def columns(self) -> list[str]:
        return [*self.names, *self.hive]

    @cached_property
    def column_set(self) -> frozenset[str]:
        return frozenset(self.columns)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def form(self) -> tuple[object, ...]:
        """The same for files whose rows can be copied into one."""
        spelling = self.reading.get("delimiter"), self.reading.get("encoding")
        return self.format, *spelling, *self.columns, *self.types.values()


def distinct_names(names: Sequence[str]) -> list[str]:
    """A name for each column, as pandas gives them: `Unnamed: 0`, and `x.1` for a second `x`."""
    taken, seen, result = set(names), Counter[str](), []
    for position, name in enumerate(names):
        base = name = name if name.strip() else f"Unnamed: {position}"
        while seen[name] or (name != base and name in taken):
            name = f"{base}.{seen[base]}"
            seen[base] += 1
        seen[name] += 1
        result.append(name)
    return result
