"""The ledger of a split whose input has changed: every row and group that it has ever held.

Its entries begin with one for each row of the input, in order. The file is a NumPy `.npy` array
for each field of the entries, one after another.
"""

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xxhash
from msgspec.structs import replace

from splitcli.arrays.sorting import tally
from splitcli.arrays.types import Array, Codes, Hashes, RowIds
from splitcli.columns.keys import NO_VALUE, KeyColumn, group_values
from splitcli.inferred import RowKey
from splitcli.manifest import LedgerEntry
from splitcli.rerun.hashes import RowHashes
from splitcli.storage.checksums import HashingWriter
from splitcli.storage.locations import Location

LEDGER = ".splitcli-ledger"
PRESENT, REMOVED, GROUP, DROPPED = range(4)  # the kinds of entry


class Ledger(NamedTuple):
    """Each array has shape (entries,)."""

    hashes: RowHashes  # a group has only the hash of its name
    parts: Codes  # int16: a part's code or a fold's mark, or why the row was dropped
    kinds: Codes  # uint8
    key_numbers: Codes  # uint16: the position in `keys` of the key that hashed the entry
    keys: list[RowKey]  # the newest first

    @classmethod
    def under(cls, key: RowKey, hashes: RowHashes, parts: Codes, kinds: Codes) -> Ledger:
        """Entries that were all hashed under one key."""
        key_numbers = np.zeros(len(parts), np.uint16)
        return cls(hashes, parts.astype(np.int16), kinds.astype(np.uint8), key_numbers, [key])

    def take(self, entries: RowIds) -> Ledger:
        return Ledger(
            self.hashes.take(entries),
            self.parts[entries],
            self.kinds[entries],
            self.key_numbers[entries],
            self.keys,
        )

    def history(self) -> Ledger:
        """The entries that the parts can't show: groups, and rows that were removed."""
        return self.take(np.flatnonzero((self.kinds == REMOVED) | (self.kinds == GROUP)))


def concatenate(ledgers: Sequence[Ledger]) -> Ledger:
    """One ledger with all their entries, in order, and the keys that those use."""
    ledgers = [ledger for ledger in ledgers if len(ledger.parts)]
    if len(ledgers) == 1 and len(ledgers[0].keys) == 1:
        return ledgers[0]
    keys: list[RowKey] = []
    key_numbers = []
    for ledger in ledgers:
        renumbered = np.zeros(len(ledger.keys), np.uint16)
        for at in np.flatnonzero(tally(ledger.key_numbers, len(ledger.keys))):
            if ledger.keys[at] not in keys:
                keys.append(ledger.keys[at])
            renumbered[at] = keys.index(ledger.keys[at])
        key_numbers.append(renumbered[ledger.key_numbers])
    return Ledger(
        RowHashes.concatenate([ledger.hashes for ledger in ledgers]),
        np.concatenate([ledger.parts for ledger in ledgers]),
        np.concatenate([ledger.kinds for ledger in ledgers]),
        np.concatenate(key_numbers),
        keys,
    )


def group_hashes(columns: Sequence[KeyColumn], key: RowKey) -> tuple[RowIds, Hashes]:
    """Each group of each column: its first row, and the hash that a ledger knows it by."""
    if key.is_algorithm_1:
        salts = [np.uint64(xxhash.xxh3_64_intdigest(one.name.encode())) for one in columns]
        values = [column.hashes + salt for column, salt in zip(columns, salts, strict=True)]
    else:
        values = group_values(columns)
    rows, hashes = [np.zeros(0, np.intp)], [np.zeros(0, np.uint64)]
    for column, own in zip(columns, values, strict=True):
        is_first = (column.component_ids == np.arange(len(own))) & (column.hashes != NO_VALUE)
        rows.append(np.flatnonzero(is_first))
        hashes.append(own[is_first])
    return np.concatenate(rows), np.concatenate(hashes)


def ledger_of(rows: RowHashes, groups: Sequence[KeyColumn], parts: Codes) -> Ledger:
    """The ledger of one table. `parts` has each row's code, which is negative if it was dropped."""
    kinds = np.where(parts < 0, np.uint8(DROPPED), np.uint8(PRESENT))
    of_rows = Ledger.under(rows.key, rows, parts, kinds)
    first_rows, hashes = group_hashes(groups, rows.key)
    group_parts = _of_groups(parts, groups)[first_rows]
    is_placed = group_parts >= 0
    of_groups = Ledger.under(
        rows.key,
        RowHashes.of_values(hashes[is_placed]),
        group_parts[is_placed],
        np.full(np.count_nonzero(is_placed), GROUP),
    )
    return concatenate([of_rows, of_groups])


def _of_groups(parts: Codes, groups: Sequence[KeyColumn]) -> Codes:
    """The rows' parts, with that of its group for a group's first row, if it was dropped."""
    if not groups or parts.min() >= 0:
        return parts
    placed = np.flatnonzero(parts >= 0)
    filled = parts.copy()
    for column in groups:
        filled[column.component_ids[placed]] = parts[placed]
    return filled


def read_ledger(file: Location, recorded: LedgerEntry) -> Ledger:
    stream = io.BytesIO(file.read())
    if recorded.match is not None:
        return _from_algorithm_1(np.load(stream), recorded.match)
    exact, value, cells, ids, parts, kinds, key_numbers = (np.load(stream) for _ in range(7))
    hashes = RowHashes(exact, value, cells, ids)
    return Ledger(hashes, parts, kinds, key_numbers, list(recorded.keys))


def _from_algorithm_1(records: Array, key: RowKey) -> Ledger:
    """Its file is one array of records. A group's second word stands for its column."""
    hashes, salts = records["hash"].T
    hashes = np.where(records["kind"] == GROUP, hashes + salts, hashes)
    key = replace(key, is_algorithm_1=True)
    return Ledger.under(key, RowHashes.of_values(hashes), records["part"], records["kind"])


def write_ledger(ledger: Ledger, folder: Location) -> LedgerEntry:
    ledger.hashes.hash_values()  # the next run may have nothing but the ledger
    folder.make_folder()
    with (folder / LEDGER).open("wb") as file:
        hashing = HashingWriter(file)
        for array in (*ledger.hashes.arrays(), ledger.parts, ledger.kinds, ledger.key_numbers):
            header = np.lib.format.header_data_from_array_1_0(array)
            np.lib.format.write_array_header_1_0(hashing, header)
            hashing.write(array.view(np.uint8).data)
    return LedgerEntry(LEDGER, *hashing.digest(), keys=tuple(ledger.keys))
