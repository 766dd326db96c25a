"""The ledger of a split whose input has changed: every row and group that it has ever held.

It is a NumPy file of `ENTRY` records. It begins with one for each row of the input, in order.
"""

import io
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import xxhash
from msgspec.structs import replace

from splitcli.arrays.hashing import hash_words
from splitcli.arrays.sorting import first_alike, place_in_run, stable_order
from splitcli.arrays.types import Array
from splitcli.columns.identity import Comparison, identical
from splitcli.columns.keys import NO_VALUE, KeyColumn, group_values
from splitcli.formats.base import Batch
from splitcli.formats.table import Reader, Table
from splitcli.inferred import RowKey
from splitcli.manifest import LedgerEntry
from splitcli.storage.checksums import Tap
from splitcli.storage.places import Place

LEDGER = ".splitcli-ledger"
PRESENT, REMOVED, GROUP, DROPPED = range(4)
ENTRY = np.dtype(
    [
        ("exact", "<u8"),  # a hash of the cells as they are spelled
        ("value", "<u8"),  # of their values, so that 1 is 1.0; or of a group's name
        ("id", "<u8"),
        ("cells", "u1", 8),  # a byte for each of a few cells, to tell an edit from another row
        ("part", "<i2"),
        ("kind", "u1"),
        ("key", "<u2"),  # a position in `Ledger.keys`
    ]
)


class Ledger(NamedTuple):
    entries: Array
    keys: list[RowKey]  # the newest first

    def history(self) -> "Ledger":
        """The entries that the parts can't show: groups, and rows that were removed."""
        return self._replace(entries=self.entries[np.isin(self.entries["kind"], (REMOVED, GROUP))])


def joined(ledgers: Sequence[Ledger]) -> Ledger:
    """One ledger with all their entries, in order, and the keys that those use."""
    keys: list[RowKey] = []
    pieces = []
    for ledger in ledgers:
        numbers = np.zeros(len(ledger.keys), np.uint16)
        for at in np.flatnonzero(np.bincount(ledger.entries["key"])):
            if ledger.keys[at] not in keys:
                keys.append(ledger.keys[at])
            numbers[at] = keys.index(ledger.keys[at])
        pieces.append((ledger.entries, numbers))
    entries = np.concatenate([some for some, _ in pieces])
    entries["key"] = np.concatenate([numbers[some["key"]] for some, numbers in pieces])
    return Ledger(entries, keys)


def _hashed_rows(exact: Comparison, batch: Batch) -> Array:
    columns = exact.columns
    entries = np.zeros(batch.rows, ENTRY)
    if columns:
        entries["exact"] = exact.hashes(1, batch)[:, 0]
        entries["value"] = Comparison(columns, "value").hashes(1, batch)[:, 0]
    for at, name in enumerate(columns if len(columns) <= 8 else [*columns[:4], *columns[-4:]]):
        entries["cells"][:, at] = batch.hashes([name], 1, 8)[0] >> 56
    return entries


def _numbered_copies(hashes: Array) -> Array:
    """Algorithm 1 gave each later copy of a row a hash of its own."""
    first = first_alike(hashes[:, None])
    copies = np.flatnonzero(first != np.arange(len(first)))
    copies = copies[stable_order(first[copies])]
    hashes[copies] += hash_words(place_in_run(first[copies]))[0]
    return hashes


def row_entries(table: Table, key: RowKey) -> Array:
    """An `ENTRY` for each row of the table, with its hashes under the key and no part yet."""
    ids = KeyColumn(key.id, 1 if key.is_algorithm_1 else 2) if key.id else None
    columns = [*key.columns, *([key.id] if key.id else [])]
    exact = identical(table, key.columns)
    content = Reader(columns, partial(_hashed_rows, exact))
    table.scan([content, ids.reader if ids else None])
    entries = np.concatenate(content.drain())
    if ids:
        entries["id"] = ids.read().hashes
    if key.is_algorithm_1:
        entries["value"] = entries["exact"] = _numbered_copies(entries["id" if ids else "value"])
        entries["id"] = NO_VALUE
    return entries


def group_hashes(columns: Sequence[KeyColumn], key: RowKey) -> tuple[Array, Array]:
    """Each group of each column: its first row, and the hash that a ledger knows it by."""
    if key.is_algorithm_1:
        salts = [np.uint64(xxhash.xxh3_64_intdigest(one.name.encode())) for one in columns]
        values = [column.hashes + salt for column, salt in zip(columns, salts, strict=True)]
    else:
        values = group_values(columns)
    rows, hashes = [np.zeros(0, np.intp)], [np.zeros(0, np.uint64)]
    for column, own in zip(columns, values, strict=True):
        is_first = (column.first == np.arange(len(own))) & (column.hashes != NO_VALUE)
        rows.append(np.flatnonzero(is_first))
        hashes.append(own[is_first])
    return np.concatenate(rows), np.concatenate(hashes)


def ledger_of(entries: Array, key: RowKey, groups: Sequence[KeyColumn], parts: Array) -> Ledger:
    """The ledger of one table. `parts` has each row's code, which is negative if it was dropped."""
    entries["part"] = np.maximum(parts, -1)
    entries["kind"] = np.where(parts < 0, DROPPED, PRESENT)
    rows, hashes = group_hashes(groups, key)
    of_groups = np.zeros(len(rows), ENTRY)
    of_groups["value"], of_groups["part"], of_groups["kind"] = hashes, parts[rows], GROUP
    return Ledger(np.concatenate([entries, of_groups[of_groups["part"] >= 0]]), [key])


def read_ledger(file: Place, recorded: LedgerEntry) -> Ledger:
    stored = np.load(io.BytesIO(file.read()))
    if recorded.match is None:
        return Ledger(stored.astype(ENTRY), list(recorded.keys))
    entries = np.zeros(len(stored), ENTRY)
    entries["part"], entries["kind"] = stored["part"], stored["kind"]
    hashes, salts = stored["hash"].T
    entries["value"] = entries["exact"] = np.where(stored["kind"] == GROUP, hashes + salts, hashes)
    key = replace(recorded.match, is_algorithm_1=True)
    return Ledger(entries, [key])


def write_ledger(ledger: Ledger, folder: Place) -> LedgerEntry:
    folder.make_folder()
    with (folder / LEDGER).open("wb") as file:
        tap = Tap(file)
        header = np.lib.format.header_data_from_array_1_0(ledger.entries)
        np.lib.format.write_array_header_1_0(tap, header)
        tap.write(ledger.entries.view(np.uint8).data)
    return LedgerEntry(LEDGER, **tap.summary(), keys=tuple(ledger.keys))
