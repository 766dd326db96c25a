"""Which rows are the same. `--duplicates`, `--extend` and `check` all ask here.

A 64-bit hash of a few telling columns clears most rows. Only those that share it are read
again, for a 128-bit hash of every compared column.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from math import log2
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from splitcli.arrays.hashing import combine, hash_values
from splitcli.arrays.sorting import first_alike, run_starts, shared_hashes, tied_rows
from splitcli.arrays.stacks import by_stacks
from splitcli.arrays.types import Array
from splitcli.columns.spelling import beginnings, hash_by_value
from splitcli.formats.base import Batch
from splitcli.formats.table import Reader, Table

_MOST_PROBED, _PROBED_BYTES = 48, (8, 32)
_LEAST_PROBED_ROWS = 20_000


class Comparison(NamedTuple):
    columns: Sequence[str]
    spelling: Literal["exact", "value", "loose"]
    most_bytes: int | None = None  # of each cell; only a probe may look at less than all
    as_stored: Collection[str] = ()  # columns in which spelling can't vary

    def hashes(self, lanes: int, batch: Batch) -> Array:
        """A row of lanes for each row."""
        if self.spelling == "exact":
            return np.ascontiguousarray(batch.hashes(self.columns, lanes, self.most_bytes).T)

        def hashed(cells: pa.Array, at: int) -> Array:
            if self.columns[at] in self.as_stored:
                return hash_values(cells, lanes, self.most_bytes).T
            if self.most_bytes and self.spelling == "loose":
                cells = beginnings(cells, self.most_bytes)
            return hash_by_value(cells, lanes, loose=self.spelling == "loose").T

        parts = by_stacks(hashed, batch.columns(self.columns))
        return np.ascontiguousarray(combine(part.T for part in parts).T)

    def reader(self, lanes: int = 2) -> Reader[Array]:
        return Reader(self.columns, partial(self.hashes, lanes))


def identical(table: Table, columns: Sequence[str]) -> Comparison:
    """Cell for cell, unless the files store a value in different ways."""
    ways = {
        (type(source), *((source.types.get(name), name in source.hive) for name in columns))
        for source in table.sources
    }
    return Comparison(columns, "exact" if len(ways) == 1 else "value")


def _has_one_spelling(kind: pa.DataType) -> bool:
    """Whether a nested type is a vector of numbers, or holds bytes such as an image's."""
    if not kind.num_fields:
        return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))
    children = [kind.field(at).type for at in range(kind.num_fields)]
    return "binary" in str(kind) or all(map(_has_one_spelling, children))


def loosely(table: Table, columns: Sequence[str]) -> Comparison:
    """Whatever the case, spaces and spelling of numbers."""
    kinds = {name: {source.types.get(name) for source in table.sources} for name in columns}
    nested = {
        name
        for name, (kind, *others) in kinds.items()
        if not others and kind is not None and kind.num_fields and _has_one_spelling(kind)
    }
    return Comparison(columns, "loose", as_stored=nested)


def telling_bits(hashes: Array) -> float:
    """How unlikely two rows are to agree on a column by chance, from a sample of it."""
    starts = np.flatnonzero(run_starts(np.sort(hashes)))
    counts = np.diff(starts, append=len(hashes))
    return log2((len(hashes) * (len(hashes) - 1) + 2) / (int(counts @ (counts - 1)) + 2))


def _telling(
    head: Batch, glance: Comparison, needed: float, is_usable: Callable[[str], bool]
) -> tuple[Comparison, float]:
    """The cheapest columns that have so many bits together, and the bits still lacking."""
    options: list[tuple[float, float, str]] = []
    for name in filter(is_usable, glance.columns[:_MOST_PROBED]):
        bits = telling_bits(glance._replace(columns=[name]).hashes(1, head)[:, 0])
        options.append((bits / (16 + head.columns([name])[0].nbytes / head.rows), bits, name))
        if sum(bits for _, bits, _ in options) > 2 * needed:
            break
    chosen: list[str] = []
    for _, bits, name in sorted(options, reverse=True):
        chosen.append(name)
        if (needed := needed - bits) <= 0:
            break
    return glance._replace(columns=chosen), needed


class Probe:
    """A cheap hash of a few columns. Rows that differ in it can't be equal."""

    def __init__(self, comparison: Comparison) -> None:
        self.columns = comparison.columns
        self.reader = comparison.reader(1)

    def suspects(self) -> Array:
        """After the scan: the rows whose hash another row has too, ascending."""
        rows, hashes = shared_hashes(self.reader.drain())
        return np.asarray(rows[tied_rows(first_alike(hashes))]) if len(rows) else rows


def choose_probe(
    table: Table, comparison: Comparison, is_usable: Callable[[str], bool] = lambda name: True
) -> Probe | None:
    """The fewest bytes of the fewest columns that tell nearly all rows apart, if there are such."""
    if table.expected_rows < _LEAST_PROBED_ROWS or (head := table.head) is None:
        return None
    # About one pair of rows may agree by chance, or none where a second look costs a row group.
    needed = 2 * log2(table.expected_rows) + (4 if head.source.types else -1)
    for most_bytes in _PROBED_BYTES:
        glance = comparison._replace(most_bytes=most_bytes)
        probe, lacking = _telling(head, glance, needed, is_usable)
        if not probe.columns:
            return None
        is_sharp = run_starts(np.sort(probe.hashes(1, head)[:, 0])).mean() > 0.5
        if is_sharp and lacking <= 0 and len(probe.columns) <= 2:
            break
    return Probe(probe) if is_sharp and lacking < log2(table.expected_rows) - 2 else None


class Repeats:
    """Finds equal rows. Scan the table with `reader`, then ask for `first`."""

    def __init__(self, table: Table, comparison: Comparison) -> None:
        self.table, self.comparison = table, comparison
        self.probe = choose_probe(table, comparison)
        self.reader = self.probe.reader if self.probe else comparison.reader()

    def first(self) -> Array | None:
        """For each row, the first that is the same. None if no row is repeated."""
        if self.probe is None:
            rows, hashes = shared_hashes(self.reader.drain())
        elif len(rows := self.probe.suspects()):
            self.table.scan([whole := self.comparison.reader()], rows)
            hashes = np.concatenate(whole.drain())
        if not len(rows) or not tied_rows(alike := first_alike(hashes)).any():
            return None
        first = np.arange(self.table.rows, dtype=np.int32)
        first[rows] = rows[alike]
        return first
