"""What must be spread over the parts."""

from typing import NamedTuple

import numpy as np

from splitcli.arrays.bridge import narrowed
from splitcli.arrays.sorting import chunks, tally
from splitcli.arrays.types import Array


class Strata(NamedTuple):
    """One entry for each row or, with `rows`, any number."""

    count: int  # type: ignore[assignment]  # hides tuple.count, which has no use here
    ids: Array
    rows: Array | None = None  # each entry's row, ascending
    along: Array | None = None  # a value for each row, to spread evenly along within a stratum
    parents: Array | None = None  # for each stratum, a coarser one that must be exact too

    @classmethod
    def single(cls, rows: int) -> "Strata":
        return cls(1, np.zeros(rows, np.int8))

    def per_entry(self, per_row: Array) -> Array:
        return per_row if self.rows is None else per_row[self.rows]

    def subset(self, kept: Array) -> "Strata":
        """The same for the flagged rows, numbered anew."""
        entries = self.per_entry(kept)
        renumbered = None if self.rows is None else (np.cumsum(kept) - 1)[self.rows[entries]]
        along = None if self.along is None else self.along[kept]
        return self._replace(ids=self.ids[entries], rows=renumbered, along=along)

    def beside(self, other: "Strata") -> "Strata":
        """Multi-label strata, with each row's stratum in `other` as one more label."""
        assert self.rows is not None
        rows = np.r_[self.rows, np.arange(len(other.ids), dtype=np.int32)]
        ids = np.r_[self.ids, other.ids.astype(np.int32) + self.count]
        order, count = np.argsort(rows, kind="stable"), self.count + other.count
        return Strata(count, narrowed(ids[order], count), rows[order])

    def table(self, parts: Array, count: int) -> Array:
        """Rows by stratum and part. Rows with a negative part are left out."""
        parts, width = self.per_entry(parts), count + 1
        cells = np.empty(len(parts), np.min_scalar_type(-self.count * width - 1))
        for rows in chunks(len(parts)):
            cells[rows] = self.ids[rows].astype(cells.dtype) * width + (
                np.maximum(parts[rows], -1) + 1
            )
        return tally(cells, self.count * width).reshape(self.count, width)[:, 1:]
