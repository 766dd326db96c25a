"""Which row of a changed table is which row of the ledger.

Each earlier row is claimed at most once, by the surest evidence first. A row's position decides
only between rows that are equal in everything that is compared.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from splitcli.arrays.hashing import mix
from splitcli.arrays.sorting import first_alike, place_in_run, stable_order
from splitcli.arrays.types import Array
from splitcli.columns.keys import NO_VALUE, KeyColumn, group_columns
from splitcli.engine.allocate import UNPLACED
from splitcli.errors import InputError
from splitcli.formats.table import Table
from splitcli.inferred import RowKey
from splitcli.rerun.ledger import GROUP, PRESENT, REMOVED, Ledger, group_hashes, row_entries

_MOST_COPIES = 3  # beside trusted ids, content that more rows had says nothing about a row


class CurrentRows(NamedTuple):
    """The changed table, hashed under the key that its own ledger will use."""

    table: Table
    key: RowKey
    entries: Array
    groups: Sequence[KeyColumn]
    is_id_given: bool  # by --id, so it is trusted whatever the cells say
    is_id_a_number: bool  # so it may be a counter that each export makes anew


class Match(NamedTuple):
    """`parts` is int16 of shape (rows,): each row's earlier part, or UNPLACED."""

    parts: Array
    group_rows: Array  # the first rows of the groups that the ledger knows
    group_parts: Array
    is_known: Array  # bool of shape (rows,)
    removed: int  # rows of the last run that match nothing now
    history: Ledger  # what the next ledger must carry over


def renamed(key: RowKey, current: RowKey, columns: Sequence[str]) -> RowKey | None:
    """An earlier key in today's column names, if as many columns are new as are gone."""
    gone = [name for name in key.columns if name not in columns]
    new = [name for name in current.columns if name not in key.columns and name != key.id]
    if gone and (len(gone) != len(new) or key.is_algorithm_1):
        return None
    names = dict(zip(gone, new, strict=False))
    row_id = key.id if key.id is None or key.id in columns else current.id
    if key.is_algorithm_1 and row_id != key.id:
        return None
    return replace(key, columns=tuple(names.get(name, name) for name in key.columns), id=row_id)


def _buckets(old: Array, new: Array) -> tuple[Array, Array]:
    """Number equal hashes alike. A new hash that no old one equals gets len(old) or more."""
    first = first_alike(np.concatenate([old, new])[:, None])
    return first[: len(old)], first[len(old) :]


def _varies(buckets: Array, values: Array, count: int) -> Array:
    """bool of shape (count,): the buckets whose members differ in `values`."""
    one = np.zeros(count, values.dtype)
    one[buckets] = values
    varies = np.zeros(count, bool)
    varies[buckets[one[buckets] != values]] = True
    return varies


class _Claims:
    """The pairing of today's rows with the entries that one key hashed."""

    def __init__(self, current: CurrentRows, old: Array, new: Array, is_known: Array) -> None:
        self.current, self.old, self.new = current, old, new
        self.entry_of_row = np.full(len(new), -1, np.int32)
        self.free_rows = np.flatnonzero(~is_known)
        self.is_claimed = np.zeros(len(old), bool)

    def claim(self, old_hashes: Array, new_hashes: Array, among: Array | None = None) -> None:
        """Pair free rows with unclaimed entries of equal hash, in order."""
        entries = np.flatnonzero(~self.is_claimed if among is None else among & ~self.is_claimed)
        rows = self.free_rows
        if not len(entries) or not len(rows):
            return
        old, new = _buckets(old_hashes[entries], new_hashes[rows])
        rows, new = rows[new < len(old)], new[new < len(old)]
        sizes = np.bincount(old, minlength=len(old))
        if sizes.max() > 1:
            self._require_no_choice(entries, old, rows, new)
        by_bucket = stable_order(new)
        rows, new = rows[by_bucket], new[by_bucket]
        turns = place_in_run(new)
        fits = turns < sizes[new]
        claimed = entries[stable_order(old)[((np.cumsum(sizes) - sizes)[new] + turns)[fits]]]
        self.entry_of_row[rows[fits]] = claimed
        self.is_claimed[claimed] = True
        self.free_rows = self.free_rows[self.entry_of_row[self.free_rows] < 0]

    def _require_no_choice(self, entries: Array, old: Array, rows: Array, new: Array) -> None:
        """Refuse to let position choose between rows that differ and lay in different parts."""
        is_present = self.old["kind"][entries] == PRESENT
        present, buckets, count = self.old[entries[is_present]], old[is_present], len(old)
        differ = _varies(buckets, present["exact"], count)
        differ |= _varies(new, self.current.entries["exact"][rows], count)
        is_open = (differ & _varies(buckets, present["part"], count))[new]
        if is_open.any():
            raise InputError(
                f"{self.current.table.locate(int(rows[is_open.argmax()]))}: this row matches "
                "earlier rows of different parts equally well, so it could move. Match rows by a "
                "column with --extend and --id, or draw afresh with --force and no --extend."
            )

    def _ids_can_be_trusted(self) -> bool:
        """Whether an id still names the same row, as a counter that was made anew does not."""
        has_id = np.flatnonzero(self.old["id"] != NO_VALUE)
        _, entries = _buckets(self.old["id"][has_id], self.new["id"])
        rows = np.flatnonzero(entries < len(has_id))
        if len(rows) < 2 or not self.current.is_id_a_number or not self.current.key.columns:
            return bool(len(rows))
        before, now = self.old[has_id[entries[rows]]], self.new[rows]
        if np.mean(before["value"] == now["value"]) >= 0.9:
            return True
        # An edit leaves some column as it was, in which neighbouring rows differ.
        agreeing = (before["cells"] == now["cells"]).mean(axis=0)
        by_chance = (now["cells"][1:] == now["cells"][:-1]).mean(axis=0)
        return bool(((agreeing >= 0.95) & (by_chance <= 0.8)).any())

    def claim_all(self, key: RowKey) -> None:
        old, new = self.old, self.new
        has_id, is_trusted = old["id"] != NO_VALUE, False
        if has_id.any():
            for field in ("exact", "value"):
                before, now = (mix(each["id"].copy()) + each[field] for each in (old, new))
                self.claim(before, now, has_id)
            is_given = self.current.is_id_given and key.id == self.current.key.id
            if is_given:
                self.claim(old["id"], new["id"], has_id)
            if self.is_claimed.all() or not len(self.free_rows):
                return
            is_trusted = is_given or self._ids_can_be_trusted()
        if key.columns or key.is_algorithm_1:
            is_telling = None
            if is_trusted:
                same = first_alike(old["value"][:, None])
                is_telling = np.bincount(same)[same] <= _MOST_COPIES
            self.claim(old["exact"], new["exact"], is_telling)
            self.claim(old["value"], new["value"], is_telling)
        if is_trusted:
            self.claim(old["id"], new["id"], has_id)


