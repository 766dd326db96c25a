"""The ledger of an extended split: a hash and a part for every row and group it has ever held."""

import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xxhash

from splitcli.arrays.bridge import Array
from splitcli.arrays.hashing import hash_words
from splitcli.arrays.sorting import first_alike, place_in_run, stable_order
from splitcli.columns.keys import NO_VALUE, KeyColumn
from splitcli.storage.checksums import Tap
from splitcli.storage.places import Place

LEDGER = ".splitcli-ledger"
PRESENT, REMOVED, GROUP = range(3)
ENTRY = np.dtype([("hash", "<u8", 2), ("part", "<i2"), ("kind", "u1")])


class Claim(NamedTuple):
    """Rows or groups of a table, as the ledger knows them."""

    rows: Array  # a group stands for its first
    hashes: Array
    kind: int

    def subset(self, kept: Array) -> "Claim":
        return Claim(self.rows[kept], self.hashes[kept], self.kind)

    def entries(self, parts: Array) -> Array:
        """`parts` has a code for every row of the table."""
        table = np.zeros(len(self.rows), ENTRY)
        table["hash"], table["part"], table["kind"] = self.hashes, parts[self.rows], self.kind
        return table


def claims(row_hashes: Array, groups: Sequence[KeyColumn]) -> list[Claim]:
    """The rows, and then each column's groups."""
    rows = np.arange(len(row_hashes), dtype=np.int32)
    return [Claim(rows, _told_apart(row_hashes), PRESENT), *map(_groups_of, groups)]


def _told_apart(hashes: Array) -> Array:
    """Copies of a row get hashes of their own, by turn, since they may lie in different parts."""
    first = first_alike(hashes)
    copies = np.flatnonzero(first != np.arange(len(first)))
    copies = copies[stable_order(first[copies])]
    hashes[copies] += hash_words(place_in_run(first[copies]), 2).T
    return hashes


def _groups_of(column: KeyColumn) -> Claim:
    rows = np.flatnonzero(
        (column.first == np.arange(len(column.first))) & (column.hashes != NO_VALUE)
    )
    salt = np.full(len(rows), xxhash.xxh3_64_intdigest(column.name.encode()), np.uint64)
    return Claim(rows, np.c_[column.hashes[rows], salt], GROUP)


def look_up(ledger: Array, hashes: Array) -> Array:
    """Each hash's entry, or -1."""
    found = first_alike(np.concatenate([ledger["hash"], hashes]))[len(ledger) :]
    return np.where(found < len(ledger), found, -1)


def read_ledger(file: Place) -> Array:
    ledger: Array = np.load(io.BytesIO(file.read()))
    return ledger.astype(ENTRY)


def write_ledger(ledger: Array, folder: Place) -> dict[str, Any]:
    folder.make_folder()
    with (folder / LEDGER).open("wb") as file:
        np.lib.format.write_array_header_1_0(
            tap := Tap(file), np.lib.format.header_data_from_array_1_0(ledger)
        )
        tap.write(ledger.view(np.uint8).data)
    return {"path": LEDGER, **tap.summary()}
