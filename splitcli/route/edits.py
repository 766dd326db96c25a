"""Columns that the copy converts, replaces or adds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from splitcli.arrays.bridge import Array, take
from splitcli.formats.base import Batch
from splitcli.formats.writing import Columns, Edit


class Mark(NamedTuple):
    column: str
    codes: Array
    values: pa.Array  # by code


@dataclass
class Edits:
    steps: Sequence[Edit]  # each is given the batch's first row in the whole table
    mark: Mark | None = None

    def apply(self, piece_start: int, batch: Batch, done: int) -> Columns:
        first = piece_start + done
        columns = {name: v for step in self.steps for name, v in step(batch, first).items()}
        if self.mark:
            codes = np.maximum(self.mark.codes[first : first + batch.rows], 0)
            columns[self.mark.column] = take(self.mark.values, codes)
        return columns

    def within(self, rows: slice) -> "Edits":
        return replace(self, mark=self.mark and self.mark._replace(codes=self.mark.codes[rows]))
