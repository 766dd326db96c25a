"""The hashes by which rows are recognised from one run to the next.

Hashing cells by value costs several times as much as hashing them as they are spelled. So it can
be put off, and a row that is spelled as before takes its hash by value from its previous self.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from splitcli.arrays.hashing import combine, hash_words
from splitcli.arrays.sorting import components_by_hash, place_in_run, stable_order
from splitcli.arrays.types import Hashes, RowIds
from splitcli.columns.identity import Comparison, identical
from splitcli.columns.keys import NO_VALUE, KeyColumn
from splitcli.formats.base import Batch
from splitcli.formats.table import ColumnReducer, Table
from splitcli.inferred import RowKey

UNHASHED = 0  # in place of a hash by value that was put off


@dataclass(frozen=True)
class RowHashes:
    """Each array is uint64 of shape (rows,).

    If there is a `table`, the arrays begin with its rows, whose `value` may be UNHASHED.
    """

    exact: Hashes  # of the key's columns as they are spelled
    value: Hashes  # of their values, so that 1 is 1.0
    cells: Hashes  # a byte of that for each of eight columns, to tell an edit from another row
    id: Hashes
    table: Table | None = None
    key: RowKey = field(default_factory=RowKey)

    @classmethod
    def of_values(cls, value: Hashes) -> RowHashes:
        """For things that have only one hash."""
        return cls(value, value, np.zeros_like(value), np.full_like(value, NO_VALUE))

    @classmethod
    def concatenate(cls, tables: Sequence[RowHashes]) -> RowHashes:
        """Their rows in order. Only the first may have hashes that were put off."""
        arrays = map(np.concatenate, zip(*(table.arrays() for table in tables), strict=True))
        exact, value, cells, ids = arrays
        return cls(exact, value, cells, ids, tables[0].table, tables[0].key)

    def __len__(self) -> int:
        return len(self.exact)

    def arrays(self) -> list[Hashes]:
        return [self.exact, self.value, self.cells, self.id]

    def take(self, rows: RowIds) -> RowHashes:
        """Some rows, with none of their hashes put off."""
        if len(rows):
            self.hash_values()
        return RowHashes(self.exact[rows], self.value[rows], self.cells[rows], self.id[rows])

    def borrow_values(self, other: RowHashes, twins: RowIds) -> None:
        """Fill in hashes by value from `twins`: each row's like among the others, or -1."""
        rows = self._unhashed()
        rows = rows[twins[rows] >= 0]
        self.value[rows] = other.value[twins[rows]]
        self.cells[rows] = other.cells[twins[rows]]

    def hash_values(self) -> None:
        """Read the table for the hashes by value that are still lacking."""
        rows = self._unhashed()
        if self.table and len(rows):
            reader = _value_reader(self.key)
            self.table.scan([reader], None if len(rows) == self.table.rows else rows)
            self.value[rows], self.cells[rows] = _joined(reader)

    def _unhashed(self) -> RowIds:
        if self.table is None or not self.key.columns:
            return np.zeros(0, np.intp)
        return np.flatnonzero(self.value[: self.table.rows] == UNHASHED)


def holds_bytes(table: Table, column: str) -> bool:
    """Whether every file stores the column in one type, which is or contains bytes."""
    kind, *others = {source.types.get(column) for source in table.sources}
    return not others and kind is not None and "binary" in str(kind)


def hash_rows(
    table: Table, key: RowKey, by_value: bool, others: Sequence[ColumnReducer[Any] | None] = ()
) -> RowHashes:
    """Hash a table's rows in one scan, which feeds the `others` too.

    Unless `by_value`, the hashes by value are put off.
    """
    if key.is_algorithm_1:
        assert not others
        return _hash_as_algorithm_1(table, key)
    exact = identical(table, key.columns).reader(1) if key.columns else None
    values = _value_reader(key) if key.columns and by_value else None
    ids = KeyColumn(key.id).reader if key.id else None
    table.scan([exact, values, ids, *others])
    zeros = partial(np.zeros, table.rows, np.uint64)
    value, cells = _joined(values) if values else (zeros(), zeros())
    return RowHashes(
        exact=np.concatenate(exact.drain())[:, 0] if exact else zeros(),
        value=value,
        cells=cells,
        id=np.concatenate([hashes for hashes, _ in ids.drain()]) if ids else zeros(),
        table=table,
        key=key,
    )


def _value_reader(key: RowKey) -> ColumnReducer[tuple[Hashes, Hashes]]:
    comparison = Comparison(key.columns, "value", as_stored=key.as_stored)
    return ColumnReducer(key.columns, partial(_hash_by_value, comparison))


def _hash_by_value(comparison: Comparison, batch: Batch) -> tuple[Hashes, Hashes]:
    """A batch's share of `RowHashes.value` and `RowHashes.cells`."""
    columns = [hashes[0] for hashes in comparison.cell_hashes(1, batch)]
    cells = np.zeros(batch.rows, np.uint64)
    for hashes in columns if len(columns) <= 8 else [*columns[:4], *columns[-4:]]:
        cells <<= 8
        cells |= hashes >> 56
    return combine(columns), cells


def _joined(reader: ColumnReducer[tuple[Hashes, Hashes]]) -> tuple[Hashes, Hashes]:
    values, cells = zip(*reader.drain(), strict=True)
    return np.concatenate(values), np.concatenate(cells)


def _hash_as_algorithm_1(table: Table, key: RowKey) -> RowHashes:
    """One hash for each row, in which each later copy of a row differs from the first."""
    if key.id:
        ids = KeyColumn(key.id, algorithm=1)
        table.scan([ids.reader])
        hashes = ids.read().hashes
    else:
        table.scan([reader := _value_reader(key)])
        hashes, _ = _joined(reader)
    component_ids = components_by_hash(hashes[:, None])
    copies = np.flatnonzero(component_ids != np.arange(len(component_ids)))
    copies = copies[stable_order(component_ids[copies])]
    hashes[copies] += hash_words(place_in_run(component_ids[copies]))[0]
    return RowHashes.of_values(hashes)
