"""Which row of a changed table is which entry of the ledger.

Each entry is claimed at most once, by the surest evidence first. A row's position decides only
between rows that are equal in everything that is compared. Each kind of evidence is a sort-merge
join of the rows and entries that are still free, so the first takes nearly all the time.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from splitcli.arrays.sorting import components_by_hash, place_in_run, row_slices, stable_order
from splitcli.arrays.types import Array, Codes, Hashes, Mask, RowIds
from splitcli.columns.keys import NO_VALUE, KeyColumn, group_columns
from splitcli.engine.allocate import UNPLACED
from splitcli.errors import InputError
from splitcli.executors import Threads
from splitcli.formats.table import Table
from splitcli.inferred import RowKey
from splitcli.rerun.hashes import RowHashes, hash_rows
from splitcli.rerun.ledger import DROPPED, GROUP, PRESENT, REMOVED, Ledger, group_hashes

_ODD = np.uint64(0x9E3779B97F4A7C15)  # as a factor, it keeps two hashes from trading places
_TASK_ROWS = 1 << 17
_MOSTLY = 0.9  # the share of rows whose cells must agree for a counter to be trusted
_MOST_COPIES = 3  # beside trusted ids, content that more rows had says nothing about a row


class CurrentRows(NamedTuple):
    """The changed table, hashed under the key that its own ledger will use."""

    table: Table
    key: RowKey
    hashes: RowHashes
    groups: Sequence[KeyColumn]
    is_id_given: bool = False  # by --id, so it is trusted whatever the cells say
    is_id_a_number: bool = False  # so it may be a counter that each export makes anew


class Match(NamedTuple):
    parts: Codes  # int16 of shape (rows,): each row's previous part, or UNPLACED
    group_rows: RowIds  # the first rows of the groups that the ledger knows
    group_parts: Codes
    is_known: Mask  # of shape (rows,): it had a part
    added: int  # rows that match nothing, not even a row that was dropped
    removed: int  # rows of the last run that match nothing now
    history: Ledger  # what the next ledger must carry over


def renamed(key: RowKey, current: RowKey, columns: Sequence[str]) -> RowKey | None:
    """A previous key in today's column names, if as many columns are new as are gone."""
    gone = [name for name in key.columns if name not in columns]
    new = [name for name in current.columns if name not in key.columns and name != key.id]
    if gone and (len(gone) != len(new) or key.is_algorithm_1):
        return None
    names = dict(zip(gone, new, strict=False))
    row_id = key.id if key.id is None or key.id in columns else current.id
    if key.is_algorithm_1 and row_id != key.id:
        return None
    return replace(
        key,
        columns=tuple(names.get(name, name) for name in key.columns),
        as_stored=tuple(names.get(name, name) for name in key.as_stored),
        id=row_id,
    )


def _with_id(ids: Hashes, content: Hashes) -> Hashes:
    hashes = ids * _ODD
    hashes += content
    return hashes


def _buckets(old: Hashes, new: Hashes) -> tuple[Codes, Codes]:
    """Number equal hashes alike. A new hash that no old one equals gets len(old) or more."""
    component_ids = components_by_hash(np.concatenate([old, new])[:, None])
    return component_ids[: len(old)], component_ids[len(old) :]


def _sole_partners(old: Hashes, new: Hashes) -> RowIds:
    """For each new hash, the position of the old one that equals it if no third does, else -1.

    These are the usual pairs, and several times cheaper to find than those of repeated hashes.
    A few are overlooked, since the low bits of each hash give way to its position.
    """
    packed = np.concatenate([old, new])
    bits = len(packed).bit_length()
    partners = np.full(len(new), -1, np.int32)

    def pack(span: slice) -> None:
        packed[span] >>= bits
        packed[span] <<= bits
        packed[span] |= np.arange(span.start, span.stop, dtype=np.uint64)

    def pair(span: slice) -> None:
        # With a hash before the span, and two after it. Those beyond the ends repeat nothing.
        start = max(span.start - 1, 0)
        some = packed[start : span.stop + 2]
        repeats = np.r_[False, (some[1:] ^ some[:-1]) >> bits == 0, False]
        starts_pair = ~repeats[:-2] & repeats[1:-1] & ~repeats[2:]
        at = np.flatnonzero(starts_pair[span.start - start : span.stop - start]) + span.start
        first, second = (packed.take(at + step).view(np.int64) & (2**bits - 1) for step in (0, 1))
        is_old_and_new = (first < len(old)) & (second >= len(old))
        first, second = first[is_old_and_new], second[is_old_and_new] - len(old)
        partners[second] = np.where(old.take(first) == new.take(second), first, -1)

    spans = list(row_slices(len(packed), _TASK_ROWS))
    Threads().map(pack, spans)
    packed.sort()
    Threads().map(pair, spans)
    return partners


