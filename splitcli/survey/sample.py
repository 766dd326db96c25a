"""The rows and columns that the survey judges a table by.

The sample is chosen by row position alone, so it is the same in every format.
"""

import re
from collections.abc import Sequence
from operator import methodcaller

import numpy as np
import pyarrow as pa

from splitcli.arrays.interop import ranges
from splitcli.arrays.text import is_bytes
from splitcli.arrays.types import Array
from splitcli.columns.profile import Profile, profiles
from splitcli.formats.arrow import leaves
from splitcli.formats.table import Table

SAMPLE_ROWS = 10_000
_BLOCK_ROWS = 100
_LARGE_TABLE_ROWS, _RUNS_IF_LARGE = 250_000, 20
_PILOT_ROWS = 32
_MOST_COLUMNS, _MOST_CELLS = 60, 300_000
LONG_CELL_BYTES, _MOST_COLUMN_BYTES = 200, 5 << 20
_KEY_NAME = re.compile(r"(?i)id$|name|date|time|subj|user|patient|text")


def blocks(total: int, count: int) -> Array:
    """About `count` ascending positions below `total`, in runs that are spread evenly.

    Runs show what neighbouring rows share, and cost fewer reads than scattered rows.
    """
    if total <= count:
        return np.arange(total)
    length = max(1, min(_BLOCK_ROWS, count // _BLOCK_ROWS))
    if total > _LARGE_TABLE_ROWS:  # in Parquet, each run then costs a row group of its own
        length = max(1, count // _RUNS_IF_LARGE)
    runs = count // length
    return ranges(np.arange(runs) * total // runs, np.full(runs, length))


def is_opaque(kind: pa.DataType | None) -> bool:
    """Whether a stored type has no spelling to look through: bytes, or times in a nested value."""
    if kind is None:
        return False
    inside = [leaf.type for leaf in leaves(pa.nulls(0, kind))]
    has_times = bool(kind.num_fields) and any(map(pa.types.is_temporal, inside))
    return has_times or any(map(is_bytes, inside))


def is_blob(kind: pa.DataType | None, is_long: bool) -> bool:
    """Whether a column is not worth reading as text, as an image or a vector of numbers is not."""
    if kind is None:
        return False
    has_text = any("string" in str(leaf.type) for leaf in leaves(pa.nulls(0, kind)))
    if is_long and any(is_bytes(leaf.type) for leaf in leaves(pa.nulls(0, kind))):
        return True
    return not has_text and (is_long or (is_opaque(kind) and bool(kind.num_fields)))


def _surveyed_columns(names: Sequence[str], target: Sequence[str]) -> list[str]:
    """Of a wide table: its first and last columns, and those that are named like keys."""
    if len(names) <= _MOST_COLUMNS:
        return list(names)
    keys = [name for name in names if _KEY_NAME.search(name)][: _MOST_COLUMNS // 3]
    ends = [*names[: _MOST_COLUMNS * 2 // 3], *names[-_MOST_COLUMNS // 6 :]]
    chosen = {*keys, *ends, *target[:_MOST_COLUMNS]}
    return [name for name in names if name in chosen]


class Sample:
    """Profiles of a scanned table's columns.

    `columns` has one for each surveyed column but the `blobs`. Those of decimals and long values
    come from the first rows, which is cheap in Parquet. The rest come from `rows`.
    """

    def __init__(self, table: Table, names: Sequence[str], target: Sequence[str]) -> None:
        self.table = table
        names = _surveyed_columns(names, target)
        count = min(SAMPLE_ROWS, _MOST_CELLS // len(names))
        self.rows = blocks(table.rows, count)
        self._spread: dict[str, Profile] = {}

        self.cell_bytes = cell_bytes(table, names)
        self.long = [name for name in names if self.cell_bytes[name] > LONG_CELL_BYTES]
        types = table.sources[0].types
        self.blobs = [name for name in names if is_blob(types.get(name), name in self.long)]
        short = [name for name in names if name not in (*self.long, *self.blobs)]
        found: dict[str, Profile] = {}
        if table.rows > count and short:
            first = profiles(table, short, np.arange(min(count, 2000)))
            found = {name: column for name, column in first.items() if column.has_decimals}
        found |= self.spread([name for name in short if name not in found])
        for name in self.long:
            if name not in self.blobs:
                found |= profiles(table, [name], np.arange(self.affordable_rows([name])))
        self.columns = {name: found[name] for name in names if name in found}

    def affordable_rows(self, names: Sequence[str]) -> int:
        """How many rows of these columns a sample may hold, rounded down to a power of two."""
        row_bytes = sum(self.cell_bytes[name] for name in names)
        most = max(_PILOT_ROWS, int(_MOST_COLUMN_BYTES / (row_bytes + 1)))
        return min(len(self.rows), 1 << (most.bit_length() - 1))

    def spread(self, names: Sequence[str]) -> dict[str, Profile]:
        """Profiles of these columns on `rows`, so that their cells line up."""
        unread = [name for name in names if name not in self._spread]
        if unread:
            self._spread |= profiles(self.table, unread, self.rows)
        return {name: self._spread[name] for name in names}

    def is_spread(self, name: str) -> bool:
        return name in self._spread


def cell_bytes(table: Table, names: Sequence[str]) -> dict[str, float]:
    """The mean size of each column's cells in the first rows."""
    rows = np.arange(min(_PILOT_ROWS, table.rows))
    batches = table.read(names, methodcaller("columns", names), rows)
    sizes = np.sum([[_value_bytes(cells) for cells in batch] for batch in batches], axis=0)
    return dict(zip(names, (sizes / len(rows)).tolist(), strict=True))


def _value_bytes(cells: pa.Array) -> int:
    """The bytes of the values alone, without the whole dictionary that a category carries."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    return int(cells.nbytes)
