"""A previous split, and what can be recalled of it: its ledger, or else what its parts hold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from splitcli.columns.identity import Comparison
from splitcli.errors import InputError, Notice, UsageError, listing
from splitcli.expressions import stored_columns
from splitcli.formats.table import Table
from splitcli.inferred import RowKey
from splitcli.manifest import Manifest
from splitcli.parts import Part
from splitcli.recipe import DEFAULT_FOLDS, Dialect, Recipe
from splitcli.rerun.hashes import hash_rows, holds_bytes
from splitcli.rerun.ledger import LEDGER, Ledger, concatenate, ledger_of, read_ledger
from splitcli.rerun.matching import CurrentRows, renamed
from splitcli.sizes import codes_for_parts
from splitcli.storage.locations import Location
from splitcli.stored import from_manifest, is_intact, open_parts


class PreviousSplit(NamedTuple):
    folder: Location
    manifest: Manifest

    def has_parts(self) -> bool:
        return all(is_intact(self.folder, entry) for entry in self.manifest.data_files)

    def has_ledger(self) -> bool:
        return self.manifest.ledger is not None and is_intact(self.folder, self.manifest.ledger)

    def ledger(self) -> Ledger:
        assert self.manifest.ledger
        return read_ledger(self.folder / LEDGER, self.manifest.ledger)

    def nothing_to_recall(self) -> InputError:
        """The advice that works when the parts and the ledger are both gone."""
        if self.manifest.ledger:
            restore = f"Restore {self.folder / LEDGER}"
        else:
            restore = (
                "If you have the previous input, restore the parts with: splitcli replay "
                f"{self.folder} PREVIOUS_INPUT --force. Then run again with --extend {self.folder}"
            )
        return InputError(
            f"The parts in {self.folder} are missing or edited, and it has no intact ledger, so "
            f"there is no telling which part each row was in. {restore}, or draw afresh with "
            "--force and no --extend."
        )


def part_codes(recipe: Recipe) -> dict[Part, int]:
    """The parts that hold each row once, with the codes that the ledger stores for them."""
    if not recipe.has_folds:
        return {Part(name): code for name, code in codes_for_parts(recipe.part_names).items()}
    folds = recipe.folds or DEFAULT_FOLDS
    vals = {Part.of_fold(fold, "val"): fold for fold in range(1, folds + 1)}
    return vals | {Part(name): mark for name, mark in recipe.shared_marks(folds).items()}


def require_same_parts(previous: PreviousSplit, recipe: Recipe) -> None:
    folder, manifest = previous
    before = manifest.recipe
    if manifest.scale or before.by_time or before.leave_one_out or before.repeats:
        raise UsageError(
            f"{folder} can't be extended: it is scaled, by time, or has rows in many vals."
        )
    codes = part_codes(recipe)
    names = {name for name in manifest.part_names if not name.is_train_of_fold}
    # A ledger stores codes, which depend on the order of parts that have other names than usual.
    if names != set(codes) or (manifest.ledger and part_codes(before) != codes):
        raise UsageError(
            f"{folder} has the parts {listing(manifest.parts)}. --extend must ask for the same."
        )


def recall(
    previous: PreviousSplit, current: CurrentRows, codes: dict[Part, int], scratch: Location
) -> tuple[Ledger, list[Notice]]:
    """The previous split as a ledger that today's rows can be looked up in."""
    ledger, notices = None, []
    if previous.has_ledger():
        ledger = previous.ledger()
        if _still_applies(ledger.keys[0], current.key):
            return ledger, []
    elif previous.manifest.ledger:
        message = (
            "The ledger is missing or changed, so rows that were removed before are forgotten."
        )
        notices.append(Notice("ledger-lost", message))
    if previous.has_parts():
        from_parts = ledger_from_parts(previous, current, codes, scratch)
        return (concatenate([from_parts, ledger.history()]) if ledger else from_parts), notices
    if ledger and renamed(ledger.keys[0], current.key, current.table.columns):
        return ledger, []
    raise previous.nothing_to_recall()


def _still_applies(key: RowKey, current: RowKey) -> bool:
    """Whether today's rows can be hashed under a ledger's key as well as under their own."""
    has_columns = set(key.columns) <= set(current.columns)
    has_blobs = set(key.as_stored) <= set(current.as_stored)
    return has_columns and has_blobs and key.id == current.id and not key.is_algorithm_1


def ledger_from_parts(
    previous: PreviousSplit, current: CurrentRows, codes: dict[Part, int], scratch: Location
) -> Ledger:
    """Hash the rows of the parts that `codes` names, by the columns that both tables have."""
    stored = from_manifest(*previous)
    executor = current.table.executor
    parts = open_parts(stored, list(codes), Dialect(), scratch, executor)
    held = [name for name in parts.table.columns if name != parts.mark]
    groups = [column.unread_copy() for column in current.groups if _can_read(column.name, held)]
    key = _key_for_parts(parts.table, held, current)
    if not (key.columns or key.id):
        raise UsageError(
            f"{previous.folder} lacks the columns to match rows by: it has {listing(held)}."
        )
    readers = [parts.reader, *(column.reader for column in groups)]
    hashes = hash_rows(parts.table, key, by_value=False, others=readers)
    positions, _ = parts.codes_and_sizes()
    by_position = np.array([*codes.values(), -1], np.int16)  # a row in none of them is at -1
    return ledger_of(hashes, [column.read() for column in groups], by_position[positions])


def _key_for_parts(parts: Table, held: Sequence[str], current: CurrentRows) -> RowKey:
    """Today's key in the parts' column names. A renamed column is known by its values."""
    table, key = current.table, current.key
    gone = [name for name in held if name not in table.columns]
    new = [name for name in table.columns if name not in held]
    old_names = {name: name for name in held}
    if len(gone) == len(new):
        pairs = list(zip(gone, new, strict=True))
        if all(_hold_the_same_values(parts, old, table, name) for old, name in pairs):
            old_names |= {name: old for old, name in pairs}
    columns = tuple(old_names[name] for name in key.columns if name in old_names)
    blobs = [old_names[name] for name in key.as_stored if name in old_names]
    as_stored = tuple(name for name in blobs if holds_bytes(parts, name))  # unless converted
    if key.id is None or _can_read(key.id, held):
        return RowKey(columns, key.id, as_stored)
    return RowKey(columns, old_names.get(key.id), as_stored)


def _can_read(name: str, columns: Sequence[str]) -> bool:
    """Whether a column or an expression can be read from these stored columns."""
    return set(stored_columns([name], columns)) <= set(columns)


def _hold_the_same_values(left: Table, left_name: str, right: Table, right_name: str) -> bool:
    hashes = []
    for table, name in ((left, left_name), (right, right_name)):
        table.scan([reader := Comparison([name], "value").reader(1)])
        hashes.append(np.concatenate(reader.drain()))
    return bool(np.isin(hashes[0], hashes[1], kind="sort").mean() > 0.5)