def _flagged(hashes: Hashes, flags: Mask) -> tuple[RowIds, Hashes]:
    """The positions that are flagged, and their hashes, which are not copied if all are."""
    positions = np.arange(len(flags), dtype=np.int32)
    return (positions, hashes) if flags.all() else (positions[flags], hashes[flags])


def _varies(buckets: Codes, values: Array, count: int) -> Mask:
    """Flag the buckets whose members differ in `values`. Returns bool of shape (count,)."""
    one = np.zeros(count, values.dtype)
    one[buckets] = values
    varies = np.zeros(count, bool)
    varies[buckets[one[buckets] != values]] = True
    return varies


class _Claims:
    """The pairing of today's rows with the entries that one key hashed.

    Hashes and masks for the entries have the ledger's length, and those for the rows the table's.
    """

    def __init__(
        self, current: CurrentRows, ledger: Ledger, is_own: Mask, new: RowHashes, is_known: Mask
    ) -> None:
        """Only the entries in `is_own` can be claimed, and only by rows that are not known."""
        self.current = current
        self.ledger = ledger
        self.is_own = is_own
        self.old = ledger.hashes
        self.new = new
        self.entry_of_row = np.full(len(new), -1, np.int32)
        self.is_free_row = ~is_known
        self.is_free_entry = is_own.copy()

    def claim_all(self, key: RowKey) -> None:
        old, new = self.old, self.new
        has_id = self.is_own & (old.id != NO_VALUE)
        has_content = bool(key.columns) or key.is_algorithm_1
        if has_id.any():
            self._claim(_with_id(old.id, old.exact), _with_id(new.id, new.exact), has_id)
        elif has_content:
            self._claim(old.exact, new.exact)
        twins = self._twins()
        new.borrow_values(old, twins)
        if self.is_free_entry.any():
            old.borrow_values(new, _inverted(twins, len(old)))
        if self._is_done():
            return
        new.hash_values()
        old.hash_values()
        is_trusted = has_id.any() and self._claim_with_ids(key, has_id)
        if has_content and not self._is_done():
            is_telling = self._has_few_copies() if is_trusted else None
            self._claim(old.exact, new.exact, is_telling)
            self._claim(old.value, new.value, is_telling)
        if is_trusted:
            self._claim(old.id, new.id, has_id)

    def _is_done(self) -> bool:
        return not (self.is_free_row.any() and self.is_free_entry.any())

    def _claim(self, old_hashes: Hashes, new_hashes: Hashes, among: Mask | None = None) -> None:
        """Pair free rows with free entries of equal hash, in order."""
        is_open = self.is_free_entry if among is None else self.is_free_entry & among
        if not (is_open.any() and self.is_free_row.any()):
            return
        entries, old = _flagged(old_hashes, is_open)
        rows, new = _flagged(new_hashes, self.is_free_row)
        partners = _sole_partners(old, new)
        has_partner = partners >= 0
        partners = partners[has_partner]
        self._record(rows[has_partner], partners if old is old_hashes else entries.take(partners))

        entries, rows = np.flatnonzero(is_open & self.is_free_entry), rows[~has_partner]
        if len(entries) and len(rows):
            self._record(*self._pair_in_order(entries, old_hashes[entries], rows, new_hashes[rows]))

    def _record(self, rows: RowIds, entries: RowIds) -> None:
        self.entry_of_row[rows] = entries
        self.is_free_row[rows] = False
        self.is_free_entry[entries] = False

    def _pair_in_order(
        self, entries: RowIds, old_hashes: Hashes, rows: RowIds, new_hashes: Hashes
    ) -> tuple[RowIds, RowIds]:
        """Pair the nth row of each hash with its nth entry. Returns the rows and their entries."""
        old, new = _buckets(old_hashes, new_hashes)
        rows, new = rows[new < len(old)], new[new < len(old)]
        sizes = np.bincount(old, minlength=len(old))
        if sizes.max() > 1:
            self._require_no_choice(entries, old, rows, new)
        by_bucket = stable_order(new)
        rows, new = rows[by_bucket], new[by_bucket]
        turns = place_in_run(new)
        fits = turns < sizes[new]
        places = (np.cumsum(sizes) - sizes)[new] + turns
        return rows[fits], entries[stable_order(old)[places[fits]]]

    def _require_no_choice(self, entries: RowIds, old: Codes, rows: RowIds, new: Codes) -> None:
        """Refuse to let position choose between rows that differ and lay in different parts."""
        is_present = self.ledger.kinds[entries] == PRESENT
        present, buckets, count = entries[is_present], old[is_present], len(old)
        differ = _varies(buckets, self.old.exact[present], count)
        differ |= _varies(new, self.current.hashes.exact[rows], count)
        is_open = (differ & _varies(buckets, self.ledger.parts[present], count))[new]
        if is_open.any():
            raise InputError(
                f"{self.current.table.locate(int(rows[is_open.argmax()]))}: this row matches "
                "previous rows of different parts equally well, so it could move. Match rows by a "
                "column with --extend and --id, or draw afresh with --force and no --extend."
            )

    def _twins(self) -> RowIds:
        """After the first claim: for each row, an entry that is spelled as it is, or -1."""
        twins = self.entry_of_row.copy()
        rows, entries = np.flatnonzero(twins < 0), np.flatnonzero(self.is_free_entry)
        found = _positions_in(self.old.exact[entries], self.new.exact[rows])
        twins[rows[found >= 0]] = entries[found[found >= 0]]
        return twins

    def _claim_with_ids(self, key: RowKey, has_id: Mask) -> bool:
        """Claim by id and value, and by an --id alone. Returns whether ids can be trusted."""
        old, new = self.old, self.new
        self._claim(_with_id(old.id, old.value), _with_id(new.id, new.value), has_id)
        if self.current.is_id_given and key.id == self.current.key.id:
            self._claim(old.id, new.id, has_id)
            return True
        return not self._is_done() and self._ids_can_be_trusted(np.flatnonzero(has_id))

    def _ids_can_be_trusted(self, entries: RowIds) -> bool:
        """Whether an id still names the same row, as a counter that was made anew does not."""
        old, new = self.old, self.new
        # If most rows kept both their id and their cells, the rest can't change the answer.
        if np.count_nonzero(self.entry_of_row >= 0) >= _MOSTLY * len(new):
            return True
        found = _positions_in(old.id[entries], new.id)
        rows = np.flatnonzero(found >= 0)
        if len(rows) < 2 or not self.current.is_id_a_number or not self.current.key.columns:
            return bool(len(rows))
        entries = entries[found[rows]]
        if np.mean(old.value[entries] == new.value[rows]) >= _MOSTLY:
            return True
        # An edit leaves some column as it was, in which neighbouring rows differ.
        before = old.cells[entries].view(np.uint8).reshape(-1, 8)
        now = new.cells[rows].view(np.uint8).reshape(-1, 8)
        agreeing = (before == now).mean(axis=0)
        by_chance = (now[1:] == now[:-1]).mean(axis=0)
        return bool(((agreeing >= 0.95) & (by_chance <= 0.8)).any())

    def _has_few_copies(self) -> Mask:
        """Flag the entries whose content few others have."""
        same = components_by_hash(self.old.value[self.is_own][:, None])
        flags = self.is_own.copy()
        flags[self.is_own] = np.bincount(same)[same] <= _MOST_COPIES
        return flags