def _parts_by_hash(old: Array, parts: Array, new: Array) -> Array:
    """For each new hash, the part of the first old one that equals it, or UNPLACED."""
    _, found = _buckets(old, new)
    return np.where(found < len(old), np.r_[parts, 0].take(found, mode="clip"), UNPLACED)


def _parts_of_likely_sources(old: Array, new: Array, has_content: bool) -> Array:
    """A new column may have made several rows of one. Any of them could be the earlier one."""
    before, now = (mix(each["id"].copy()) + each["value"] for each in (old, new))
    parts = _parts_by_hash(before, old["part"], now)
    if not has_content:
        return parts
    same = first_alike(old["value"][:, None])
    sure = old[~_varies(same, old["part"], len(old))[same]]
    return np.where(
        parts != UNPLACED, parts, _parts_by_hash(sure["value"], sure["part"], new["value"])
    )


def match_rows(current: CurrentRows, ledger: Ledger) -> Match:
    """Find each row and group of the table in the ledger, under each key that still applies."""
    table, entries = current.table, ledger.entries
    parts, is_known = np.full(table.rows, UNPLACED, np.int16), np.zeros(table.rows, bool)
    is_carried = np.isin(entries["kind"], (PRESENT, REMOVED, GROUP))
    group_rows, group_parts = [np.zeros(0, np.intp)], [np.zeros(0, np.int16)]
    for number, key in enumerate(ledger.keys):
        is_own = entries["key"] == number
        known_groups = np.flatnonzero(is_own & (entries["kind"] == GROUP))
        if len(known_groups):
            rows, hashes = group_hashes(_groups_under(current, key), key)
            found = _parts_by_hash(
                entries["value"][known_groups], entries["part"][known_groups], hashes
            )
            group_rows.append(rows[found != UNPLACED])
            group_parts.append(found[found != UNPLACED])
            is_carried[known_groups] = ~np.isin(entries["value"][known_groups], hashes)

        own = np.flatnonzero(is_own & (entries["kind"] <= REMOVED))
        today = renamed(key, current.key, table.columns)
        if today is None or not len(own):
            continue
        new = current.entries if today == current.key else row_entries(table, today)
        claims = _Claims(current, entries[own], new, is_known)
        claims.claim_all(today)
        is_matched = claims.entry_of_row >= 0
        parts[is_matched] = claims.old["part"][claims.entry_of_row[is_matched]]
        is_known |= is_matched
        is_carried[own[claims.is_claimed]] = False
        if len(today.columns) < len(current.key.columns):
            rest = np.flatnonzero(parts == UNPLACED)
            parts[rest] = _parts_of_likely_sources(claims.old, new[rest], bool(key.columns))

    carried = entries[is_carried]
    is_removed = carried["kind"] == PRESENT
    carried["kind"][is_removed] = REMOVED
    history = Ledger(carried, ledger.keys)
    groups = np.concatenate(group_rows), np.concatenate(group_parts)
    return Match(parts, *groups, is_known, int(is_removed.sum()), history)


def _groups_under(current: CurrentRows, key: RowKey) -> Sequence[KeyColumn]:
    """The group columns, hashed as they were when the key was in use."""
    if not key.is_algorithm_1:
        return current.groups
    columns = group_columns([column.name for column in current.groups], algorithm=1)
    current.table.scan([column.reader for column in columns])
    return [column.read() for column in columns]
