"""`--extend`: every row and group of an earlier split keeps its part."""

from typing import Any

import numpy as np

from splitcli import manifest as manifests
from splitcli.arrays.bridge import Array
from splitcli.arrays.sorting import first_alike
from splitcli.columns.identity import Comparison
from splitcli.columns.keys import KeyColumn
from splitcli.columns.names import compared_columns
from splitcli.engine.plan import Plan
from splitcli.engine.problem import UNPLACED
from splitcli.errors import InputError, Notice, UsageError, counted, listing, quote
from splitcli.formats.table import Table
from splitcli.manifest import Manifest
from splitcli.pipeline import ledger as ledgers
from splitcli.pipeline.facts import Facts
from splitcli.pipeline.ledger import ENTRY, GROUP, PRESENT, REMOVED
from splitcli.pipeline.stored import from_manifest, open_parts
from splitcli.recipe import DEFAULT_FOLDS, ROLES, Reading, Recipe
from splitcli.storage.checksums import differs
from splitcli.storage.places import Place


def _part_codes(recipe: Recipe) -> dict[str, int]:
    """The parts that hold each row once, with the codes that the ledger stores for them."""
    if not recipe.has_folds:
        return {name: ROLES.index(name) for name in recipe.part_sizes()}
    folds = {f"fold-{fold + 1}/val": fold + 1 for fold in range(recipe.folds or DEFAULT_FOLDS)}
    return folds | ({"test": 0} if recipe.test_size else {})


class _RowHashes:
    def __init__(self, match: dict[str, Any]) -> None:
        self.id = KeyColumn(match["id"]) if "id" in match else None
        # By value, so that saving the table again as 1.0 for 1, or as Parquet, moves no row.
        self.reader = self.id.reader if self.id else Comparison(match["columns"], "value").reader()

    def read(self, table: Table) -> Array:
        if self.id is None:
            return np.concatenate(self.reader.drain())
        self.id.read(table).require_values(table, "--id")
        return np.column_stack([self.id.hashes, np.ones(table.rows, np.uint64)])