def _positions_in(old: Hashes, new: Hashes) -> RowIds:
    """For each new hash, the position of the first old one that equals it, or -1."""
    _, found = _buckets(old, new)
    return np.where(found < len(old), found, -1)


def _inverted(twins: RowIds, entries: int) -> RowIds:
    """From each row's entry or -1, to one of each entry's rows or -1."""
    rows = np.full(entries + 1, -1, np.int32)
    rows[twins] = np.arange(len(twins), dtype=np.int32)
    return rows[:-1]


def _parts_by_hash(old: Hashes, parts: Codes, new: Hashes) -> Codes:
    """For each new hash, the part of the first old one that equals it, or UNPLACED."""
    return np.append(parts, np.int16(UNPLACED))[_positions_in(old, new)]


def _parts_of_likely_sources(ledger: Ledger, new: RowHashes, has_content: bool) -> Codes:
    """A new column may have made several rows of one. Any of them could be the previous one."""
    old = ledger.hashes
    parts = _parts_by_hash(_with_id(old.id, old.value), ledger.parts, _with_id(new.id, new.value))
    if not has_content:
        return parts
    same = components_by_hash(old.value[:, None])
    is_sure = ~_varies(same, ledger.parts, len(old))[same]
    by_content = _parts_by_hash(old.value[is_sure], ledger.parts[is_sure], new.value)
    return np.where(parts != UNPLACED, parts, by_content)