class Extension:
    def __init__(
        self, table: Table, recipe: Recipe, folder: Place, earlier: Manifest | None, scratch: Place
    ) -> None:
        self.table, self.recipe, self.codes = table, recipe, _part_codes(recipe)
        self.notices: list[Notice] = []
        columns = compared_columns(table.columns, recipe.ignore)
        self.match_by: dict[str, Any] = (
            {"id": recipe.id} if recipe.id else {"columns": sorted(columns)}
        )
        self.ledger = (
            np.zeros(0, ENTRY) if earlier is None else self._load(folder, earlier, scratch)
        )
        self.hashes = _RowHashes(self.match_by)
        self.reader = self.hashes.reader

    def _load(self, folder: Place, earlier: Manifest, scratch: Place) -> Array:
        before = manifests.recipe_of(earlier)
        if (
            earlier["command"] == "scale"
            or before.by_time
            or before.leave_one_out
            or before.repeats
        ):
            raise UsageError(
                f"{folder} can't be extended: it is scaled, by time, or has rows in many vals."
            )
        if _part_codes(before) != self.codes:
            raise UsageError(
                f"{folder} has the parts {listing(earlier['parts'])}. --extend must ask for the "
                "same."
            )
        if entry := earlier.get("ledger"):
            file, match = folder / ledgers.LEDGER, entry["match"]
            # A column that was added since takes no part in the match.
            fits = match == self.match_by or set(match.get("columns", [None])) <= set(
                self.match_by.get("columns", ())
            )
            if fits and file.exists() and not differs(file, entry):
                self.match_by = match
                return ledgers.read_ledger(file)
            cause = "is missing or changed" if fits else "matches rows by other columns"
            message = f"The earlier ledger {cause}, so rows that were removed before are forgotten."
            self.notices.append(Notice("ledger-lost", message))
        return self._from_parts(folder, earlier, scratch)

    def _from_parts(self, folder: Place, earlier: Manifest, scratch: Place) -> Array:
        stored = from_manifest(folder, earlier)
        stored.require_intact()
        parts = open_parts(
            stored, list(self.codes), stored.reading(Reading()), scratch, self.table.executor
        )
        held = set(parts.table.columns) - {parts.mark}
        if "columns" in self.match_by:
            self.match_by = {"columns": [name for name in self.match_by["columns"] if name in held]}
        if not (set(self.match_by.get("columns", [self.recipe.id])) & held):
            raise UsageError(
                f"{folder} lacks the columns to match rows by: it has {listing(sorted(held))}."
            )
        groups = tuple(name for name in self.recipe.group if name in held)
        facts, hashes = Facts(parts.table, Recipe(group=groups)), _RowHashes(self.match_by)
        facts.scan([hashes.reader, parts.reader])
        facts.read()
        codes = np.array(list(self.codes.values()))[parts.codes_and_sizes()[0]]
        entries = [ledgers.entries(ledgers.told_apart(hashes.read(parts.table)), codes, PRESENT)]
        for rows, group_hashes in map(ledgers.groups_of, facts.group_columns):
            entries.append(ledgers.entries(group_hashes, codes[rows], GROUP))
        return np.concatenate(entries)

    def match(self, facts: Facts, repeats: Array | None) -> None:
        hashes = self.hashes.read(self.table)
        if self.recipe.id:
            first = first_alike(hashes)
            same = np.arange(len(first)) if repeats is None else repeats
            if (clash := same[first] != same).any():
                row = int(clash.argmax())
                raise InputError(
                    f"{self.table.locate(row)}: --id "
                    f"{quote(self.table.cell(self.recipe.id, row))} is on "
                    f"{self.table.locate(int(first[row]), short=True)} too. If it names a group, "
                    "use --group."
                )
        # Rows and groups alike: the rows that they stand for, their hashes, and their kind.
        self.claims = [(np.arange(len(hashes)), ledgers.told_apart(hashes), PRESENT)]
        self.claims += [(*ledgers.groups_of(column), GROUP) for column in facts.group_columns]
        self.found = [ledgers.look_up(self.ledger, claim[1]) for claim in self.claims]
        kinds, matched = self.ledger["kind"], self.found[0][self.found[0] >= 0]
        if gone := int((kinds == PRESENT).sum() - (kinds[matched] == PRESENT).sum()):
            advice = "" if self.recipe.id else " If they were edited, match rows with --id COLUMN."
            message = (
                f"{counted(gone, 'row')} of the earlier split matched no row of the input.{advice}"
            )
            self.notices.append(Notice("rows-unmatched", message))
        kinds[kinds == PRESENT] = REMOVED
        kinds[matched] = PRESENT

    def pinned(self, first: Array | None) -> Array:
        """Each row's earlier part, or its unit's."""
        known = [found >= 0 for found in self.found]
        rows = np.concatenate(
            [claim[0][is_known] for claim, is_known in zip(self.claims, known, strict=True)]
        )
        parts = self.ledger["part"][
            np.concatenate([f[k] for f, k in zip(self.found, known, strict=True)])
        ]
        units = rows if first is None else first[rows]
        pinned = np.full(self.table.rows, UNPLACED, np.int16)
        pinned[units] = parts
        if (clash := pinned[units] != parts).any():
            raise self._tied(
                units[clash.argmax()], first, set(parts[units == units[clash.argmax()]].tolist())
            )
        return pinned if first is None else pinned[first]

    def _tied(self, unit: int, first: Array | None, codes: set[int]) -> InputError:
        members = np.array([unit]) if first is None else np.flatnonzero(first == unit)
        new = members[self.found[0][members] < 0]
        named = new if len(new) else members
        lines = "; ".join(self.table.locate(int(row), short=True) for row in named[:8])
        names = " and ".join(name for name, code in self.codes.items() if code in codes)
        return InputError(
            f"{self.table.name}: {'new ' * bool(len(new))}rows tie {names} together, by a group or "
            f"a repeat: {lines}{'; and more' * (len(named) > 8)}. Remove them, or split afresh "
            "without --extend."
        )

    def write(self, plan: Plan, folder: Place) -> dict[str, Any]:
        codes = next(plan.rounds()).codes if plan.marks is None else plan.marks
        entries = [self.ledger]
        for (rows, hashes, kind), found in zip(self.claims, self.found, strict=True):
            is_new = (found < 0) & (codes[rows] >= 0)
            entries.append(ledgers.entries(hashes[is_new], codes[rows[is_new]], kind))
        return {**ledgers.write_ledger(np.concatenate(entries), folder), "match": self.match_by}