def match_rows(current: CurrentRows, ledger: Ledger) -> Match:
    """Find each row and group of the table in the ledger, under each key that still applies."""
    table = current.table
    parts = np.full(table.rows, UNPLACED, np.int16)
    is_known = np.zeros(table.rows, bool)
    is_row = (ledger.kinds == PRESENT) | (ledger.kinds == REMOVED)
    is_carried = is_row.copy()
    for number, key in enumerate(ledger.keys):
        is_own = is_row & (ledger.key_numbers == number)
        today = renamed(key, current.key, table.columns)
        if today is None or not is_own.any():
            continue
        claims = _claims_under(today, current, ledger, is_own, is_known)
        is_matched = claims.entry_of_row >= 0
        np.copyto(parts, ledger.parts[claims.entry_of_row], where=is_matched)
        is_known |= is_matched
        is_carried &= ~is_own | claims.is_free_entry
        if len(today.columns) < len(current.key.columns):
            rest = np.flatnonzero(parts == UNPLACED)
            own = ledger.take(np.flatnonzero(is_own))
            parts[rest] = _parts_of_likely_sources(own, claims.new.take(rest), bool(key.columns))

    group_rows, group_parts, absent_groups = _match_groups(current, ledger)
    is_carried[absent_groups] = True
    history = ledger.take(np.flatnonzero(is_carried))
    is_removed = history.kinds == PRESENT
    history.kinds[is_removed] = REMOVED
    added = int(np.count_nonzero(~is_known)) - _count_dropped(current, ledger, is_known)
    return Match(parts, group_rows, group_parts, is_known, added, int(is_removed.sum()), history)


def _count_dropped(current: CurrentRows, ledger: Ledger, is_known: Mask) -> int:
    """How many of the rows that had no part were in the last run's input."""
    is_dropped = ledger.kinds == DROPPED
    key = renamed(ledger.keys[0], current.key, current.table.columns)
    if key is None or not is_dropped.any():
        return 0
    claims = _claims_under(key, current, ledger, is_dropped, is_known)
    return int(np.count_nonzero(claims.entry_of_row >= 0))


def _claims_under(
    key: RowKey, current: CurrentRows, ledger: Ledger, is_own: Mask, is_known: Mask
) -> _Claims:
    """Pair the rows that are not known with some entries, whose key is in today's names."""
    new = current.hashes if key == current.key else hash_rows(current.table, key, by_value=False)
    claims = _Claims(current, ledger, is_own, new, is_known)
    claims.claim_all(key)
    return claims


def _match_groups(current: CurrentRows, ledger: Ledger) -> tuple[RowIds, Codes, RowIds]:
    """The first row and the part of each group that the ledger knows, and its other groups."""
    rows, parts, absent = [np.zeros(0, np.intp)], [np.zeros(0, np.int16)], [np.zeros(0, np.intp)]
    groups = np.flatnonzero(ledger.kinds == GROUP)
    for number, key in enumerate(ledger.keys):
        entries = groups[ledger.key_numbers[groups] == number]
        if not len(entries):
            continue
        old = ledger.hashes.value[entries]
        first_rows, new = group_hashes(_groups_under(current, key), key)
        found = _parts_by_hash(old, ledger.parts[entries], new)
        rows.append(first_rows[found != UNPLACED])
        parts.append(found[found != UNPLACED])
        absent.append(entries[_positions_in(new, old) < 0])
    return np.concatenate(rows), np.concatenate(parts), np.concatenate(absent)


def _groups_under(current: CurrentRows, key: RowKey) -> Sequence[KeyColumn]:
    """The group columns, hashed as they were when the key was in use."""
    if not key.is_algorithm_1:
        return current.groups
    columns = group_columns([column.name for column in current.groups], algorithm=1)
    current.table.scan([column.reader for column in columns])
    return [column.read() for column in columns]
